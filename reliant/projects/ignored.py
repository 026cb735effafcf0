"""Every name that is accepted and does nothing, by where it is sent, as in docs/differences.md.

The original services' clients send these, or they come back when a reply is edited and sent again.
"""

CALL = ("user_id",)
CALL_OPTIONS = ("fallback",)
BATCH_OPTIONS = (*CALL_OPTIONS, "cost_optimized")
NEW_SCHEMA = ("version", "created_at")
SCHEMA_CHANGES = (*NEW_SCHEMA, "id", "slug")
WEBHOOK_QUERY = ("user_id",)
WEBHOOK = ("id", "created_at", "updated_at")
IMPORTED_TURN = ("turn_id", "truncated", "output_truncated")
IMPORTED_TAG = ("total_count",)

# /v2 also ignores any name that is nothing like one of ours, so these are not all that Tavus has.
PAL = ("conferencing_email", "is_template", "created_at", "updated_at")
PAL_QUERY = ("include_settings", "verbose")
LAYERS = (
    "tts",
    "stt",
    "sts",
    "transport",
    "perception",
    "conversational_flow",
    "conferencing",
    "knowledge_base",
)
MODEL_LAYER = ("speculative_inference", "disable_vision", "headers", "default_query")
MEMORY_CHANGE = ("memory_id",)
CONVERSATION = (
    "face_id",
    "replica_id",
    "chat",
    "audio_only",
    "require_auth",
    "max_participants",
    "dynamic_greeting",
    "enable_dynamic_greeting",
    "document_retrieval_strategy",
)
CONVERSATION_PROPERTIES = (
    "chat_mode",
    "language",
    "languages",
    "participant_absent_timeout",
    "participant_left_timeout",
)
