import json

from pals.api import conversations as api
from pals.api.replies import ReplySerializer, Said
from reliant.reference.route import DELETED, EVENT, Reply, Route, Subject
from reliant.reference.routes.pals import NO_PAL
from reliant.reference.samples import END_USER, PAL

_ONE = "/v2/conversations/{conversation_id}"
_UNKNOWN = {400: "There is no such conversation."}
_ANSWER = {"status": "ready", "text": "Of course, João.", "stored": True, "truncated": False}
_EVENTS = Reply(
    "The PAL's reply.",
    {
        **EVENT,
        "description": "With `stream: true`: server-sent events, whose `data` is JSON. Each "
        "`delta` has the next piece as `{text}`. The last event is either `done`, with the JSON "
        "reply of this route, or `error`, with `{error, message}`. The turn is stored just before "
        "`done`. A failure before the model begins has its own status instead.",
    },
    'event: delta\ndata: {"text": "Of course"}\n\n'
    'event: delta\ndata: {"text": ", João."}\n\n'
    f"event: done\ndata: {json.dumps(_ANSWER, ensure_ascii=False)}\n\n",
    "text/event-stream",
)

CONVERSATIONS = Subject(
    "Conversations",
    "Talk to a PAL. When a conversation ends, what the participant said is learned in the "
    "background.",
    [
        Route(
            "POST /v2/conversations",
            "create_conversation",
            {200: api.ConversationSerializer, 404: "Its memory was deleted meanwhile.", **NO_PAL},
            body=api.NewConversation,
            examples={
                "With a Memory Store": {"pal_id": PAL, "participant_tags": [END_USER]},
                "With a legacy tag": {"pal_id": PAL, "memory_stores": ["classroom-1"]},
                "Without memory": {"pal_id": PAL},
            },
            note="Name the PAL in `pal_id` or `persona_id`, and at most one participant tag. A "
            "`callback_url` is sent signed events when"
            " the conversation starts and ends, and then its transcript.",
        ),
        Route(
            f"POST {_ONE}/respond",
            "respond",
            {
                200: Reply("The PAL's reply.", ReplySerializer, _ANSWER),
                400: "The conversation is unknown or has ended, its PAL is deleted, its model is "
                "not configured, or the message is too long for that model.",
                429: "The provider is rate limiting.",
                502: "The provider failed, or gave no reply. Nothing is stored.",
                504: "The provider did not answer in time. Nothing is stored.",
            },
            body=Said,
            examples={
                "A message": {"text": "Call me João. I live in Ghent."},
                "A streamed reply": {"text": "Where do I live?", "stream": True},
            },
            streamed=_EVENTS,
            idempotent=True,
        ),
        Route(f"POST {_ONE}/end", "end_conversation", {200: Reply("Ended."), **_UNKNOWN}),
        Route(
            "GET /v2/conversations",
            "list_conversations",
            {200: api.ConversationList},
            query=api.ConversationQuery,
        ),
        Route(
            f"GET {_ONE}",
            "get_conversation",
            {200: api.ConversationDetail, **_UNKNOWN},
            query=api.VerboseQuery,
        ),
        Route(f"DELETE {_ONE}", "delete_conversation", DELETED | _UNKNOWN, query=api.DeleteQuery),
        Route(
            f"POST {_ONE}/retry-learning",
            "retry_learning",
            {202: api.ConversationSerializer, 409: "Its learning has not failed.", **_UNKNOWN},
        ),
    ],
)
