"""The values that examples show, by the name of the field or parameter."""

from typing import Any

JOAO = {"name": "João Silva", "email": "joao@empresa.com", "phone": None}
PROMPT = "My name is João Silva, email joao@empresa.com"
END_USER = "cliente-123"
# Not the demo's slug: sending the examples would replace, and then delete, the demo's schema.
SLUG = "example-contact"
PAL = "p5317866"
THREAD = "c6f1d2a9b84e07c35d1a9e42"
CONTACT = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "email": {"type": ["string", "null"], "format": "email"},
        "phone": {"type": ["string", "null"]},
    },
    "required": ["name", "email", "phone"],
    "additionalProperties": False,
}

BY_NAME: dict[str, Any] = {
    **dict.fromkeys(("schema_id", "schema_slug", "slug"), SLUG),
    **dict.fromkeys(("end_user_id", "participant_tag", "owner", "speaker"), END_USER),
    **dict.fromkeys(("pal_id", "persona_id"), PAL),
    **dict.fromkeys(("pal_name", "persona_name"), "Charlie"),
    **dict.fromkeys(("provider", "original_provider"), "anthropic"),
    **dict.fromkeys(("model", "original_model"), "claude-sonnet-4-6"),
    **dict.fromkeys(("prompt", "input", "input_prompt"), PROMPT),
    **dict.fromkeys(("output", "safe_fallback"), JOAO),
    **dict.fromkeys(("memory_store_id", "store_id"), "ms0b7e41c9a2d35f68"),
    **dict.fromkeys(("latency_ms", "avg_latency_ms"), 812),
    **dict.fromkeys(("tokens_used", "total_tokens", "tokens"), 284),
    **dict.fromkeys(("estimated_cost_usd", "priced_cost_usd", "cost"), 0.0012),
    **dict.fromkeys(("attempt", "attempts", "avg_attempts", "schema_version"), 1),
    **dict.fromkeys(("page", "pages", "total", "total_count", "total_executions"), 1),
    "conversation_id": THREAD,
    "definition": CONTACT,
    "execution_id": "e3b9c07a51f4d28e6a0c7b15",
    "external_id": "ticket-42",
    "limit": 20,
    "memory": "Prefers to be called João",
    "memory_id": "m8d24c1f07ab3e956",
    "memory_window": 10,
    "period_days": 30,
    "quote": "Call me João",
    "receipt_id": "r4c0e7a19d52b83f6e1a07c94d3b",
    "schema_name": "Contact",
    "success_rate": 100,
    "summary": "João asked when his order would arrive.",
    "tag": "classroom-1",
    "turn_id": "1",
    "url": "https://example.com/reliant",
    "webhook_id": "w92a5e0c7d13b48f6",
}
