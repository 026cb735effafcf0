"""Anthropic's Messages."""

import re
from collections.abc import Mapping
from typing import Any

from memory.message_text import objects
from reliant.lib import jsontext
from reliant.llm import streams, wire
from reliant.relay.dialect import Answer, Dialect, Json, ToolCall

_THINKING = ("thinking", "redacted_thinking")
_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
}


class Messages(Dialect):
    route, provider, path = "/v1/messages", "anthropic", "/v1/messages"
    headers = ("anthropic-version", "anthropic-beta")
    maybe_ending = re.compile(rb'"(?:message_delta|error)"')
    last_event = re.compile(rb'"message_stop"')

    def prepare(self, body: Json, provider: str) -> bool:
        return False

    def without_thinking(self, items: list[Json]) -> list[Json]:
        kept = []
        for item in items:
            blocks = objects(item.get("content"))
            rest = [block for block in blocks if block.get("type") not in _THINKING]
            if len(rest) == len(blocks) or item.get("role") == "user":
                kept.append(item)
            elif rest:
                kept.append(item | {"content": rest})
        return kept

    def is_ending(self, event: Json) -> bool:
        return event.get("type") == "message_delta"

    def read(self, reply: Any) -> Answer | None:
        if (completion := wire.anthropic_completion(reply)) is None:
            return None
        calls = [
            ToolCall(str(block.get("name")), jsontext.dumps(block.get("input")))
            for block in objects(reply["content"])
            if block.get("type") == "tool_use"
        ]
        return Answer(completion, _waiting(calls, reply.get("stop_reason")))

    def read_stream(self, events: list[Json]) -> Answer | None:
        pieces: dict[int, tuple[str, list[str]]] = {}
        reason = None
        for event in events:
            match event:
                case {"index": int(at), "content_block": {"type": "tool_use", "name": str(name)}}:
                    pieces[at] = name, []
                case {"index": int(at), "delta": {"partial_json": str(piece)}} if at in pieces:
                    pieces[at][1].append(piece)
                case {"delta": {"stop_reason": str(stop_reason)}}:
                    reason = stop_reason
        calls = [ToolCall(name, "".join(its) or "{}") for name, its in pieces.values()]
        completion = streams.completion_of(self.provider, events)
        return Answer(completion, _waiting(calls, reason)) if completion else None

    def error_body(self, status: int, error: Mapping[str, Any]) -> Json:
        usual = "api_error" if status >= 500 else "invalid_request_error"
        return {"type": "error", "error": {"type": _ERROR_TYPES.get(status, usual), **error}}


def _waiting(calls: list[ToolCall], stop_reason: Any) -> list[ToolCall]:
    if stop_reason == "pause_turn":
        # The client sends the reply back as it is, and the provider's own tools go on.
        return [ToolCall("", "")]
    return [] if stop_reason == "schema_enforcement_failed" else calls


MESSAGES = Messages()
