"""One call to a model, whole or streamed."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import Any, TypeVar

from reliant.llm import embedded, failures, remote, streams, wire
from reliant.llm.choice import check_configured, configured_providers, default_model
from reliant.llm.request import Request, lowered_limits
from reliant.llm.types import Completion, Head, Message, ModelRef, Prompt, ProviderError, timed_out

T = TypeVar("T")


def complete(
    *, model: ModelRef, messages: Sequence[Message], deadline: float, **options: Any
) -> Completion:
    """Ask a model once, or raise ProviderError, by `deadline` (on the `time.monotonic` clock).

    The options are those of `Request`. The text is not checked against the schema.
    """
    request = Request(model, messages, **options)
    remembered = lowered_limits.get(model, request.max_tokens)
    if remembered >= request.max_tokens:
        return _call(_send, request, deadline)
    request.max_tokens = remembered
    first = _call(_send, request, deadline)
    if first.finish != "truncated" or request.max_tokens < remembered:
        return first
    # The limit was found for another prompt, and this one may leave more room.
    request = Request(model, messages, **options)
    request.too_few_tokens = remembered
    try:
        second = _call(_send, request, deadline)
    except ProviderError:
        return first
    second.input_tokens += first.input_tokens
    second.output_tokens += first.output_tokens
    second.cache_read_tokens += first.cache_read_tokens
    second.cache_write_tokens += first.cache_write_tokens
    return second


def stream(
    *, model: ModelRef, messages: Sequence[Message], deadline: float, **options: Any
) -> streams.Pieces:
    """Like `complete`, but it gives the text in pieces, and last of all the whole Completion.

    It returns once the model has begun, and raises here if it could not. After that, a failure or
    an early end is raised by the iterator. An empty piece marks each quarter second of silence.
    Closing the iterator cancels the call.
    """
    return _call(_open, Request(model, messages, **options), deadline)


def _call(send: Callable[[Prompt, float], T], request: Request, deadline: float) -> T:
    check_configured(request.model)
    while time.monotonic() < deadline:
        try:
            result = send(request.prompt(), deadline)
        except ProviderError as error:
            if not request.adapt_to(error):
                raise
        else:
            request.note_accepted()
            return result
    raise timed_out(request.model.provider)


def _send(prompt: Prompt, deadline: float) -> Completion:
    provider = prompt.model.provider
    if provider == "embedded":
        [completion] = (each for each in _pieces(prompt, deadline) if not isinstance(each, str))
        return completion
    return _read(provider, *remote.post(provider, *wire.request(prompt, stream=False), deadline))


def _read(provider: str, head: Head, body: bytes) -> Completion:
    reply = wire.decode(body)
    if head.status >= 300:
        if completion := wire.rejected_generation(reply):
            return completion
        raise failures.from_status(provider, head, reply)
    read = wire.anthropic_completion if provider == "anthropic" else wire.openai_completion
    if completion := read(reply):
        return completion
    raise failures.from_bad_reply(provider, head.status, reply)


def _open(prompt: Prompt, deadline: float) -> streams.Pieces:
    pieces = _pieces(prompt, deadline)
    next(pieces)
    return pieces


def _pieces(prompt: Prompt, deadline: float) -> streams.Pieces:
    """The first piece is empty, and shows that the model has begun."""
    provider, head = prompt.model.provider, None
    if provider == "embedded":
        chunks = embedded.open_stream(prompt, deadline)
    else:
        head, chunks = remote.open_stream(provider, *wire.request(prompt, stream=True), deadline)
    with closing(chunks):
        if head and not head.is_stream:
            completion = _read(provider, head, b"".join(filter(None, chunks)))
            yield from ("", "" if completion.finish == "refused" else completion.text, completion)
        else:
            yield from streams.read(provider, chunks)


def warm_up() -> None:
    """Do now what would hold up the first calls for seconds: imports, clients and weights."""
    for provider in configured_providers():
        # A wrong setting is reported by each call to that provider; the others still serve.
        with suppress(ProviderError):
            if provider != "embedded":
                check_configured(ModelRef(provider, ""))
                remote.connect(provider)
            elif default_model().provider == "embedded":
                embedded.load()
