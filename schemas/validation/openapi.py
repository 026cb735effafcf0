"""Write OpenAPI 3.0's own keywords as JSON Schema. Its others are annotations, and stay."""

import json
from typing import Any

from reliant.lib.jsontext import dumps
from schemas.validation.drafts import DRAFT_4, Subschema, draft_of
from schemas.validation.faults import pointer
from schemas.validation.graph import read_graph

NULLABLE = ("nullable", "x-nullable")
_BOUNDS = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}
_TELLTALES = ('nullable":', *(f'"{name}":{flag}' for name in _BOUNDS for flag in ("true", "false")))
# Keywords that may refuse null whatever `type` says.
_OVERRULE_TYPE = ("$ref", "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "const")


def as_json_schema(definition: Any) -> Any:
    """A copy that means what the definition's author meant, in standard keywords."""
    text = dumps(definition)
    definition = json.loads(text)
    if not any(telltale in text for telltale in _TELLTALES):
        return definition
    draft = draft_of(definition)
    nodes = read_graph(definition, draft)
    moved = []
    for node in nodes:
        if draft is not DRAFT_4:
            _state_bounds_as_numbers(node.schema)
        flags = [node.schema.pop(name) for name in NULLABLE if name in node.schema]
        if any(flag is True for flag in flags):
            moved += [(f"#{pointer(node.path)}", keyword) for keyword in _allow_null(node.schema)]
    if moved:
        _repoint(definition, sorted(moved, key=lambda move: -len(move[0])))
    return definition


def _state_bounds_as_numbers(schema: Subschema) -> None:
    for exclusive, inclusive in _BOUNDS.items():
        if schema.get(exclusive) is False:
            del schema[exclusive]
        elif schema.get(exclusive) is True and inclusive in schema:
            schema[exclusive] = schema.pop(inclusive)


def _allow_null(schema: Subschema) -> list[str]:
    """Returns the keywords that had to move into the first branch of a new `anyOf`."""
    types = schema.get("type", "null")
    types = types if isinstance(types, list) else [types]
    if "null" not in types:
        schema["type"] = [*types, "null"]
    if isinstance(choices := schema.get("enum"), list) and None not in choices:
        choices.append(None)
    branch = {keyword: schema.pop(keyword) for keyword in _OVERRULE_TYPE if keyword in schema}
    if branch:
        schema["anyOf"] = [branch, {"type": "null"}]
    return list(branch)


def _repoint(value: Any, moved: list[tuple[str, str]]) -> None:
    """Keep references to what was moved. `moved` has the deepest places first."""
    if isinstance(value, dict) and isinstance(value.get("$ref"), str):
        for place, keyword in moved:
            if f"{value['$ref']}/".startswith(f"{place}/{keyword}/"):
                value["$ref"] = f"{place}/anyOf/0{value['$ref'].removeprefix(place)}"
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            _repoint(child, moved)
