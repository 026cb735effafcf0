"""Tells undated turns that are sent again from those that were said again.

Only a whole history is evidence: they are sent again if one import is the start of the other.
"""

import json
from collections.abc import Iterable
from typing import NamedTuple

from django.db.models import QuerySet

from memory.importing.staged import StagedTurn
from memory.models import Turn
from reliant.lib import sql

_ANY_IMPORTED = """
SELECT 1 FROM memory_turn WHERE thread_id = %(thread)s AND import_key IS NOT NULL LIMIT 1
"""
_KEYS = (
    "unnest(translate(%(keys)s, '[]', '{}')::bigint[]) AS value"
    if sql.POSTGRESQL
    else "json_each(%(keys)s)"
)
# A probe for each key. Given them as a list, PostgreSQL may walk a new thread for every page.
_KNOWN = f"""
SELECT value, (SELECT id FROM memory_turn WHERE thread_id = %(thread)s AND import_key = value)
FROM {_KEYS}
"""


class Opening(NamedTuple):
    """The first turns of an import, which an earlier import began with too."""

    length: int = 0
    # If the two then differ, this sets the keys of these turns apart from the earlier ones.
    fork: int | None = None

    def key_of(self, turn: StagedTurn, position: int) -> int | None:
        """What to store a turn under, unless that is taken. None for one that is sent again."""
        if turn.dated or position >= self.length:
            return turn.key
        return None if self.fork is None else turn.key + self.fork


def find_opening(thread: str, pages: Iterable[list[StagedTurn]]) -> Opening:
    if not sql.fetch(_ANY_IMPORTED, {"thread": thread}):
        return Opening()
    position = length = last = 0
    first_dated = following = None
    for page in pages:
        keys = [turn.key for turn in page]
        known: dict[int, int | None] = dict(
            sql.fetch(_KNOWN, {"thread": thread, "keys": json.dumps(keys)})
        )
        for turn in page:
            if turn.dated and first_dated is None:
                first_dated = position
            # An undated turn's key is made from all the turns before it, so finding it proves
            # that those were imported too, even if deleted since. A dated turn's proves no more
            # than itself.
            stored = known[turn.key]
            if stored and (not turn.dated or position == length):
                length, last, following = position + 1, stored, None
            elif position == length:
                following = turn.history
            position += 1
    has_date = first_dated is not None and first_dated < length
    if length and following is not None and not has_date and _went_on(thread, last, length):
        return Opening(length, fork=following)
    return Opening(length)


def _imported_with(thread: str, turn: int) -> QuerySet[Turn]:
    """The undated turns of one import all have its time."""
    its_time = Turn.objects.filter(pk=turn).values("created_at")[:1]
    return Turn.objects.filter(thread=thread, created_at=its_time)


def _went_on(thread: str, last: int, length: int) -> bool:
    """Whether the earlier import had more turns. For one shared turn, any later import counts."""
    turns = _imported_with(thread, last) if length > 1 else Turn.objects.filter(thread=thread)
    return turns.filter(import_key__isnull=False, pk__gt=last).exists()
