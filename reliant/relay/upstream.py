"""Chooses a request's provider, sends it there, and says what the client is told of a failure."""

import time
from collections.abc import Generator, Iterable, Mapping
from contextlib import ExitStack, closing
from typing import Any, cast

from django.conf import settings

from reliant import llm
from reliant.lib import jsontext
from reliant.lib.text import storable
from reliant.llm import failures, remote, wire
from reliant.llm.types import Head
from reliant.projects.allowed_models import check_allowed
from reliant.projects.errors import Invalid, Refusal
from reliant.relay import embedded
from reliant.relay.chat import CHAT
from reliant.relay.dialect import Dialect, Json
from reliant.relay.messages import MESSAGES
from reliant.relay.responses import RESPONSES
from schemas.serializers import MAX_MODEL_CHARS

# For a stream that is never silent for as long as a call may take.
MAX_STREAM_SECONDS = 3600

# Whole, or as a stream's chunks.
Reply = bytes | Iterable[bytes | None]

_ACCOUNT_FAULT = (
    "{} answered {} to this server's own account with it. Your key is fine: ask the operator to "
    "look at this call among the executions."
)


class Failure(Refusal):
    """A provider's failure. `fields` are those of its own error, where that may be shown."""

    def __init__(
        self, cause: llm.ProviderError, status: int = 0, fields: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(
            cause.message,
            status=status or cause.callers_status,
            retry_after=cause.callers_wait,
        )
        self.cause, self.fields = cause, {"message": cause.message, **(fields or {})}


def choose_model(dialect: Dialect, name: Any, allowed: str) -> llm.ModelRef:
    if not isinstance(name, str) or not 0 < len(name) <= MAX_MODEL_CHARS or storable(name) != name:
        raise Invalid("model", "Name a model, as the provider does or as provider:model.")
    named = name.partition(":")[0] in llm.PROVIDERS
    try:
        model = llm.resolve_model(name if named else f"{dialect.provider}:{name}")
        if (model.provider == "anthropic") != (dialect is MESSAGES) or (
            model.provider == "embedded" and dialect is not CHAT
        ):
            raise Invalid("model", _use_another_route(dialect, model.provider))
        check_allowed(allowed, model)
        llm.check_configured(model)
    except llm.ProviderError as error:
        ready = ", ".join(llm.configured_providers()) or "none"
        hint = f"Name another provider's model as provider:model. Configured here: {ready}."
        raise Invalid("model", f"{error} {hint}") from None
    return model


def _use_another_route(dialect: Dialect, provider: str) -> str:
    other = MESSAGES if provider == "anthropic" else CHAT
    return f"{provider} does not answer {dialect.route}. Use POST {other.route} for its models."


def send(
    dialect: Dialect, model: llm.ModelRef, body: Json, headers: Mapping[str, str], held: ExitStack
) -> Generator[bytes, None, Reply]:
    """Yields b"" until a stream has begun, which `held` closes. Raises Failure or ProviderError."""
    provider, now, limit = model.provider, time.monotonic(), settings.CALL_TIMEOUT_SECONDS
    if provider == "embedded":
        parts = held.enter_context(closing(embedded.answer(body, model, now + limit)))
        return parts if body.get("stream") else b"".join(parts)
    request = provider, dialect.path, jsontext.dumps(body).encode()
    if body.get("stream"):
        stream = remote.start_stream(*request, now + max(limit, MAX_STREAM_SECONDS), headers, limit)
        held.callback(stream.close)
        while not isinstance(head := next(stream), Head):
            yield b""
        chunks = cast("Iterable[bytes | None]", stream)
        if head.is_stream:
            return chunks
        content = b"".join(filter(None, chunks))
    else:
        head, content = remote.post(*request, now + limit, headers)
    if head.status >= 300:
        raise _failure(dialect, provider, head, wire.decode(content))
    return content


def _failure(dialect: Dialect, provider: str, head: Head, reply: Any) -> Failure:
    cause = failures.from_status(provider, head, reply)
    if failures.is_about_account(provider, cause):
        # With the provider's own status, it would read as a fault of the caller's key.
        return Failure(cause, 502, {"message": _ACCOUNT_FAULT.format(provider, head.status)})
    fields = failures.shown_fields(provider, reply)
    about_model = "model" in f"{fields.get('message')} {fields.get('code')}".lower()
    if dialect is RESPONSES and head.status in (404, 405, 501) and not about_model:
        return Failure(cause, 400, {"message": _use_another_route(dialect, provider)})
    return Failure(cause, head.status, fields)
