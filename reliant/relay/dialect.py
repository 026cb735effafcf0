"""What the relay has to know of a wire format, and what the three formats have in common."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

from reliant.lib import jsontext
from reliant.llm import Completion
from reliant.projects.errors import Invalid

Json = dict[str, Any]

# What Instructor and Pydantic AI send as the user's: a complaint about an answer that failed
# validation, or a file that a tool returned.
_LIBRARYS_WORDS = re.compile(
    r"Validation Error(s|\(s\))? (found|due to no tool invocation):\n"
    r"|Correct (your JSON ONLY RESPONSE|the following JSON response), based on"
    r"|(Validation feedback:|\d+ validation errors?:)\n(?s:.*)\nFix the errors and try again\.\Z"
    r"|<pyai:tool_result tool_name="
)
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

    def text_of(self, item: Json) -> str:
        if isinstance(content := item.get("content"), str):
            return content
        kinds = ("text", "input_text", "output_text")
        texts = (part.get("text") for part in objects(content) if part.get("type") in kinds)
        return "\n".join(text for text in texts if isinstance(text, str))

    def is_persons(self, item: Json) -> bool:
        """Whether someone wrote it, where tools and libraries also speak as the user."""
        content = item.get("content")
        if item.get("role") != "user" or not content or not isinstance(content, str | list):
            return False
        text = self.text_of(item)
        if isinstance(content, list) and (
            len(objects(content)) < len(content)
            or (not text.strip() and any(part.get("type") == "tool_result" for part in content))
        ):
            return False
        return not _LIBRARYS_WORDS.match(text)

    def answering_call(self, body: Json, calls: list[ToolCall]) -> ToolCall | None:
        """A call that the model was forced to make is how some libraries get their answer."""
        choice = body.get("tool_choice")
        kind = choice.get("type") if isinstance(choice, dict) else choice
        if kind in ("function", "tool"):
            return calls[0]
        if kind not in ("required", "any"):
            return None
        only = len(objects(body.get("tools"))) == 1
        return next((each for each in calls if only or each.name.startswith(_ANSWERING_TOOL)), None)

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


def objects(value: Any) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def event(data: Json, name: str = "") -> bytes:
    heading = f"event: {name}\n" if name else ""
    return f"{heading}data: {jsontext.dumps(data)}\n\n".encode()
