"""Validate values against one definition, in bounded time.

A value is validated in this process only when that is known to be quick, which covers ordinary
schemas and valid replies. All else, and the search for errors, runs in the sandbox.
"""

import json
import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import jsonschema_rs

from reliant.lib.jsontext import dumps
from reliant.lib.text import REPLACEMENT
from schemas.validation import sandbox
from schemas.validation.cost import UNBOUNDED, cost_per_character, may_hold_slow_number
from schemas.validation.drafts import draft_of
from schemas.validation.echoes import Echoes
from schemas.validation.faults import describe
from schemas.validation.messages import explain
from schemas.validation.openapi import as_json_schema

MAX_VALIDATION_SECONDS = 2.0

_IN_PROCESS_BUDGET = 1_000_000
# Above this, even building the validator is left to the sandbox.
_MAX_IN_PROCESS_COST = 20_000

# A match that hits a step limit counts as "no match", which under `not` or `patternProperties`
# would let a bad value through. So there is none, and the sandbox's CPU limit decides.
SANDBOX_PATTERNS = jsonschema_rs.FancyRegexOptions(backtrack_limit=2**62)

_TOO_COSTLY = describe(
    (),
    "checking this value against the schema took too long; "
    "a pattern or a recursive part of the schema is too costly for it",
)


@lru_cache(maxsize=32)
def _sandbox_validator(definition_text: str) -> jsonschema_rs.Validator:
    definition = json.loads(definition_text)
    return draft_of(definition).build(definition, SANDBOX_PATTERNS)


def _ever_better_reports(definition_text: str, value_text: str) -> Iterator[list[str]]:
    """Each report costs more than the one before, so an overrun still leaves the best so far."""
    validator, value = _sandbox_validator(definition_text), json.loads(value_text)
    if validator.is_valid(value):
        yield []
        return
    yield [describe((), "the value does not match the schema")]
    try:
        validator.validate(value)
    except jsonschema_rs.ValidationError as first:
        yield explain([first])
    if every := explain(validator.iter_errors(value)):
        yield every


class Validator:
    """For a definition that passed `check_definition`. Build it once; threads may share it.

    A check that has no verdict by its `deadline`, on the monotonic clock, raises `sandbox.Late`.
    """

    def __init__(self, definition: Any, project_id: int | None = None) -> None:
        # What is enforced, and so what a model is to be shown.
        self.definition = definition = as_json_schema(definition)
        self._definition_text = dumps(definition)
        self._project_id = project_id
        self._in_process: jsonschema_rs.Validator | None = None
        draft = draft_of(definition)
        self._echoes = Echoes(definition, draft)
        slow = may_hold_slow_number(self._definition_text)
        cost = UNBOUNDED if slow else cost_per_character(definition, draft)
        self._max_in_process_characters = _IN_PROCESS_BUDGET / cost
        if cost <= _MAX_IN_PROCESS_COST:
            self._in_process = draft.build(definition, jsonschema_rs.RegexOptions())

    def errors(self, value: Any, deadline: float = math.inf) -> list[str]:
        """What is wrong with a JSON value, each as `/path: reason`. Empty when it is valid."""
        try:
            value_text = dumps(value)
        except ValueError as error:
            return [describe((), f"the value is not JSON: {error}")]
        if (
            self._in_process is not None
            and len(value_text) <= self._max_in_process_characters
            and not may_hold_slow_number(value_text)
            and REPLACEMENT not in value_text  # The library raises on half an emoji.
            and self._in_process.is_valid(value)
        ):
            return []
        return self._errors_from_sandbox(value_text, deadline)

    def reply_errors(self, value: Any, deadline: float = math.inf) -> list[str]:
        """As `errors`, for a value from a model, which may be valid and still be no answer."""
        return self.errors(value, deadline) or self._echoes.errors(value)

    def _errors_from_sandbox(self, value_text: str, deadline: float) -> list[str]:
        try:
            reports = sandbox.run(
                _ever_better_reports,
                self._definition_text,
                value_text,
                cpu_seconds=MAX_VALIDATION_SECONDS,
                project_id=self._project_id,
                deadline=deadline,
            )
        except sandbox.Overrun as overrun:
            if isinstance(overrun, sandbox.Late) and not overrun.results:
                raise
            reports = overrun.results or [[_TOO_COSTLY]]
        return reports[-1]
