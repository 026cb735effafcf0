"""What goes to a model and what comes back, whichever provider serves it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

from reliant.lib.text import storable

_CALLERS_STATUS = {"context_too_long": 400, "rate_limited": 429, "timeout": 504}
MAX_ERROR_LENGTH = 500

Finish = Literal["stop", "truncated", "refused"]
REASONING_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
ErrorKind = Literal[
    "unconfigured",
    "rejected",
    "context_too_long",
    "rate_limited",
    "unavailable",
    "timeout",
    "bad_reply",
]


@dataclass(frozen=True, slots=True)
class ModelRef:
    provider: str
    name: str

    def __str__(self) -> str:
        return f"{self.provider}:{self.name}"


class Message(TypedDict):
    role: Literal["user", "assistant"]
    content: str
    # True on the last message that later calls will repeat, so that the provider may cache to it.
    cache: NotRequired[bool]
    # The same for a message's first characters.
    cache_chars: NotRequired[int]


class Head(NamedTuple):
    """What comes before the body of a provider's reply."""

    status: int
    headers: Mapping[str, str]

    @property
    def is_stream(self) -> bool:
        """An error comes whole, and so does the answer of a server that cannot stream."""
        return self.status < 300 and "json" not in self.headers.get("content-type", "")


@dataclass(slots=True, repr=False)
class Prompt:
    """One request as an adapter sends it."""

    model: ModelRef
    system: str
    messages: list[Message]
    # For a message's index, how many of its characters the cache may hold. None sends no marks.
    cache_marks: dict[int, int] | None
    native_schema: dict[str, Any] | None
    max_tokens: int
    temperature: float | None
    reasoning_effort: str | None


@dataclass(slots=True)
class Completion:
    text: str
    input_tokens: int
    output_tokens: int
    finish: Finish
    # Of the input tokens, those that were read from the provider's cache and those written to it.
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    # Of the output tokens, where the provider says.
    reasoning_tokens: int = 0

    @property
    def truncated_by_thinking(self) -> bool:
        """Whether the reply reached the token limit with most of it spent on thinking."""
        thinking = self.reasoning_tokens if self.text.strip() else self.output_tokens
        return self.finish == "truncated" and thinking > self.output_tokens / 2


# The kinds of error that are the provider's own, and may pass.
OUTAGES = ("rate_limited", "unavailable", "timeout", "bad_reply")


class ProviderError(Exception):
    """A call that gave no completion. Its text is safe to store and to show to API callers."""

    def __init__(
        self,
        kind: ErrorKind,
        message: str,
        retry_after: float | None = None,
        *,
        status: int | None = None,
    ) -> None:
        if len(message) > MAX_ERROR_LENGTH:
            message = message[: MAX_ERROR_LENGTH - 1] + "…"
        self.message = storable(message)
        super().__init__(self.message)
        self.kind = kind
        self.retry_after = retry_after
        self.status = status

    @property
    def retryable(self) -> bool:
        """Whether the same request may succeed later."""
        return self.kind in OUTAGES

    @property
    def callers_status(self) -> int:
        """The HTTP status with which our own caller is told of it. `status` is the provider's."""
        return _CALLERS_STATUS.get(self.kind, 502)

    @property
    def callers_wait(self) -> int | None:
        """For their Retry-After, which takes whole seconds."""
        return math.ceil(self.retry_after or 0) or None


class InvalidRequest(ProviderError):
    """A rejection that one of the request's options may have caused."""

    def __init__(self, message: str, *, status: int | None = None) -> None:
        super().__init__("rejected", message, status=status)


def stopped_early(provider: str) -> ProviderError:
    return ProviderError("bad_reply", f"{provider} stopped before the end of its answer.")


def timed_out(provider: str) -> ProviderError:
    return ProviderError("timeout", f"{provider} did not answer before the deadline.")
