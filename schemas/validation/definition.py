"""Refuse a bad or hostile definition when it is saved, with the path to the fault."""

import json
from collections.abc import Iterator

import jsonschema_rs
from referencing import Registry

from reliant.lib.jsontext import depth, dumps
from schemas.validation import sandbox
from schemas.validation.drafts import LATEST, Draft, Subschema, children, draft_of
from schemas.validation.faults import BadDefinition
from schemas.validation.graph import Node, expanded_sizes, read_graph
from schemas.validation.keywords import check_constrains, check_keywords
from schemas.validation.openapi import as_json_schema
from schemas.validation.validator import SANDBOX_PATTERNS

MAX_DEFINITION_CHARACTERS = 500_000
MAX_DEFINITION_DEPTH = 64
MAX_SUBSCHEMAS = 5_000
MAX_EXPANDED_SUBSCHEMAS = 50_000
MAX_CHECK_SECONDS = 10.0
# Half of the time for one validation, which may have to build the validator first.
MAX_BUILD_SECONDS = 1.0


def _count_subschemas(schema: Subschema) -> int:
    return 1 + sum(_count_subschemas(child) for _, child in children(schema))


def _text_within_limits(definition: Subschema) -> str:
    if depth(definition) > MAX_DEFINITION_DEPTH:
        raise BadDefinition((), f"it is nested more than {MAX_DEFINITION_DEPTH} levels deep")
    try:
        text = dumps(definition)
    except (TypeError, ValueError) as error:
        raise BadDefinition((), f"it is not JSON: {error}") from None
    if len(text) > MAX_DEFINITION_CHARACTERS:
        raise BadDefinition((), f"it is longer than {MAX_DEFINITION_CHARACTERS:,} characters")
    if _count_subschemas(definition) > MAX_SUBSCHEMAS:
        raise BadDefinition((), f"it has more than {MAX_SUBSCHEMAS:,} subschemas")
    return text


def _check_against_metaschema(definition: Subschema, draft: Draft) -> None:
    import jsonschema  # Slow to import, and only the sandbox needs it.

    checker = jsonschema.validators.validator_for({"$schema": draft.uri})
    # No format checker: it would read patterns as Python's, which have no `\p{L}`.
    errors = checker(checker.META_SCHEMA, registry=Registry()).iter_errors(definition)
    if first := next(errors, None):
        error = jsonschema.exceptions.best_match([first])
        # On a tie between alternatives, the first is the usual form and says what is allowed.
        reason = error.context[0].message if error.context else error.message
        raise BadDefinition(error.absolute_path, reason)


def _check_patterns(nodes: list[Node]) -> None:
    paths = {pattern: path for node in nodes for path, pattern in node.patterns()}
    for pattern, path in paths.items():
        try:
            LATEST.build({"pattern": pattern}, SANDBOX_PATTERNS)
        except jsonschema_rs.ValidationError:
            raise BadDefinition(
                path, f"{pattern!r} is not a valid regular expression, or is too large to compile"
            ) from None


def _check_structure(text: str) -> Iterator[None]:
    written = json.loads(text)
    draft = draft_of(written)
    _check_against_metaschema(as_json_schema(written), draft)
    for node, size in expanded_sizes(read_graph(written, draft)):
        if size > MAX_EXPANDED_SUBSCHEMAS:
            raise BadDefinition(
                node.path,
                f"its references expand to more than {MAX_EXPANDED_SUBSCHEMAS:,} subschemas",
            )
    yield


def _check_build(text: str) -> Iterator[None]:
    written = json.loads(text)
    draft = draft_of(written)
    _check_patterns(read_graph(written, draft))
    try:
        draft.build(as_json_schema(written), SANDBOX_PATTERNS)
    except jsonschema_rs.ValidationError as error:
        raise BadDefinition(error.instance_path, error.message) from None
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise BadDefinition((), str(error)) from None
    yield


def _check_meaning(text: str) -> Iterator[None]:
    written = json.loads(text)
    draft = draft_of(written)
    nodes = read_graph(written, draft)
    check_keywords(nodes, draft)
    check_constrains(nodes[0])
    yield


def check_definition(definition: object, project_id: int | None = None) -> None:
    """Raise `BadDefinition` unless this is a JSON Schema that `Validator` enforces as written."""
    if isinstance(definition, bool):
        return
    if not isinstance(definition, dict):
        raise BadDefinition((), "a schema must be a JSON object, true or false")
    text = _text_within_limits(definition)
    try:
        for check, seconds in (
            (_check_structure, MAX_CHECK_SECONDS),
            (_check_build, MAX_BUILD_SECONDS),
            (_check_meaning, MAX_CHECK_SECONDS),
        ):
            sandbox.run_slow(check, text, cpu_seconds=seconds, project_id=project_id)
    except sandbox.Overrun:
        raise BadDefinition(
            (), "it is too costly to compile; use fewer or simpler patterns and references"
        ) from None
