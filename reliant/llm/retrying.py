"""The one rule for asking a model again."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from time import monotonic, sleep
from typing import Any, TypeVar

from reliant.llm import calls
from reliant.llm.streams import Pieces
from reliant.llm.types import Completion, Message, ModelRef, ProviderError

T = TypeVar("T")

DEFAULT_TRIES = 3
FIRST_PAUSE_SECONDS = 0.25
MAX_BACKOFF_SECONDS = 8

# The messages at a level, and always the same ones. Level 0 has all the memory, and each further
# level half of the one before. None means that the level before had nothing left to drop.
Render = Callable[[int], Sequence[Message] | None]


def without_memory(text: str) -> Render:
    """A user's message that cannot be shortened."""
    return lambda level: None if level else [{"role": "user", "content": text}]


@dataclass(slots=True)
class Try:
    """One call, for the log. It has a completion or an error, unless its stream was closed."""

    level: int
    latency_ms: int = 0
    completion: Completion | None = None
    error: ProviderError | None = None


class Retry:
    """One model's tries at one prompt. Another model needs its own, which starts at level 0.

    A prompt that is too long is sent again one level shorter, which does not count as a try.
    A failure that may pass is tried again after a pause, if that ends before the deadline.
    """

    def __init__(
        self,
        model: ModelRef,
        render: Render,
        deadline: float,
        *,
        max_tries: int = DEFAULT_TRIES,
        max_pause: float = math.inf,
    ) -> None:
        self.model, self.deadline = model, deadline
        self.level, self.messages = 0, render(0) or ()
        self.tries: list[Try] = []
        self._render, self._max_tries, self._max_pause = render, max_tries, max_pause
        self._failures = 0

    def complete(self, **options: Any) -> Completion:
        """`llm.complete` with its other arguments. Raises the last try's error."""
        return self._until_sent(lambda: self.complete_once(self.messages, **options))

    def stream(self, **options: Any) -> Pieces:
        """The same for `llm.stream`. Once the model has begun, a failure is not tried again."""

        def open_once() -> Pieces:
            pieces = self._stream_once(options)
            next(pieces)
            return pieces

        return self._until_sent(open_once)

    def complete_once(self, messages: Sequence[Message], **options: Any) -> Completion:
        """One try, for a caller that checks the completion itself and then asks `again`."""
        with self._logged() as this:
            this.completion = calls.complete(
                model=self.model, messages=messages, deadline=self.deadline, **options
            )
        return this.completion

    def _stream_once(self, options: dict[str, Any]) -> Pieces:
        with self._logged() as this:
            pieces = calls.stream(
                model=self.model, messages=self.messages, deadline=self.deadline, **options
            )
            with closing(pieces):
                yield ""
                for piece in pieces:
                    if isinstance(piece, Completion):
                        this.completion = completion = piece
                    else:
                        yield piece
        # Only now, so that the try is whole when the caller logs it.
        yield completion

    @contextmanager
    def _logged(self) -> Iterator[Try]:
        this, started = Try(self.level), monotonic()
        self.tries.append(this)
        try:
            yield this
        except ProviderError as error:
            this.error = error
            raise
        finally:
            this.latency_ms = round((monotonic() - started) * 1000)

    def _until_sent(self, send: Callable[[], T]) -> T:
        while True:
            try:
                return send()
            except ProviderError as error:
                if not self.again(error):
                    raise

    def again(self, error: ProviderError | None = None) -> bool:
        """Whether to try again, after any pause. No error means that the caller wants a repair."""
        too_long = error is not None and error.kind == "context_too_long"
        if too_long and (shorter := self._render(self.level + 1)) is not None:
            self.level, self.messages = self.level + 1, shorter
            return True
        self._failures += 1
        if self._failures >= self._max_tries:
            return False
        if error is None:
            return monotonic() < self.deadline
        pause = _pause(error, self._failures)
        if not error.retryable or pause > self._max_pause or monotonic() + pause >= self.deadline:
            return False
        sleep(pause)
        return True


def _pause(error: ProviderError, failures: int) -> float:
    backoff: float = min(FIRST_PAUSE_SECONDS * 2 ** (failures - 1), MAX_BACKOFF_SECONDS)
    # Calls that failed together should not come back together.
    return error.retry_after or backoff * random.uniform(1, 1.5)
