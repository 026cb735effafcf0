from memory.api.chats import AddRequest, AddResult, ContextRequest, ContextResult
from memory.api.importing import ImportResult
from memory.api.search import SearchRequest, SearchResults
from memory.api.threads import ThreadList, ThreadQuery, ThreadSerializer, TurnList
from memory.serializers import ImportRequest
from reliant.mcp.views import RpcMessage
from reliant.projects.paging import PageQuery
from reliant.reference.route import DELETED, Reply, Route, Subject
from reliant.reference.samples import END_USER, JOAO, PROMPT, SLUG

_ONE = "/memory/threads/{conversation_id}"
_WHOSE = {"schema_id": SLUG, "end_user_id": END_USER}
_TURN = {"input": PROMPT, "output": JOAO, "created_at": "2026-03-02T14:05:00Z"}
_MESSAGES = [
    {"role": "user", "content": "I have just moved to Porto."},
    {"role": "assistant", "content": "How are you finding it?"},
]
_RECALL = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "tools/call",
    "params": {"name": "recall", "arguments": {"query": "Where do I live?"}},
}
_NO_SCHEMA = {404: "There is no such schema."}

MEMORY = Subject(
    "Memory",
    "What execute remembers: a thread of turns for each schema, `end_user_id` and `external_id`. "
    "A chat is a thread with no schema, for apps that call their own model.",
    [
        Route(
            "POST /memory/add",
            "add_memory",
            {200: AddResult, 409: "The person was erased meanwhile."},
            body=AddRequest,
            examples={
                "An exchange": {"end_user_id": END_USER, "messages": _MESSAGES},
                "A fact": {"end_user_id": END_USER, "facts": ["Prefers email to calls"]},
            },
            idempotent=True,
        ),
        Route(
            "POST /memory/context",
            "get_context",
            {200: ContextResult},
            body=ContextRequest,
            examples={"For a message": {"end_user_id": END_USER, "query": "Where do I live?"}},
        ),
        Route(
            "POST /mcp",
            "mcp",
            {
                200: Reply("A JSON-RPC result or error.", {"type": "object"}),
                202: Reply("A notification was taken."),
            },
            body=RpcMessage,
            examples={"Recall": _RECALL},
            note="The tools are `remember {text}`, `recall {query}` and `forget {memory_id}`.",
        ),
        Route("GET /memory/threads", "list_threads", {200: ThreadList}, query=ThreadQuery),
        Route(f"GET {_ONE}", "get_thread", {200: ThreadSerializer}),
        Route(f"DELETE {_ONE}", "delete_thread", DELETED),
        Route(f"GET {_ONE}/turns", "list_turns", {200: TurnList}, query=PageQuery),
        Route(f"DELETE {_ONE}/turns/{{turn_id}}", "delete_turn", DELETED),
        Route(
            "POST /memory/search",
            "search_turns",
            {200: SearchResults, **_NO_SCHEMA},
            body=SearchRequest,
            examples={"Search": {**_WHOSE, "query": "email", "limit": 5}},
        ),
        Route(
            "POST /memory/import",
            "import_turns",
            {
                200: ImportResult,
                409: "The person has memory off, or was just erased.",
                **_NO_SCHEMA,
            },
            body=ImportRequest,
            examples={"One turn": {**_WHOSE, "turns": [_TURN]}},
        ),
    ],
)
