"""What the relay has to know of a wire format, and what the three formats have in common."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

from memory.message_text import by_person, objects
from reliant.llm import Completion
from reliant.llm.sse import event
from reliant.projects.errors import Invalid

Json = dict[str, Any]

# Pydantic AI's tool for a structured answer, which it offers beside the real ones.
_ANSWERING_TOOL = "final_result"


class ToolCall(NamedTuple):
    name: str
    arguments: str


class Answer(NamedTuple):
    completion: Completion
    # What the client is to do before the model goes on.
    calls: list[ToolCall]


class Dialect(ABC):
    route: str
    # The provider that a plain model name means, and the path after a provider's address.
    provider: str
    path: str
    # The request's list of messages, and the type of a part that holds a user's text.
    list_name = "messages"
    text_type = "text"
    # The request's headers that the provider is sent.
    headers: tuple[str, ...] = ()
    # Finds, without parsing, an event for which `is_ending` may be true.
    maybe_ending: re.Pattern[bytes]
    # Matches once the very last event of a stream is in.
    last_event: re.Pattern[bytes]

    def items(self, body: Json) -> list[Json]:
        items = body.get(self.list_name)
        if not isinstance(items, list) or not all(isinstance(each, dict) for each in items):
            raise Invalid(self.list_name, "Must be a list of objects.")
        return items

    def by_person(self, body: Json) -> list[int]:
        """The positions of the items that the person wrote."""
        return by_person(self.items(body), tools_run=not _must_answer_by_tool(body))

    def answering_call(self, body: Json, calls: list[ToolCall]) -> ToolCall | None:
        """Some libraries get their answer as the arguments of a call that nobody runs."""
        if _must_answer_by_tool(body):
            return calls[0]
        return next((each for each in calls if each.name.startswith(_ANSWERING_TOOL)), None)

    def without_thinking(self, items: list[Json]) -> list[Json]:
        """Less any thinking that is valid only after the very prompt that it came of."""
        return items

    def error_body(self, status: int, error: Mapping[str, Any]) -> Json:
        """`error` has a `message`, and any other fields that the provider gave."""
        kind = "server_error" if status >= 500 else "invalid_request_error"
        kind = {401: "authentication_error", 429: "rate_limit_error"}.get(status, kind)
        return {"error": {"message": "", "type": kind, "param": None, "code": None, **error}}

    def error_event(self, status: int, error: Mapping[str, Any]) -> bytes:
        return event(self.error_body(status, error), "error")

    def ending(self, events: list[bytes], *, hide_usage: bool) -> bytes:
        """What the client gets of the events that were held back."""
        return b"".join(events)

    @abstractmethod
    def prepare(self, body: Json, provider: str) -> bool:
        """Change what the provider must be sent. True if it asked for usage that nobody wants."""

    @abstractmethod
    def is_ending(self, event: Json) -> bool:
        """Whether a client may take this event for the end of the answer."""

    @abstractmethod
    def read(self, reply: Any) -> Answer | None:
        """None for a body that is not a finished answer."""

    @abstractmethod
    def read_stream(self, events: list[Json]) -> Answer | None:
        """The same for a stream."""


def _must_answer_by_tool(body: Json) -> bool:
    """A tool that is forced among others is the first step of a loop."""
    choice = body.get("tool_choice")
    kind = choice.get("type") if isinstance(choice, dict) else choice
    return kind in ("function", "tool", "required", "any") and len(objects(body.get("tools"))) == 1
