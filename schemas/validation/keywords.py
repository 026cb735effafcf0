"""Refuse a definition that is legal JSON Schema but does not check what its author meant.

JSON Schema ignores a keyword that it does not know. Generators and editors add their own, so an
unknown one is refused only if it is a misspelling or looks like a field out of place.
"""

from difflib import get_close_matches
from typing import Any

from reliant.lib.jsontext import dumps
from schemas.validation.drafts import DRAFTS, IN_PLACE, STORED, TO_PARTS, Draft
from schemas.validation.faults import BadDefinition, shorten
from schemas.validation.graph import REFERENCES, Node
from schemas.validation.openapi import NULLABLE

_CONSTRAINTS = (
    {"type", "enum", "const", "format", "pattern", "required", "dependentRequired", "uniqueItems"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
    | {end + of for end in ("min", "max") for of in ("Length", "Items", "Properties", "Contains")}
    | TO_PARTS
)
_CHECKED = {*_CONSTRAINTS, *IN_PLACE, *STORED, *REFERENCES, *NULLABLE}
_ANNOTATIONS = (
    {"title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"}
    | {"$schema", "$id", "id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$vocabulary"}
    | {"$comment", "contentEncoding", "contentMediaType"}
    | {"example", "discriminator", "xml", "externalDocs"}
    # These list fields, and a field may be named like a type.
    | {"propertyOrdering", "propertyOrder", "defaultProperties", "ui:order"}
)
# "not" and "if" are too short to tell a slip from another word, such as "note".
_SPELLINGS = {name.lower().lstrip("$"): name for name in _CHECKED - {"not", "if", "x-nullable"}}
_OTHER_NAMES = {"min": "minimum", "max": "maximum", "regex": "pattern", "unique": "uniqueItems"}
_FIRST_DRAFT = {
    **dict.fromkeys(("const", "contains", "propertyNames"), "draft-06"),
    **dict.fromkeys(("if", "then", "else"), "draft-07"),
    **dict.fromkeys(("dependentRequired", "dependentSchemas"), "draft/2019-09"),
    **dict.fromkeys(("minContains", "maxContains"), "draft/2019-09"),
    **dict.fromkeys(("unevaluatedItems", "unevaluatedProperties"), "draft/2019-09"),
    "prefixItems": "draft/2020-12",
}
_TYPES = ("string", "number", "integer", "boolean", "array", "object")


def check_keywords(nodes: list[Node], draft: Draft) -> None:
    # A keyword such as OpenAPI's `components` is in use if a reference leads into it.
    in_use = {node.path[:length] for node in nodes for length in range(len(node.path) + 1)}
    drafts = list(DRAFTS.values())
    for node in nodes:
        for name in node.schema:
            path = (*node.path, name)
            if name in _FIRST_DRAFT:
                needed = DRAFTS[_FIRST_DRAFT[name]]
                if drafts.index(needed) > drafts.index(draft):
                    reason = f'{draft.uri} ignores "{name}"; set "$schema" to {needed.uri}'
                    raise BadDefinition(path, reason)
            elif name in NULLABLE:
                if not isinstance(node.schema[name], bool):
                    raise BadDefinition(path, "it must be true or false")
            elif _is_unknown(name) and path not in in_use and (fault := _fault(name, node)):
                raise BadDefinition(path, f"{dumps(name)} is not a JSON Schema keyword; {fault}")


def check_constrains(root: Node) -> None:
    # An empty schema is JSON Schema's own way to take any value, and no mistake.
    if root.schema and not _constrains(root):
        raise BadDefinition(
            (),
            f"it constrains nothing, so every output would be valid; {_right_form('name', None)}, "
            "or {} to take any JSON",
        )


def _constrains(root: Node) -> bool:
    return any(
        keyword in _CONSTRAINTS or keyword in ("not", "dependencies")
        for node in root.on_same_value()
        for keyword in node.schema
    )


def _is_unknown(name: str) -> bool:
    return name not in _CHECKED and name not in _ANNOTATIONS and not name.lower().startswith("x-")


def _fault(name: str, node: Node) -> str | None:
    held = node.schema[name]
    # As in a provider's own request: {"name": …, "schema": {…}}.
    holds_schema = isinstance(held, dict) and ("properties" in held or "schema" in held)
    if holds_schema and not node.path and not _constrains(node):
        return f"if it holds the whole schema, send only what is inside {dumps(name)}"
    if meant := _meant(name):
        return f'did you mean "{meant}"? Start the name with "x-" to keep it as a note'
    types = node.schema.get("type", "object")
    may_have_fields = not node.path or "object" in types or "array" in types
    return _right_form(name, held) if may_have_fields and _describes_a_field(held) else None


def _meant(name: str) -> str | None:
    plain = name.lower().strip("$ ").replace("_", "").replace("-", "")
    if close := get_close_matches(plain, _SPELLINGS, n=1, cutoff=0.82):
        return _SPELLINGS[close[0]]
    for spelling, keyword in _SPELLINGS.items():
        if spelling[0] == plain[:1] and sorted(spelling) == sorted(plain):
            return keyword
    return _OTHER_NAMES.get(plain)


def _describes_a_field(held: Any) -> bool:
    if isinstance(held, dict):
        return _describes_a_field(held.get("type")) or (
            bool(held) and all(map(_describes_a_field, held.values()))
        )
    return any(map(_describes_a_field, held)) if isinstance(held, list) else held in _TYPES


def _right_form(name: str, held: Any) -> str:
    name, kind = dumps(shorten(name, 30)), held.get("type") if isinstance(held, dict) else held
    field = f'{name}: {{"type": "{kind if kind in _TYPES else "string"}"}}'
    return (
        f'list fields as in {{"type": "object", "properties": {{{field}}}, "required": [{name}]}}'
    )
