from typing import Any

from reliant.reference.route import EVENT, Reply, Route, Subject

_NOTE = (
    "The body and the reply are the provider's own. The person is the `X-End-User-Id` header, or "
    "else `user`, `safety_identifier` or `metadata.user_id`. `X-External-Id` names a thread, and "
    "`X-Memory: off` reads and stores nothing. A provider's error keeps its status."
)
_REPLIES = {
    200: Reply("The provider's reply, unchanged.", dict),
    400: "It names something stored at the provider, or a model that this route cannot reach.",
    502: "The provider could not be reached, or refused the server's own key.",
    504: "The model did not answer in time.",
}
_STREAMED = Reply("With `stream`, the provider's events.", EVENT, media_type="text/event-stream")
_SAID = [{"role": "user", "content": "I live in Ghent."}]


def _call(path: str, name: str, example: dict[str, Any]) -> Route:
    model = {"type": "string", "description": "The provider's name for it, or `provider:model`."}
    body = {"type": "object", "properties": {"model": model}, "required": ["model"]}
    return Route(
        f"POST {path}",
        name,
        _REPLIES,
        body={"application/json": body},
        examples={"With memory": example},
        streamed=_STREAMED,
        note=_NOTE,
    )


RELAY = Subject(
    "Relay",
    "Memory for an app that keeps its own OpenAI or Anthropic SDK.",
    [
        _call(
            "/v1/chat/completions",
            "relay_chat_completion",
            {"model": "gpt-6-luna", "user": "ana", "messages": _SAID},
        ),
        _call(
            "/v1/responses",
            "relay_response",
            {"model": "gpt-6-luna", "user": "ana", "input": _SAID},
        ),
        _call(
            "/v1/messages",
            "relay_message",
            {
                "model": "claude-haiku-5-5",
                "max_tokens": 1024,
                "metadata": {"user_id": "ana"},
                "messages": _SAID,
            },
        ),
        Route("GET /v1/models", "list_models", {200: Reply("OpenAI's list of models.", dict)}),
    ],
)
