"""Remembers what exports have brought, so that a repeat brings back nothing that was deleted.

A mark is a short hash. It outlives what it stands for, and is erased with its person.
"""

from collections.abc import Collection

from memory.models import ImportMark


def known(person: int, keys: Collection[int]) -> set[int]:
    marks = ImportMark.objects.filter(end_user=person, key__in=keys)
    return set(marks.values_list("key", flat=True))


def add(person: int, keys: Collection[int]) -> None:
    """Call with the person locked."""
    marks = [ImportMark(end_user_id=person, key=key) for key in keys]
    ImportMark.objects.bulk_create(marks, ignore_conflicts=True)
