"""What each provider's structured output takes of JSON Schema."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

UNLIMITED = 10**9

_NUMBER_BOUNDS = frozenset({"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"})
_ITEM_COUNTS = frozenset({"minItems", "maxItems"})
_LENGTHS = frozenset({"minLength", "maxLength"})
COUNTS = _ITEM_COUNTS | _LENGTHS
# Keywords that narrow a value and leave its shape alone, so that any of them can be left out.
LIMITS = (
    _NUMBER_BOUNDS
    | COUNTS
    | {"multipleOf", "pattern", "format", "uniqueItems", "propertyNames", "maxProperties"}
)

_FORMATS = frozenset(
    {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
)
_BEYOND_SIMPLE_PATTERNS = re.compile(r"\(\?(?!:)|\\[1-9bBkpP]")
_SHORTHANDS = {r"\d": "0-9", r"\w": "0-9A-Za-z_"}
_PLAIN_CLASS = r"\[(?:[0-9A-Za-z]-[0-9A-Za-z]|[\w .,:;@/+#%=]|\\[dw])+-?\]"
_PLAIN_PATTERN_PART = re.compile(
    rf"{_PLAIN_CLASS}|\\[dw.+()]|[\w ,:;@/#%=()|*+?-]|\{{\d\d?(?:,\d?\d?)?\}}",
    re.ASCII,
)


def _simple_pattern(pattern: str) -> str | None:
    return None if _BEYOND_SIMPLE_PATTERNS.search(pattern) else pattern


def _plain_pattern(pattern: str) -> str | None:
    """llama.cpp copies a pattern into its grammar, which has no `\\d`, and matches it against
    JSON text, where a `.` or `[^a]` can write a quote. It takes only anchored patterns.
    """
    parts = _PLAIN_PATTERN_PART.findall(pattern[1:-1])
    lazy_or_special = any(part == "?" and last[0] in "(*+?{" for last, part in pairwise(parts))
    if lazy_or_special or pattern != f"^{''.join(parts)}$":
        return None
    for shorthand, members in _SHORTHANDS.items():
        parts = [f"[{members}]" if p == shorthand else p.replace(shorthand, members) for p in parts]
    return f"^{''.join(parts)}$"


@dataclass(frozen=True)
class Dialect:
    # Those of LIMITS that it takes, and `const` and `default` if it takes them.
    keywords: frozenset[str]
    formats: frozenset[str]
    # The pattern as the provider reads it, or None to leave it out.
    pattern: Callable[[str], str | None] = _simple_pattern
    # Any type at the root, maps, tuples, and values of no stated type.
    any_shape: bool = False
    recursion: bool = True
    reference_to_root: bool = True
    enum_of_several_types: bool = True
    max_count: int = UNLIMITED
    max_optional: int = UNLIMITED
    max_unions: int = UNLIMITED
    max_properties: int = UNLIMITED
    max_enum_values: int = UNLIMITED
    max_depth: int = UNLIMITED


ANTHROPIC = Dialect(
    keywords=frozenset({"const", "default", "format", "pattern", "minItems"}),
    formats=_FORMATS | {"uri"},
    recursion=False,
    enum_of_several_types=False,
    max_count=1,
    max_optional=24,
    max_unions=16,
)
OPENAI = Dialect(
    keywords=_NUMBER_BOUNDS | _ITEM_COUNTS | {"const", "format", "pattern", "multipleOf"},
    formats=_FORMATS,
    max_optional=0,
    max_properties=5000,
    max_enum_values=1000,
    max_depth=10,
)
GEMINI = Dialect(
    keywords=_ITEM_COUNTS | {"format", "minimum", "maximum"},
    formats=frozenset({"date-time", "date", "time"}),
)
EMBEDDED = Dialect(
    keywords=OPENAI.keywords | _LENGTHS | {"default"}, formats=_FORMATS | {"uri"}, any_shape=True
)
# What llama.cpp, Ollama and vLLM all take. llama.cpp writes a rule for each repetition, and
# refuses a grammar with too many.
LOCAL = replace(
    EMBEDDED, formats=_FORMATS, pattern=_plain_pattern, reference_to_root=False, max_count=1000
)
