"""A base for the serializers that write rows by the thousand."""

from collections.abc import Callable
from functools import cached_property
from operator import attrgetter, itemgetter
from typing import Any

from rest_framework import serializers

Step = tuple[str, Callable[[Any], Any], Callable[[Any], Any]]

_BUILT_IN: dict[type, Callable[[Any], Any]] = {
    serializers.CharField: str,
    serializers.IntegerField: int,
}


def _from_dict(first: str, *rest: str) -> Callable[[Any], Any]:
    if not rest:
        return itemgetter(first)
    further = attrgetter(".".join(rest))
    return lambda row: further(row[first])


# DRF works out how to reach each value anew for every row, which is most of its time. Here that is
# done once, so a source must be present: an attribute or a dict's key, followed by attributes.
class QuickSerializer(serializers.Serializer[Any]):
    def _steps(self, reader: Callable[..., Callable[[Any], Any]]) -> list[Step]:
        return [
            (name, reader(*field.source_attrs), _BUILT_IN.get(type(field), field.to_representation))
            for name, field in self.fields.items()
        ]

    @cached_property
    def _for_dicts(self) -> list[Step]:
        return self._steps(_from_dict)

    @cached_property
    def _for_objects(self) -> list[Step]:
        return self._steps(lambda *path: attrgetter(".".join(path)))

    def to_representation(self, instance: Any) -> dict[str, Any]:
        steps = self._for_dicts if isinstance(instance, dict) else self._for_objects
        return {
            name: None if (value := read(instance)) is None else write(value)
            for name, read, write in steps
        }
