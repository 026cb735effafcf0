"""Recognise a reply that is the schema itself, or has a wrapper round the answer.

Both are valid under a schema whose fields are all optional and whose objects are open.
"""

from collections import deque
from collections.abc import Iterator
from typing import Any

from reliant.lib.jsontext import dumps
from schemas.validation.drafts import Draft
from schemas.validation.faults import Path, describe
from schemas.validation.graph import Node, read_graph

# A model that wraps one item wraps the others, so the search need not grow with the reply.
_MAX_PLACES = 200
_WRAPPERS = frozenset(
    {"properties", "parameters", "arguments", "result", "output", "answer", "response", "data"}
)
_ECHO = "this is the schema itself; give a value that satisfies it"


class Echoes:
    def __init__(self, definition: Any, draft: Draft) -> None:
        nodes = read_graph(definition, draft) if isinstance(definition, dict) else []
        self._nodes = {id(node.schema): node for node in nodes}
        # Closed objects have no room for either, so validation alone refuses them.
        self._root = nodes[0] if any(map(_is_open_object, nodes)) else None

    def errors(self, value: Any) -> list[str]:
        if self._root is None or not isinstance(value, dict | list):
            return []
        pending: deque[tuple[Path, Any, list[Node]]] = deque([((), value, [self._root])])
        for _ in range(_MAX_PLACES):
            if not pending:
                break
            path, part, nodes = pending.popleft()
            schemas = [each.schema for node in nodes for each in node.on_same_value()]
            if isinstance(part, dict) and (fault := _fault(part, schemas)):
                return [describe(path, fault)]
            steps = part.items() if isinstance(part, dict) else enumerate(part[:_MAX_PLACES])
            for step, child in steps:
                if isinstance(child, dict | list) and (inner := self._parts(schemas, step)):
                    pending.append(((*path, step), child, inner))
        return []

    def _parts(self, schemas: list[dict[str, Any]], step: str | int) -> list[Node]:
        found = (
            schema.get("items") if isinstance(step, int) else schema.get("properties", {}).get(step)
            for schema in schemas
        )
        return [self._nodes[id(schema)] for schema in found if id(schema) in self._nodes]


def _is_open_object(node: Node) -> bool:
    is_object = "properties" in node.schema or "object" in node.schema.get("type", ())
    return is_object and node.schema.get("additionalProperties") is not False


def _fault(value: dict[str, Any], schemas: list[dict[str, Any]]) -> str | None:
    listed = {name for schema in schemas for name in schema.get("properties", ())}
    unlisted = [name for name in value if name not in listed]
    copied = {name for name in value for schema in schemas if (name, value[name]) in schema.items()}
    # With no fields listed, a part of the schema may well be the answer.
    all_copied = copied == value.keys() if listed else value in schemas
    if (listed and "properties" in copied) or (unlisted and all_copied):
        return _ECHO
    if any(_invites_other_names(schema) for schema in schemas):
        return None
    answered = listed & value.keys() - copied
    for name in unlisted:
        if answered and name.lower() not in _WRAPPERS:
            continue
        if misplaced := sorted(listed.intersection(_names_in(value[name])) - answered):
            return (
                f"{dumps(name)} is not a property of the schema; "
                f"put {', '.join(map(dumps, misplaced))} here, with nothing round it"
            )
        # As in {"answer": "Leeds"}, or the answer's JSON in a string.
        lists_all = listed and not any(each.get("additionalProperties") for each in schemas)
        if lists_all and not answered and name.lower() in _WRAPPERS:
            return f"{dumps(name)} is not a property of the schema; use only those that it lists"
    return None


def _invites_other_names(schema: dict[str, Any]) -> bool:
    others = schema.get("additionalProperties")
    return "patternProperties" in schema or (isinstance(others, dict) and bool(others))


def _names_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _names_in(child)
