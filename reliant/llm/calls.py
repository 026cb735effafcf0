"""One call to a model: what it is shown, and what to do when it refuses an option."""

import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from django.conf import settings

from reliant.llm import embedded, remote
from reliant.llm.choice import check_configured, configured_providers, default_model
from reliant.llm.output_schema import OutputSchema
from reliant.llm.profiles import PROFILES
from reliant.llm.types import (
    Completion,
    InvalidRequest,
    Message,
    ModelRef,
    Prompt,
    ProviderError,
    timed_out,
)

# Providers refuse a message with no text.
EMPTY = "(empty)"

# With the value, so that one caller's temperature out of range does not affect the others.
_refused_temperatures: deque[tuple[str, float]] = deque(maxlen=256)


def complete(
    *,
    model: ModelRef,
    system: str,
    messages: Sequence[Message],
    deadline: float,
    schema: OutputSchema | None = None,
    max_tokens: int | None = None,
    temperature: float | None = None,
) -> Completion:
    """Ask a model once, or raise ProviderError, by `deadline` (on the `time.monotonic` clock).

    The text is not checked against the schema, and retrying is left to the caller.
    """
    check_configured(model)
    send = embedded.send if model.provider == "embedded" else remote.send
    turns = _alternating(messages)
    native = schema.native_for(model) if schema else None
    if model.provider == "anthropic" or (str(model), temperature) in _refused_temperatures:
        temperature = None

    sent_native, sent_temperature = native, temperature
    while True:
        if time.monotonic() >= deadline:
            raise timed_out(model.provider)
        shown = (
            schema if not sent_native or PROFILES[model.provider].schema_always_in_prompt else None
        )
        prompt = Prompt(
            model=model,
            system=_system_text(system, shown),
            messages=turns,
            native_schema=sent_native,
            max_tokens=max_tokens or settings.MAX_OUTPUT_TOKENS,
            temperature=sent_temperature,
        )
        try:
            completion = send(prompt, deadline)
            break
        except InvalidRequest as error:
            names_temperature = "temperature" in error.message.lower()
            if sent_temperature is not None and (names_temperature or not sent_native):
                sent_temperature = None
            elif sent_native:
                sent_native = None
            else:
                raise

    # Only an answer without the option shows that the option was the cause.
    if schema and native and not sent_native:
        schema.note_refusal(model)
    if temperature is not None and sent_temperature is None:
        _refused_temperatures.append((str(model), temperature))
    return completion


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


def _system_text(system: str, schema: OutputSchema | None) -> str:
    parts = [system] if system.strip() else []
    if schema:
        parts.append(schema.instructions)
    return "\n\n".join(parts)


def _alternating(messages: Sequence[Message]) -> list[Message]:
    """The one shape that every chat template takes: user first, user last, turn about."""
    turns: list[Message] = []
    for message in messages:
        role, content = message["role"], message["content"]
        if not content or content.isspace():
            content = EMPTY
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += f"\n\n{content}"
        else:
            turns.append({"role": role, "content": content})
    if not turns or turns[0]["role"] != "user":
        turns.insert(0, {"role": "user", "content": EMPTY})
    if turns[-1]["role"] != "user":
        turns.append({"role": "user", "content": EMPTY})
    return turns
