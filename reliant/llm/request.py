"""What a model is sent, and how that changes when its provider refuses an option."""

import re
from collections import deque
from collections.abc import Sequence
from typing import Any

from django.conf import settings

from reliant.llm import wire
from reliant.llm.failures import ABOUT_SCHEMA
from reliant.llm.output_limit import lowered_limit
from reliant.llm.output_schema import OutputSchema
from reliant.llm.profiles import PROFILES
from reliant.llm.types import InvalidRequest, Message, ModelRef, Prompt, ProviderError

# Providers refuse a message with no text.
EMPTY = "(empty)"
MAX_REMEMBERED = 256

# The options that a call can do without, and the words by which an error blames each.
BLAMED_BY = {
    "cache": re.compile(r"prompt_cache|cache_control"),
    "temperature": re.compile(r"temperature", re.IGNORECASE),
    "reasoning_effort": re.compile(r"reasoning.effort|\beffort\b|support thinking", re.IGNORECASE),
}
# What a model has refused. With the value, so that one caller's mistake affects no other.
_refused: deque[tuple[Any, ...]] = deque(maxlen=MAX_REMEMBERED)
# The output limit that a model last accepted after refusing a higher one.
lowered_limits: dict[ModelRef, int] = {}


class Request:
    def __init__(
        self,
        model: ModelRef,
        messages: Sequence[Message],
        *,
        system: str,
        schema: OutputSchema | None = None,
        max_tokens: int | None = None,
        temperature: float | None = None,
        reasoning_effort: str | None = None,
    ) -> None:
        self.model, self._system, self._schema = model, system, schema
        self._turns, self._cache_marks = _alternating(messages)
        self._native = schema.native_for(model) if schema else None
        self.max_tokens = self._asked_tokens = max_tokens or settings.MAX_OUTPUT_TOKENS
        # The output limit is not lowered to this or below.
        self.too_few_tokens = 0
        self._asked: dict[str, Any] = {
            "cache": wire.takes_cache_marks(model) or None,
            "temperature": None if model.provider == "anthropic" else temperature,
            "reasoning_effort": reasoning_effort,
        }
        self._options = {
            name: value
            for name, value in self._asked.items()
            if value is not None and self._key(name) not in _refused
        }
        self._last_dropped = ""

    def _key(self, option: str) -> tuple[Any, ...]:
        # A model may take a temperature at one effort and refuse it at another.
        return self.model, option, self._asked[option], self._asked["reasoning_effort"]

    def prompt(self) -> Prompt:
        parts = [self._system] if self._system.strip() else []
        always_shown = PROFILES[self.model.provider].schema_always_in_prompt
        if self._schema and (always_shown or not self._native):
            parts.append(self._schema.instructions)
        return Prompt(
            model=self.model,
            system="\n\n".join(parts),
            messages=self._turns,
            cache_marks=self._cache_marks if "cache" in self._options else None,
            native_schema=self._native,
            max_tokens=self.max_tokens,
            temperature=self._options.get("temperature"),
            reasoning_effort=self._options.get("reasoning_effort"),
        )

    def adapt_to(self, error: ProviderError) -> bool:
        """Lower the output limit or leave out an option. False if neither could cure the error."""
        if lower := lowered_limit(error, self.max_tokens):
            self.max_tokens = lower
            return lower > self.too_few_tokens
        if not isinstance(error, InvalidRequest):
            return False
        blamed = [name for name in self._options if BLAMED_BY[name].search(error.message)]
        if blamed and not ABOUT_SCHEMA.search(error.message):
            self._last_dropped = blamed[0]
            del self._options[blamed[0]]
        elif self._native:
            # Providers refuse a schema in too many words to list, some of which name no cause.
            self._last_dropped, self._native = "schema", None
        else:
            return False
        return True

    def note_accepted(self) -> None:
        """Spare later calls the refusal. Only the last option dropped is shown to be a cause."""
        if self.max_tokens < self._asked_tokens:
            if len(lowered_limits) >= MAX_REMEMBERED:
                lowered_limits.clear()
            lowered_limits[self.model] = self.max_tokens
        elif self.max_tokens > lowered_limits.get(self.model, 0):
            lowered_limits.pop(self.model, None)
        if self._last_dropped == "schema" and self._schema:
            self._schema.note_refusal(self.model)
        elif self._last_dropped:
            _refused.append(self._key(self._last_dropped))


def _alternating(messages: Sequence[Message]) -> tuple[list[Message], dict[int, int]]:
    """The one shape that every chat template takes (user first, user last, turn about).

    With it comes where the cache marks now lie, as `Prompt.cache_marks` has them.
    """
    turns: list[Message] = []
    marks = {}
    if not messages or messages[0]["role"] != "user":
        turns.append({"role": "user", "content": EMPTY})
    for message in messages:
        role, content = message["role"], message["content"]
        if not content or content.isspace():
            content = EMPTY
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += f"\n\n{content}"
        else:
            turns.append({"role": role, "content": content})
        if message.get("cache"):
            marks[len(turns) - 1] = len(turns[-1]["content"])
        elif "cache_chars" in message:
            marks[len(turns) - 1] = (
                len(turns[-1]["content"]) - len(content) + message["cache_chars"]
            )
    if turns[-1]["role"] != "user":
        turns.append({"role": "user", "content": EMPTY})
    return turns, marks
