"""Serializer fields that take JSON's own types and coerce nothing."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache
from typing import Any

from rest_framework import serializers

from reliant.lib.text import storable
from reliant.projects.errors import Invalid

MAX_IDENTIFIER_CHARS = 4096


class Text(serializers.CharField):
    """Content. Kept as sent, but for NUL and half emojis, which become U+FFFD."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(trim_whitespace=False, **kwargs)
        # DRF's checks for those two walk the text in Python, and there is nothing left to find.
        self.validators = [check for check in self.validators if hasattr(check, "limit_value")]

    def to_internal_value(self, data: Any) -> str:
        if not isinstance(data, str):
            raise serializers.ValidationError("Must be a string.")
        if data.isspace() and not self.allow_blank:
            self.fail("blank")
        return storable(data)


class Identifier(Text):
    """A caller's id: opaque, and compared exactly. A JSON integer means its digits."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{"max_length": MAX_IDENTIFIER_CHARS, **kwargs})

    def to_internal_value(self, data: Any) -> str:
        if type(data) is int:
            return str(data)
        if not isinstance(data, str):
            raise serializers.ValidationError("Must be a string or an integer.")
        # Replacing a character would make two ids one.
        if storable(data) != data:
            raise serializers.ValidationError("Must not contain NUL or a lone surrogate.")
        return data


class OwnId(serializers.RegexField):
    """An id that an integration already hard-codes, given when creating the thing it names."""

    def __init__(self, **kwargs: Any) -> None:
        messages = {"invalid": "Use 1 to 64 letters, digits, '-' or '_'."}
        pattern = re.compile(r"^[A-Za-z0-9_-]{1,64}$")
        super().__init__(pattern, error_messages=messages, **kwargs)


class Boolean(serializers.BooleanField):
    def to_internal_value(self, data: Any) -> bool:
        if not isinstance(data, bool):
            raise serializers.ValidationError("Must be true or false.")
        return data


class Integer(serializers.IntegerField):
    def to_internal_value(self, data: Any) -> int:
        if type(data) is not int and not (type(data) is float and data.is_integer()):
            raise serializers.ValidationError("Must be an integer.")
        return int(data)


class Number(serializers.FloatField):
    def to_internal_value(self, data: Any) -> float:
        if type(data) not in (int, float):
            raise serializers.ValidationError("Must be a number.")
        return super().to_internal_value(data)


class AnyJSON(serializers.JSONField):
    def to_internal_value(self, data: Any) -> Any:
        return data


class Timestamp(serializers.DateTimeField):
    def to_representation(self, value: datetime) -> str:
        return value.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


@cache
def _shared(serializer: type[serializers.Serializer[Any]]) -> serializers.Serializer[Any]:
    """Building a serializer costs far more than using it, and ours keep no state between uses."""
    return serializer()


def _problems(detail: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(detail, str):
        yield path or "body", detail
        return
    for key, inner in detail.items() if isinstance(detail, dict) else enumerate(detail):
        if (isinstance(inner, str) and isinstance(key, int)) or key == "non_field_errors":
            yield from _problems(inner, path)
        elif isinstance(key, int):
            yield from _problems(inner, f"{path}[{key}]")
        else:
            yield from _problems(inner, f"{path}.{key}" if path else key)


def validated(
    serializer: type[serializers.Serializer[Any]], data: Any, *, error: str | None = None
) -> dict[str, Any]:
    """The checked fields, or `Invalid` naming each field that is wrong."""
    if data is None:
        raise Invalid("body", "Must be a JSON object.", error=error)
    try:
        return dict(_shared(serializer).run_validation(data))
    except serializers.ValidationError as failure:
        (field, problem), *others = _problems(failure.detail, "")
        problem += "".join(f" {name}: {text}" for name, text in others[:9])
        raise Invalid(field, problem, error=error) from None


def present(serializer: type[serializers.Serializer[Any]], instance: Any) -> dict[str, Any]:
    return _shared(serializer).to_representation(instance)
