"""Which JSON Schemas a provider's structured output takes as they are.

Closing an open object or requiring an optional field would change what the model may answer, so
a schema that needs either goes in the prompt instead.
"""

import copy
import graphlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

Node = dict[str, Any]

UNLIMITED = 10**9

_BASIC = frozenset(
    {"type", "properties", "required", "additionalProperties", "items", "enum", "anyOf"}
    | {"format", "title", "description", "$ref", "$defs"}
)
_NUMBER_BOUNDS = frozenset({"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"})
_FORMATS = frozenset(
    {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
)
_BEYOND_SIMPLE_PATTERNS = re.compile(r"\(\?(?!:)|\\[1-9bBkpP]")


@dataclass(frozen=True)
class Dialect:
    keywords: frozenset[str]
    # None takes every format.
    formats: frozenset[str] | None
    open_objects: bool = False
    # Any type at the root, maps, and values of no stated type.
    any_shape: bool = False
    recursion: bool = True
    max_min_items: int = UNLIMITED
    max_optional: int = UNLIMITED
    max_unions: int = UNLIMITED
    max_properties: int = UNLIMITED
    max_enum_values: int = UNLIMITED
    max_depth: int = UNLIMITED

    def accepts(self, root: Node) -> bool:
        if not self.any_shape and root.get("type") != "object":
            return False
        found = list(_walk(root))
        nodes = [node for node, _ in found]
        if not all(isinstance(node, dict) and self._accepts_node(node) for node in nodes):
            return False
        return (
            max(depth for _, depth in found) <= self.max_depth
            and self._within_limits(nodes)
            and self._accepts_references(root)
        )

    def _accepts_node(self, node: Node) -> bool:
        return (
            node.keys() <= self.keywords
            and (self.formats is None or "format" not in node or node["format"] in self.formats)
            and node.get("minItems", 0) <= self.max_min_items
            and not _BEYOND_SIMPLE_PATTERNS.search(node.get("pattern", ""))
            # Draft 4 wrote exclusive bounds as booleans, which providers would misread.
            and not any(isinstance(node.get(bound), bool) for bound in _NUMBER_BOUNDS)
            # A grammar writes only the properties that are listed.
            and set(node.get("required", ())) <= node.get("properties", {}).keys()
            and (self.any_shape or self._has_plain_shape(node))
        )

    def _has_plain_shape(self, node: Node) -> bool:
        if "$ref" in node:
            return len(node) == 1
        if "anyOf" in node:
            return node.keys() <= {"anyOf", "title", "description", "default"}
        if any(isinstance(value, dict | list) for value in _choices(node)):
            return False
        types = node.get("type", [])
        types = [types] if isinstance(types, str) else types
        if "object" in types:
            others = node.get("additionalProperties")
            if not (others is False or (others is None and self.open_objects)):
                return False
            if not node.get("properties"):
                return False
        return bool(types) and ("array" not in types or "items" in node)

    def _within_limits(self, nodes: list[Node]) -> bool:
        properties = sum(len(node.get("properties", ())) for node in nodes)
        required = sum(len(node.get("required", ())) for node in nodes)
        unions = sum("anyOf" in node or isinstance(node.get("type"), list) for node in nodes)
        return (
            properties <= self.max_properties
            and properties - required <= self.max_optional
            and unions <= self.max_unions
            and sum(len(_choices(node)) for node in nodes) <= self.max_enum_values
        )

    def _accepts_references(self, root: Node) -> bool:
        targets = {"#": root} | {
            f"#/{section}/{name}": node
            for section in ("$defs", "definitions")
            if isinstance(root.get(section), dict)
            for name, node in root[section].items()
        }
        uses = {
            pointer: {node["$ref"] for node, _ in _walk(target) if "$ref" in node}
            for pointer, target in targets.items()
        }
        return uses["#"] <= targets.keys() and (self.recursion or not _has_cycle(uses))


def with_closed_objects(root: Node) -> Node:
    """A copy in which an object that lists its properties has no others, unless it says so."""
    closed = copy.deepcopy(root)
    for node, _ in list(_walk(closed)):
        if node.get("properties") and not node.keys() & {"anyOf", "oneOf", "$ref"}:
            node.setdefault("additionalProperties", False)
    return closed


def _walk(node: Any, depth: int = 1) -> Iterator[tuple[Any, int]]:
    """Every subschema under a keyword that some dialect has, with how deep its values lie."""
    yield node, depth
    if not isinstance(node, dict):
        return
    for keyword, value in node.items():
        if keyword in ("properties", "$defs", "definitions") and isinstance(value, dict):
            children = list(value.values())
        elif keyword in ("anyOf", "oneOf", "prefixItems") and isinstance(value, list):
            children = value
        elif keyword == "items" or (keyword == "additionalProperties" and isinstance(value, dict)):
            children = [value]
        else:
            continue
        for child in children:
            yield from _walk(child, depth + (keyword in ("properties", "items")))


def _choices(node: Node) -> list[Any]:
    return [node["const"]] if "const" in node else list(node.get("enum", ()))


def _has_cycle(graph: dict[str, set[str]]) -> bool:
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError:
        return True
    return False


ANTHROPIC = Dialect(
    keywords=_BASIC | {"const", "default", "definitions", "pattern", "minItems"},
    formats=_FORMATS | {"uri"},
    recursion=False,
    max_min_items=1,
    max_optional=24,
    max_unions=16,
)
OPENAI = Dialect(
    keywords=_BASIC | _NUMBER_BOUNDS | {"const", "pattern", "multipleOf", "minItems", "maxItems"},
    formats=_FORMATS,
    max_optional=0,
    max_properties=5000,
    max_enum_values=1000,
    max_depth=10,
)
GEMINI = Dialect(
    keywords=_BASIC | {"minimum", "maximum", "minItems", "maxItems"},
    formats=frozenset({"date-time", "date", "time"}),
    open_objects=True,
)
# The grammar compilers of llama.cpp, Ollama, vLLM and the embedded model.
GRAMMAR = Dialect(
    keywords=ANTHROPIC.keywords
    | OPENAI.keywords
    | {"oneOf", "prefixItems", "minLength", "maxLength", "examples", "$comment"},
    formats=None,
    any_shape=True,
)
