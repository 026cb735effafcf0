"""OpenAI's Responses."""

import re
from collections.abc import Mapping
from typing import Any

from memory.message_text import objects, text_of
from reliant.llm import wire
from reliant.llm.sse import event
from reliant.relay.dialect import Answer, Dialect, Json, ToolCall

_ENDINGS = ("response.completed", "response.incomplete")
# The provider runs its own tools within one reply. These wait for the client.
_CLIENT_CALLS = (
    *("function_call", "custom_tool_call", "computer_call", "local_shell_call"),
    *("apply_patch_call", "mcp_approval_request"),
)
# These are the client's to run unless the reply has their output too.
_EITHERS_CALLS = {"shell_call": "shell_call_output", "tool_search_call": "tool_search_output"}


class Responses(Dialect):
    route, provider, path = "/v1/responses", "openai", "/responses"
    list_name, text_type = "input", "input_text"
    maybe_ending = re.compile(rb'"(?:response\.(?:completed|incomplete|failed)|error)"')
    last_event = re.compile(rb'"response\.(?:completed|incomplete)"')

    def items(self, body: Json) -> list[Json]:
        if isinstance(said := body.get("input"), str):
            return [{"role": "user", "content": said}]
        return super().items(body)

    def prepare(self, body: Json, provider: str) -> bool:
        body["store"] = False
        if provider == "openai" and isinstance(body["input"], list):
            # OpenAI would look such an item up by its id, among those of the whole account.
            body["input"] = [
                item
                for item in body["input"]
                if item.get("type") != "reasoning" or item.get("encrypted_content")
            ]
        return False

    def is_ending(self, event: Json) -> bool:
        return event.get("type") in _ENDINGS

    def read(self, reply: Any) -> Answer | None:
        match reply:
            case {"status": "completed" | "incomplete", "output": list(output)}:
                items = objects(output)
            case _:
                return None
        messages = [item for item in items if item.get("type") == "message"]
        final = [item for item in messages if item.get("phase") != "commentary"]
        parts = [part for item in messages for part in objects(item.get("content"))]
        reason = "length" if reply["status"] == "incomplete" else "stop"
        match reply:
            case {"incomplete_details": {"reason": "content_filter"}}:
                reason = "content_filter"
            case _ if any(part.get("type") == "refusal" for part in parts):
                reason = "content_filter"
        usage = reply["usage"] if isinstance(reply.get("usage"), dict) else {}
        choice = {"message": {"content": "\n".join(text_of(item.get("content")) for item in final)}}
        completion = wire.openai_completion(
            {
                "choices": [choice | {"finish_reason": reason}],
                "usage": {
                    name.replace("input", "prompt").replace("output", "completion"): count
                    for name, count in usage.items()
                },
            }
        )
        kinds = [item.get("type") for item in items]
        waiting = [*_CLIENT_CALLS, *(c for c, done in _EITHERS_CALLS.items() if done not in kinds)]
        calls = [
            ToolCall(str(item.get("name")), wire.text_of(item.get("arguments")))
            for item in items
            if item.get("type") in waiting
        ]
        return Answer(completion, calls) if completion else None

    def read_stream(self, events: list[Json]) -> Answer | None:
        last = next(filter(self.is_ending, reversed(events)), {})
        return self.read(last.get("response"))

    def error_event(self, status: int, error: Mapping[str, Any]) -> bytes:
        # The event's documented fields are flat, but OpenAI's SDKs raise only for `error`.
        body = self.error_body(status, error)
        return event({**body["error"], "type": "error", "sequence_number": 0, **body}, "error")


RESPONSES = Responses()
