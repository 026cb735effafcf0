"""Strict JSON, read and written the same way for requests, model replies and stored values."""

import json
import math
from typing import Any, NoReturn

from reliant.lib.text import encodable

MAX_DEPTH = 100


class InvalidJSON(ValueError):
    pass


def _refuse_constant(name: str) -> NoReturn:
    raise InvalidJSON(f"{name} is not a JSON number")


def _finite_float(digits: str) -> float:
    number = float(digits)
    if math.isinf(number):
        raise InvalidJSON("a number is too large")
    return number


def _object_without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise InvalidJSON(f"the key {dumps(key[:80])} appears twice in one object")
            seen.add(key)
    return members


_decoder = json.JSONDecoder(
    parse_constant=_refuse_constant,
    parse_float=_finite_float,
    object_pairs_hook=_object_without_repeats,
)
_encoder = json.JSONEncoder(
    ensure_ascii=False, separators=(",", ":"), allow_nan=False, check_circular=False
)


def depth(value: Any) -> int:
    """How many objects and arrays deep a value goes."""
    levels = 0
    level = [value]
    while level := [item for item in level if isinstance(item, dict | list)]:
        levels += 1
        level = [
            child for item in level for child in (item.values() if isinstance(item, dict) else item)
        ]
    return levels


def has_more_containers(text: str, limit: int) -> bool:
    """Whether it has more objects and arrays, told without building any."""
    if text.count("{") + text.count("[") <= limit:
        return False
    unescaped = text.replace("\\\\", "").replace('\\"', "")
    outside_strings = "".join(unescaped.split('"')[::2])
    return outside_strings.count("{") + outside_strings.count("[") > limit


def loads(text: str) -> Any:
    """Parse JSON from outside, refusing NaN, infinity, repeated keys and deep nesting."""
    too_deep = f"it is nested more than {MAX_DEPTH} levels deep"
    try:
        value = _decoder.decode(text)
    except RecursionError:
        raise InvalidJSON(too_deep) from None
    except ValueError as error:
        raise InvalidJSON(str(error)) from None
    if text.count("{") + text.count("[") > MAX_DEPTH and depth(value) > MAX_DEPTH:
        raise InvalidJSON(too_deep)
    return value


def dumps(value: Any) -> str:
    """Compact JSON in key order, safe to store: NUL is escaped and lone surrogates replaced."""
    return encodable(_encoder.encode(value))
