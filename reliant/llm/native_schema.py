"""Rewrite a JSON Schema into the form that a provider's structured output takes.

The model must still be able to give every answer that it could before, so that it is never forced
to invent one. A limit that the provider lacks moves into the description. An object is closed if it
lists its properties and says nothing of others. An optional property is required only where null or
its default can stand for it. A schema that would need more than that has no native form.
"""

import graphlib
import re
from collections import defaultdict
from typing import Any
from urllib.parse import unquote

from reliant.lib import jsontext
from reliant.llm.dialects import COUNTS, LIMITS, Dialect

Node = dict[str, Any]

# Leaving one of these out could close an object against a property that it asks for.
_NO_NATIVE_FORM = frozenset(
    {"not", "if", "dependencies", "dependentRequired", "dependentSchemas", "contains"}
    | {"patternProperties", "minProperties", "unevaluatedProperties", "unevaluatedItems"}
    | {"$dynamicRef", "$recursiveRef"}
)
_ALTERNATIVES = ("$ref", "anyOf", "oneOf", "allOf")
_SHAPES = (
    "properties",
    "required",
    "additionalProperties",
    "items",
    "prefixItems",
    "enum",
    "const",
)
_TYPE_NAMES = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    type(None): "null",
    list: "array",
    dict: "object",
}


class _NoNativeForm(Exception):
    pass


def native_form(definition: Node, dialect: Dialect) -> Node | None:
    try:
        return _Rewriter(definition, dialect).whole()
    except _NoNativeForm:
        return None


def _need(condition: object) -> None:
    if not condition:
        raise _NoNativeForm


class _Rewriter:
    def __init__(self, definition: Node, dialect: Dialect) -> None:
        self.definition, self.dialect = definition, dialect
        # The name under `$defs` of each reference's target, and the references that each one holds.
        self.names: dict[str, str] = {}
        self.pending: list[str] = []
        self.uses: defaultdict[str, set[str]] = defaultdict(set)
        self.within = "#"
        self.properties = self.optional = self.unions = self.enum_values = 0

    def whole(self) -> Node:
        dialect, root = self.dialect, self.definition
        # Pydantic writes a recursive model as a reference, and providers want an object here.
        if "$ref" in root and root.keys().isdisjoint(_SHAPES):
            root = self._target(root["$ref"])
        form = self._rewrite(root, 1)
        _need(form.get("type") == "object" or (dialect.any_shape and form))
        for pointer in self.pending:
            self.within = pointer
            target = self._rewrite(self._target(pointer), 1)
            form.setdefault("$defs", {})[self.names[pointer]] = target
        _need(self.properties <= dialect.max_properties and self.optional <= dialect.max_optional)
        _need(self.unions <= dialect.max_unions and self.enum_values <= dialect.max_enum_values)
        if not dialect.recursion:
            try:
                graphlib.TopologicalSorter(self.uses).prepare()
            except graphlib.CycleError:
                raise _NoNativeForm from None
        return form

    def _rewrite(self, node: Any, depth: int) -> Node:
        _need(isinstance(node, dict) and depth <= self.dialect.max_depth)
        _need(node.keys().isdisjoint(_NO_NATIVE_FORM))
        # Under another `$id`, a reference would mean something else.
        _need("$id" not in node or node is self.definition)
        if node.keys().isdisjoint(_ALTERNATIVES):
            form = self._plain(node, depth)
        else:
            form = self._alternatives(node, depth)
        form |= self._notes(node, form)
        if "$ref" in form and len(form) > 1 and not self.dialect.any_shape:
            # Providers refuse a reference with anything beside it.
            form["anyOf"] = [{"$ref": form.pop("$ref")}]
        self.unions += "anyOf" in form or isinstance(form.get("type"), list)
        # The author's order is the order in which the model reads it.
        return {key: form[key] for key in (*node, *form) if key in form}

    def _alternatives(self, node: Node, depth: int) -> Node:
        keyword, *others = (keyword for keyword in _ALTERNATIVES if keyword in node)
        _need(not others and node.keys().isdisjoint(_SHAPES))
        if keyword == "$ref":
            return {"$ref": self._reference(node["$ref"])}
        _need(keyword != "allOf" or len(node["allOf"]) == 1)
        return {"anyOf": [self._rewrite(branch, depth) for branch in node[keyword]]}

    def _plain(self, node: Node, depth: int) -> Node:
        if "const" in node or "enum" in node:
            return self._choices(node)
        types = _types(node)
        _need(types or self.dialect.any_shape)
        form = {"type": node["type"]} if types else {}
        if "object" in types or not types:
            form |= self._object(node, depth)
        if "array" in types or not types:
            form |= self._array(node, depth)
        return form | self._limits(node)

    def _choices(self, node: Node) -> Node:
        values = [node["const"]] if "const" in node else node["enum"]
        self.enum_values += len(values)
        by_type = defaultdict(list)
        for value in values:
            by_type[_TYPE_NAMES[type(value)]].append(value)
        _need(values and (self.dialect.any_shape or by_type.keys().isdisjoint({"array", "object"})))
        types = _types(node) or list(by_type)
        if len(types) > 1 and not self.dialect.enum_of_several_types:
            return {
                "anyOf": [
                    {"type": name} if name == "null" else {"type": name, "enum": of_type}
                    for name, of_type in by_type.items()
                ]
            }
        form: Node = {"type": types if len(types) > 1 else types[0]}
        if "const" in node and "const" in self.dialect.keywords:
            return form | {"const": node["const"]}
        return form | {"enum": values}

    def _object(self, node: Node, depth: int) -> Node:
        listed, required = node.get("properties", {}), node.get("required", [])
        # A grammar writes only the properties that are listed.
        _need(set(required) <= listed.keys())
        form: Node = {}
        others = node.get("additionalProperties", False if listed else None)
        _need(self.dialect.any_shape or (listed and others is False))
        if isinstance(others, dict):
            form["additionalProperties"] = self._rewrite(others, depth + 1)
        elif others is not None:
            form["additionalProperties"] = others
        if self.dialect.max_optional == 0:
            _need(all(name in required or self._can_stand_empty(listed[name]) for name in listed))
            required = list(listed)
        if "properties" in node:
            form["properties"] = {name: self._rewrite(listed[name], depth + 1) for name in listed}
        if required:
            form["required"] = required
        self.properties += len(listed)
        self.optional += len(listed) - len(required)
        return form

    def _array(self, node: Node, depth: int) -> Node:
        _need(self.dialect.any_shape or ("items" in node and "prefixItems" not in node))
        form: Node = {}
        if "prefixItems" in node:
            # llama.cpp writes exactly these items, so the schema must allow no more and no fewer.
            _need(node.get("minItems") == node.get("maxItems") == len(node["prefixItems"]))
            form["prefixItems"] = [self._rewrite(item, depth + 1) for item in node["prefixItems"]]
        elif "items" in node:
            form["items"] = self._rewrite(node["items"], depth + 1)
        return form

    def _limits(self, node: Node) -> Node:
        dialect, kept = self.dialect, {}
        for keyword in node.keys() & LIMITS & dialect.keywords:
            limit = dialect.pattern(node[keyword]) if keyword == "pattern" else node[keyword]
            # Draft 4 wrote exclusive bounds as booleans, which providers would misread.
            if not (
                limit is None
                or isinstance(limit, bool)
                or (keyword == "format" and limit not in dialect.formats)
                or (keyword in COUNTS and node[keyword] > dialect.max_count)
            ):
                kept[keyword] = limit
        return kept

    def _notes(self, node: Node, form: Node) -> Node:
        """What is for the model to read. It includes whatever the provider will not enforce."""
        notes: Node = {key: node[key] for key in ("title", "description") if key in node}
        if "default" in node and "default" in self.dialect.keywords:
            notes["default"] = node["default"]
        left_out = {
            key: value
            for key, value in node.items()
            if (key in LIMITS or key in ("default", "example", "examples"))
            and not (key in form or key in notes or value is None)
        }
        if left_out:
            notes["description"] = (
                f"{node.get('description', '')} {jsontext.dumps(left_out)}".strip()
            )
        return notes

    def _can_stand_empty(self, node: Any) -> bool:
        return isinstance(node, dict) and (
            node.get("default") is not None or self._takes_null(node)
        )

    def _takes_null(self, node: Any) -> bool:
        if not isinstance(node, dict):
            return False
        if "$ref" in node:
            return self._takes_null(self._target(node["$ref"]))
        branches = node.get("anyOf") or node.get("oneOf") or node.get("allOf")
        return (
            "null" in (_types(node) or ["null"])
            and None in node.get("enum", [None])
            and node.get("const") is None
            and (not branches or any(map(self._takes_null, branches)))
        )

    def _reference(self, pointer: str) -> str:
        self.uses[self.within].add(pointer)
        if pointer == "#" and self.dialect.reference_to_root:
            return pointer
        if pointer not in self.names:
            name = re.sub(r"[^A-Za-z0-9_]", "_", pointer.rpartition("/")[2])
            while name in self.names.values():
                name += f"_{len(self.names)}"
            self.names[pointer] = name
            self.pending.append(pointer)
        return f"#/$defs/{self.names[pointer]}"

    def _target(self, pointer: str) -> Any:
        start, *steps = unquote(pointer).split("/")
        _need(start == "#")
        target: Any = self.definition
        for step in steps:
            key = step.replace("~1", "/").replace("~0", "~")
            try:
                target = target[int(key) if isinstance(target, list) else key]
            except (LookupError, TypeError, ValueError):
                raise _NoNativeForm from None
        return target


def _types(node: Node) -> list[str]:
    types = node.get("type", [])
    return [types] if isinstance(types, str) else list(types)
