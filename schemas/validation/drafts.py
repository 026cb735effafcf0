"""Which JSON Schema draft a definition is written in, and where it keeps its subschemas."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import jsonschema_rs

from schemas.validation.faults import BadDefinition, Path

Subschema = dict[str, Any]


@dataclass(frozen=True)
class Draft:
    uri: str
    validator_class: type[jsonschema_rs.Validator]

    def build(
        self,
        definition: Any,
        patterns: jsonschema_rs.RegexOptions | jsonschema_rs.FancyRegexOptions,
    ) -> jsonschema_rs.Validator:
        if isinstance(definition, dict):
            definition = {**definition, "$schema": self.uri}
        return self.validator_class(
            definition, offline=True, validate_formats=True, pattern_options=patterns
        )


DRAFT_4 = Draft("http://json-schema.org/draft-04/schema#", jsonschema_rs.Draft4Validator)
DRAFT_7 = Draft("http://json-schema.org/draft-07/schema#", jsonschema_rs.Draft7Validator)
LATEST = Draft("https://json-schema.org/draft/2020-12/schema", jsonschema_rs.Draft202012Validator)
# Oldest first.
DRAFTS = {
    "draft-04": DRAFT_4,
    "draft-06": Draft("http://json-schema.org/draft-06/schema#", jsonschema_rs.Draft6Validator),
    "draft-07": DRAFT_7,
    "draft/2019-09": Draft(
        "https://json-schema.org/draft/2019-09/schema", jsonschema_rs.Draft201909Validator
    ),
    "draft/2020-12": LATEST,
}
_DRAFT_URI = re.compile(rf"https?://json-schema\.org/(?:({'|'.join(DRAFTS)})/)?schema#?")

# Keywords whose subschemas apply to the same value, to a part of it, or only when referred to.
IN_PLACE = frozenset(
    {"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependencies", "dependentSchemas"}
)
TO_PARTS = frozenset(
    {"properties", "patternProperties", "additionalProperties", "unevaluatedProperties"}
    | {"items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"}
    | {"propertyNames", "contentSchema"}
)
STORED = frozenset({"$defs", "definitions"})
APPLICATORS = IN_PLACE | TO_PARTS | STORED
_BY_NAME = STORED | {"properties", "patternProperties", "dependencies", "dependentSchemas"}


def children(schema: Subschema) -> Iterator[tuple[Path, Subschema]]:
    """The direct subschemas that are objects, each with its path from `schema`."""
    for keyword, held in schema.items():
        if keyword not in APPLICATORS:
            continue
        found: list[tuple[Path, Any]]
        if isinstance(held, list):
            found = [((keyword, index), child) for index, child in enumerate(held)]
        elif keyword in _BY_NAME and isinstance(held, dict):
            found = [((keyword, name), child) for name, child in held.items()]
        else:
            found = [((keyword,), held)]
        yield from ((path, child) for path, child in found if isinstance(child, dict))


def declared_draft(schema: Subschema, path: Path) -> Draft | None:
    if "$schema" not in schema:
        return None
    known = _DRAFT_URI.fullmatch(str(schema["$schema"]))
    if not known:
        raise BadDefinition(
            (*path, "$schema"),
            f"{schema['$schema']!r} is not a known draft; use draft 4, 6, 7, 2019-09 or 2020-12, "
            f"as in {LATEST.uri}",
        )
    return DRAFTS.get(known[1])


def _uses_draft_7_forms(schema: Subschema) -> bool:
    return (
        "dependencies" in schema
        or isinstance(schema.get("items"), list)
        or any(_uses_draft_7_forms(child) for _, child in children(schema))
    )


def draft_of(definition: Subschema | bool) -> Draft:
    if isinstance(definition, bool):
        return LATEST
    return declared_draft(definition, ()) or (
        DRAFT_7 if _uses_draft_7_forms(definition) else LATEST
    )
