"""Definitions that several test files use."""

TREE = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "children": {"type": "array", "items": {"$ref": "#"}},
    },
    "required": ["name"],
}

# A lookahead keeps the pattern from the linear engine.
RUNAWAY_PATTERN = r"^((?=a)a+)+\1$"
RUNAWAY_TEXT = "a" * 60 + "!"


def doubling(levels, leaf):
    definitions = {
        f"d{level}": {"allOf": [{"$ref": f"#/$defs/d{level + 1}"} for _ in range(2)]}
        for level in range(levels)
    }
    return {"$defs": {**definitions, f"d{levels}": leaf}, "$ref": "#/$defs/d0"}


def nested(levels, wrap, innermost):
    for _ in range(levels):
        innermost = wrap(innermost)
    return innermost
