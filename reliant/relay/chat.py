"""OpenAI's Chat Completions."""

import re
from collections.abc import Mapping
from typing import Any

from memory.message_text import objects
from reliant.llm import streams, wire
from reliant.llm.profiles import PROFILES
from reliant.llm.sse import event
from reliant.relay.dialect import Answer, Dialect, Json, ToolCall

_NO_CHOICES = re.compile(rb'"choices":\s*\[\s*\]')


class Chat(Dialect):
    route, provider, path = "/v1/chat/completions", "openai", "/chat/completions"
    maybe_ending = re.compile(rb'"(?:finish_reason":\s*"[^"]|error":\s*[{"])')
    last_event = re.compile(rb"data: ?\[DONE\]\s*$")

    def prepare(self, body: Json, provider: str) -> bool:
        # The compatible servers keep nothing, and refuse fields that they do not know.
        body.pop("store", None)
        if provider == "openai":
            body["store"] = False
        options = body.get("stream_options") or {}
        can_ask = body.get("stream") and PROFILES[provider].asks_for_stream_usage
        if not can_ask or not isinstance(options, dict) or options.get("include_usage"):
            return False
        body["stream_options"] = options | {"include_usage": True}
        return True

    def is_ending(self, event: Json) -> bool:
        return any(choice.get("finish_reason") for choice in objects(event.get("choices")))

    def ending(self, events: list[bytes], *, hide_usage: bool) -> bytes:
        return b"".join(each for each in events if not (hide_usage and _NO_CHOICES.search(each)))

    def read(self, reply: Any) -> Answer | None:
        completion = wire.openai_completion(reply)
        return (
            Answer(completion, _calls([reply["choices"][0].get("message")])) if completion else None
        )

    def read_stream(self, events: list[Json]) -> Answer | None:
        deltas = []
        for each in events:
            # With `n`, the answers' pieces come mixed. The first answer is the one remembered.
            choices = [one for one in objects(each.get("choices")) if not one.get("index")]
            each["choices"] = choices
            deltas += [choice.get("delta") for choice in choices]
        completion = streams.completion_of(self.provider, events)
        return Answer(completion, _calls(deltas)) if completion else None

    def error_event(self, status: int, error: Mapping[str, Any]) -> bytes:
        return event(self.error_body(status, error))


def _calls(messages: list[Any]) -> list[ToolCall]:
    """Of a whole message, or of its pieces. A call's first piece has its name."""
    calls: list[tuple[str, list[str]]] = []
    for message in objects(messages):
        if not (pieces := message.get("tool_calls") or message.get("function_call")):
            continue
        for piece in objects(pieces if isinstance(pieces, list) else [pieces]):
            for call in objects([piece.get("function") or piece.get("custom") or piece]):
                if call.get("name") or not calls:
                    calls.append((str(call.get("name")), []))
                calls[-1][1].append(wire.text_of(call.get("arguments") or call.get("input")))
    return [ToolCall(name, "".join(arguments)) for name, arguments in calls]


CHAT = Chat()
