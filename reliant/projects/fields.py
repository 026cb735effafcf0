"""What callers send is read through these: they coerce nothing, and refuse unknown names."""

import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from functools import cache, cached_property
from itertools import islice
from typing import Any

from rest_framework import serializers

from reliant.lib.text import storable
from reliant.projects import names
from reliant.projects.errors import Invalid

MAX_IDENTIFIER_CHARS = 4096
# For a list that states no limit of its own.
MAX_ITEMS = 10_000
# A refusal names this many faults at most, and checking stops there.
MAX_PROBLEMS = 10
MAX_PROBLEM_CHARS = 1000
# In one object, also where unknown names are let through.
MAX_UNKNOWN_NAMES = 50

# What a `Shape` made of a body or a query.
Fields = dict[str, Any]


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


class Masked(serializers.DictField):
    """In a reply, and only if a secret was masked."""

    def __init__(self) -> None:
        help_text = "How many secrets of each kind, such as `card`, were masked before storing."
        super().__init__(child=serializers.IntegerField(), required=False, help_text=help_text)

    @staticmethod
    def of(counts: Mapping[str, int] | None) -> dict[str, Any]:
        return {"masked": counts} if counts else {}


class Timestamp(serializers.DateTimeField):
    def to_representation(self, value: datetime) -> str:
        return value.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class List(serializers.ListField):
    """DRF's own list checks every item, however many are wrong, before it counts them."""

    def __init__(self, *, max_length: int = MAX_ITEMS, **kwargs: Any) -> None:
        super().__init__(max_length=max_length, **kwargs)

    def run_child_validation(self, data: Any) -> list[Any]:
        if self.max_length is not None and len(data) > self.max_length:
            self.fail("max_length", max_length=self.max_length)
        items, faults = [], dict[Any, Any]()
        for index, item in enumerate(data):
            try:
                items.append(self.child.run_validation(item))
            except serializers.ValidationError as fault:
                faults[index] = fault.detail
                if len(faults) == MAX_PROBLEMS:
                    break
        if faults:
            raise serializers.ValidationError(faults)
        return items


def _is_empty(value: Any) -> bool:
    members = value.values() if isinstance(value, dict) else [value]
    return all(each is None or each is False or each in ("", [], {}) for each in members)


class Shape(serializers.Serializer[Any]):
    """A body, a query, an imported record or an object in one. An unknown name is refused."""

    # From `reliant.projects.ignored`.
    ignored: tuple[str, ...] = ()
    # Features that we lack, with what to do instead. Accepted only when empty.
    unsupported: Mapping[str, str] = {}
    # For unknown names where the nearest known one would mislead.
    advice: Mapping[str, str] = {}

    @cached_property
    def accepted(self) -> frozenset[str]:
        return frozenset((*self.fields, *self.ignored))

    @cached_property
    def known(self) -> list[str]:
        """Its own names, and then those of the objects in it."""
        nested = [
            f"{name}.{inner}"
            for name, field in self.fields.items()
            if isinstance(field, Shape)
            for inner in field.known
        ]
        return [*self.fields, *nested]

    def problem_with(self, name: str) -> str | None:
        """Why an unknown name is refused. None lets it through."""
        if name in self.advice:
            return self.advice[name]
        if not self.known:
            return "Unknown name. Nothing is taken here."
        if meant := names.respelled(name, self.known):
            return f"Name this field {meant}."
        meant, own = names.nearest(name, self.known), ", ".join(self.fields)
        return f"Unknown name. The nearest is {meant}. Known here: {own}."

    def _wrong_names(self, data: dict[str, Any]) -> Iterator[tuple[str, list[str]]]:
        unknown = (name for name in data if name not in self.accepted)
        for count, name in enumerate(unknown):
            if count == MAX_UNKNOWN_NAMES:
                yield "non_field_errors", [f"Has more than {MAX_UNKNOWN_NAMES} unknown names."]
                return
            if name in self.unsupported:
                problem = None if _is_empty(data[name]) else self.unsupported[name]
            else:
                problem = self.problem_with(name)
            if problem:
                yield storable(name[: names.MAX_NAME_CHARS]) or '""', [problem]

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, dict) and not data.keys() <= self.accepted:
            wrong = dict(islice(self._wrong_names(data), MAX_PROBLEMS))
            if wrong:
                raise serializers.ValidationError(wrong)
        return super().to_internal_value(data)


@cache
def _shared(serializer: type[serializers.Serializer[Any]]) -> serializers.Serializer[Any]:
    """Building a serializer costs far more than using it, and ours keep no state between uses."""
    return serializer()


def _problems(detail: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(detail, str):
        yield path or "body", detail[:MAX_PROBLEM_CHARS]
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
) -> Fields:
    """The checked fields, or `Invalid` naming each field that is wrong."""
    if data is None:
        raise Invalid("body", "Must be a JSON object.", error=error)
    try:
        return dict(_shared(serializer).run_validation(data))
    except serializers.ValidationError as failure:
        (field, problem), *others = islice(_problems(failure.detail, ""), MAX_PROBLEMS)
        problem += "".join(f" {name}: {text}" for name, text in others)
        raise Invalid(field, problem, error=error) from None


def present(serializer: type[serializers.Serializer[Any]], instance: Any) -> dict[str, Any]:
    return _shared(serializer).to_representation(instance)
