"""Reads a streamed reply's events, in either wire format, into text and then a completion."""

from collections.abc import Generator, Iterable
from time import monotonic
from typing import Any

from reliant.llm import failures, wire
from reliant.llm.loop import QUIET_SECONDS
from reliant.llm.reasoning import AnswerStream
from reliant.llm.sse import EventReader
from reliant.llm.types import Completion, stopped_early

Pieces = Generator[str | Completion]


class _Reader:
    """Gathers the events into the reply that the same call would have had without a stream."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.usage: dict[str, Any] = {}
        self.reason: str | None = None

    def read(self, event: dict[str, Any]) -> str:
        """Note an event, and return the text that it adds."""
        raise NotImplementedError

    def completion(self) -> Completion | None:
        raise NotImplementedError


class _AnthropicReader(_Reader):
    def read(self, event: dict[str, Any]) -> str:
        match event:
            case {"delta": {"type": "text_delta", "text": text}}:
                return wire.text_of(text)
            case {"content_block": block}:
                return wire.text_of([block])
            case {"delta": {"stop_reason": str(reason)}}:
                self.reason = reason
        match event:
            case {"usage": dict(usage)} | {"message": {"usage": dict(usage)}}:
                # The last event's counts are running totals, and null where they are not repeated.
                self.usage |= {name: count for name, count in usage.items() if count is not None}
        return ""

    def completion(self) -> Completion | None:
        content = [{"type": "text", "text": "".join(self.texts)}]
        reply = {"content": content, "stop_reason": self.reason, "usage": self.usage}
        return wire.anthropic_completion(reply)


class _OpenAiReader(_Reader):
    refusal = ""

    def read(self, event: dict[str, Any]) -> str:
        match event:
            case {"usage": dict(usage)} | {"x_groq": {"usage": dict(usage)}}:
                self.usage = usage
        match event:
            case {"choices": [dict(choice), *_]}:
                self.reason = choice.get("finish_reason") or self.reason
                if isinstance(delta := choice.get("delta"), dict):
                    self.refusal += wire.text_of(delta.get("refusal"))
                    return wire.text_of(delta.get("content"))
        return ""

    def completion(self) -> Completion | None:
        message = {"content": "".join(self.texts), "refusal": self.refusal}
        choice = {"message": message, "finish_reason": self.reason}
        return wire.openai_completion({"choices": [choice], "usage": self.usage})


def completion_of(
    provider: str, events: Iterable[dict[str, Any]], *, so_far: bool = False
) -> Completion | None:
    """Of a stream's events. Unless `so_far`, None if they stop before the end of the answer."""
    reader = _reader_for(provider)
    reader.texts += map(reader.read, events)
    return reader.completion() if reader.reason or so_far else None


def _reader_for(provider: str) -> _Reader:
    return _AnthropicReader() if provider == "anthropic" else _OpenAiReader()


def read(provider: str, chunks: Iterable[bytes | None]) -> Pieces:
    """An empty piece as soon as one good event is in, then the text, then the completion."""
    reader = _reader_for(provider)
    answer = AnswerStream()
    yielded_at: float | None = None
    for event in _events(provider, chunks):
        if yielded_at is None:
            if event is None:
                continue
            yield ""
            yielded_at = monotonic()
        if text := reader.read(event) if event else "":
            reader.texts.append(text)
            text = answer.feed(text)
        # A model that is thinking sends events with no text, and that is silence too.
        if text or monotonic() - yielded_at >= QUIET_SECONDS:
            yielded_at = monotonic()
            yield text
    completion = reader.completion() if reader.reason else None
    if completion is None:
        raise stopped_early(provider)
    if rest := answer.finish():
        yield rest
    yield completion


def _events(provider: str, chunks: Iterable[bytes | None]) -> Generator[dict[str, Any] | None]:
    """The events before the one that ends the stream, and None after each chunk or silence."""
    reader = EventReader()
    for chunk in chunks:
        for data in reader.feed(chunk) if chunk else ():
            if data == b"[DONE]":
                return
            event = wire.decode(data)
            if not isinstance(event, dict) or event.get("error"):
                raise failures.from_event(provider, event)
            if event.get("type") == "message_stop":
                return
            yield event
        yield None
