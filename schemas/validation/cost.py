"""An upper bound on what validating costs, for the definitions that have one.

A unit is roughly ten nanoseconds for each character of the value's JSON. The bound only
chooses where a value is validated, never the verdict, so it errs on the high side.
"""

import math
import re
from typing import Any

import jsonschema_rs

from schemas.validation.drafts import APPLICATORS, LATEST, Draft, Subschema
from schemas.validation.graph import Node, read_graph, without_recursion

UNBOUNDED = math.inf

# Past these, compiling the patterns would itself hold the GIL for too long.
_MAX_PATTERNS = 50
_MAX_PATTERN_CHARACTERS = 2_000

_AUTOMATON_SIZES = (2_048, 16_384, 131_072)
_BYTES_PER_STATE = 16
_NUMBER_COMPARISON_COST = 30
_KEYWORD_COSTS = {
    "format": 10,
    "multipleOf": 200,
    "uniqueItems": 100,
    "unevaluatedItems": UNBOUNDED,
    "unevaluatedProperties": UNBOUNDED,
    "$dynamicRef": UNBOUNDED,
    "$recursiveRef": UNBOUNDED,
}
_COMPARED_KEYWORDS = ("enum", "const", "required", "dependentRequired", "dependencies")
_SLOW_FORMATS = ("regex", "idn-hostname", "idn-email")
_SLOW_NUMBER = re.compile(r"[0-9](?:[0-9]{20}|e[+-](?:[2-9][0-9]|[0-9]{3}))")
_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"')


def may_hold_slow_number(json_text: str) -> bool:
    """A number of many digits, or a large exponent, is compared as a fraction of huge integers."""
    # Ids and hashes in strings look the same. Most texts have neither, and are read only once.
    return bool(_SLOW_NUMBER.search(json_text) and _SLOW_NUMBER.search(_STRING.sub("", json_text)))


def _pattern_cost(pattern: str) -> float:
    """The linear engine visits at most every state for each byte. It refuses lookarounds."""
    for size in _AUTOMATON_SIZES:
        try:
            LATEST.build({"pattern": pattern}, jsonschema_rs.RegexOptions(size_limit=size))
        except jsonschema_rs.ValidationError:
            continue
        return size / _BYTES_PER_STATE
    return UNBOUNDED


def _comparison_cost(value: Any) -> int:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return 1 + sum(map(_comparison_cost, value))
    return _NUMBER_COMPARISON_COST if type(value) in (int, float) else 1


def _resolves_plainly(node: Node) -> bool:
    """With one base address and plain pointers, the graph is surely the one that is validated."""
    rebased = node.path and not node.schema.keys().isdisjoint({"$id", "id", "$schema"})
    return not rebased and node.schema.get("$ref", "#/").startswith("#/")


def _own_cost(schema: Subschema) -> float:
    if schema.get("format") in _SLOW_FORMATS:
        return UNBOUNDED
    cost: float = 1
    for keyword, held in schema.items():
        cost += _KEYWORD_COSTS.get(keyword, 0)
        if keyword in _COMPARED_KEYWORDS:
            cost += _comparison_cost(held)
        elif keyword in APPLICATORS and isinstance(held, dict | list):
            cost += len(held)  # Boolean subschemas are not nodes.
    return cost


def cost_per_character(definition: Subschema | bool, draft: Draft) -> float:
    if isinstance(definition, bool):
        return 1
    nodes = read_graph(definition, draft)
    patterns = {pattern for node in nodes for _, pattern in node.patterns()}
    if (
        len(patterns) > _MAX_PATTERNS
        or sum(map(len, patterns)) > _MAX_PATTERN_CHARACTERS
        or not all(map(_resolves_plainly, nodes))
    ):
        return UNBOUNDED
    pattern_costs = {pattern: _pattern_cost(pattern) for pattern in patterns}
    if UNBOUNDED in pattern_costs.values():
        return UNBOUNDED
    costs: dict[Node, float] = {}
    for node in without_recursion(nodes):
        costs[node] = (
            _own_cost(node.schema)
            + sum(pattern_costs[pattern] for _, pattern in node.patterns())
            + sum(costs[child] for child in node.applied)
        )
    return costs.get(nodes[0], UNBOUNDED)
