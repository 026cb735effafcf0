"""Passes a stream on as it comes, up to the event that a client could take for its end.

Nothing is parsed on the way, which would cost more than all the rest. Only whole events are passed,
so that an error event can follow at any point.
"""

import re
from collections.abc import Callable, Generator, Iterable

from memory.message_text import objects
from reliant import llm
from reliant.llm import failures, streams, wire
from reliant.llm.sse import EventReader
from reliant.llm.types import stopped_early
from reliant.projects.limits import BYTES_PER_PLACE
from reliant.relay.dialect import Answer, Dialect, Json
from reliant.relay.upstream import Failure

_EVENT_ENDS = (b"\n\n", b"\n\r\n")
_AFTER_AN_EVENT = re.compile(rb"(?<=\n\n)|(?<=\n\r\n)")


def pass_on(
    dialect: Dialect,
    provider: str,
    chunks: Iterable[bytes | None],
    received: bytearray,
    on_size: Callable[[int], object],
) -> Generator[bytes, None, tuple[Answer, list[bytes]]]:
    """Returns the answer, and the events that were held back. It yields b"" during a silence.

    Each whole event is added to `received`.
    """
    unfinished, held = bytearray(), list[bytes]()
    complete, counted = False, 0
    try:
        for chunk in chunks:
            if not chunk:
                if complete:
                    break
                yield b""
                continue
            if unfinished or not chunk.endswith(_EVENT_ENDS):
                chunk = _whole_events(unfinished, chunk)
            received += chunk
            if held or dialect.maybe_ending.search(chunk):
                passed = bytearray()
                for event in filter(None, _AFTER_AN_EVENT.split(chunk)):
                    if (failure := _failure_in(dialect, provider, event)) is not None:
                        yield bytes(passed)
                        raise failure
                    if held or _is_ending(dialect, event):
                        held.append(event)
                        complete = complete or bool(dialect.last_event.search(event))
                    else:
                        passed += event
                yield bytes(passed)
            else:
                yield chunk
            if len(received) > counted + BYTES_PER_PLACE:
                on_size(counted := len(received))
    except llm.ProviderError:
        if not complete:
            raise
    # Some servers leave out the blank line after their last event.
    if unfinished and dialect.last_event.search(unfinished):
        held.append(bytes(unfinished) + b"\n\n")
        received += held[-1]
    answer = dialect.read_stream(_parsed(bytes(received))) if held else None
    if answer is None:
        raise stopped_early(provider)
    return answer, held


def so_far(dialect: Dialect, provider: str, received: bytearray) -> llm.Completion | None:
    """For the tokens that a stream had reported when it was cut short."""
    events = _parsed(bytes(received))
    answer = dialect.read_stream(events)
    return answer.completion if answer else streams.completion_of(provider, events, so_far=True)


def _whole_events(unfinished: bytearray, chunk: bytes) -> bytes:
    """Adds the chunk to what is unfinished, and takes out the events that it completes."""
    start = max(len(unfinished) - 2, 0)
    unfinished += chunk
    found = ((unfinished.rfind(mark, start), len(mark)) for mark in _EVENT_ENDS)
    end = max((at + length for at, length in found if at >= 0), default=0)
    events = bytes(unfinished[:end])
    del unfinished[:end]
    return events


def _parsed(events: bytes) -> list[Json]:
    data = [each for each in EventReader().feed(events) if each.startswith(b"{")]
    # One call is several times quicker than one for each.
    return objects(wire.decode(b"[%b]" % b",".join(data)))


def _is_ending(dialect: Dialect, event: bytes) -> bool:
    return bool(dialect.maybe_ending.search(event)) and any(map(dialect.is_ending, _parsed(event)))


def _failure_in(dialect: Dialect, provider: str, event: bytes) -> Failure | None:
    for data in _parsed(event) if dialect.maybe_ending.search(event) else ():
        if data.get("type") == "response.failed":
            data = data.get("response") or {}
        elif not data.get("error") and data.get("type") != "error":
            continue
        cause = failures.from_event(provider, data)
        return Failure(cause, 502, failures.shown_fields(provider, data))
    return None
