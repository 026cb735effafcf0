from collections import deque
from functools import cached_property
from typing import Any

from reliant.lib import jsontext
from reliant.llm.native_schema import native_form
from reliant.llm.profiles import PROFILES
from reliant.llm.types import ModelRef


class OutputSchema:
    """A valid JSON Schema in the forms that providers need. Build it once and reuse it."""

    def __init__(self, definition: dict[str, Any] | bool) -> None:
        self.definition = definition
        self._native: dict[str, dict[str, Any] | None] = {}
        # Kept for each schema, so that one too large for a model does not affect the others.
        self._refused_by: deque[str] = deque(maxlen=32)

    @cached_property
    def instructions(self) -> str:
        """The schema as text for the system prompt."""
        return (
            "Reply with one JSON value that is valid under this JSON Schema, and nothing else:\n"
            + jsontext.dumps(self.definition)
        )

    def native_for(self, model: ModelRef) -> dict[str, Any] | None:
        """The schema for the provider's structured output, or None if it cannot take this one."""
        if str(model) in self._refused_by:
            return None
        if model.provider not in self._native:
            self._native[model.provider] = self._native_form(model.provider)
        return self._native[model.provider]

    def note_refusal(self, model: ModelRef) -> None:
        if str(model) not in self._refused_by:
            self._refused_by.append(str(model))

    def _native_form(self, provider: str) -> dict[str, Any] | None:
        if not isinstance(self.definition, dict):
            return None
        return native_form(self.definition, PROFILES[provider].dialect)
