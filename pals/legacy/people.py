"""Locking everyone whom a long job concerns, before its first tag.

A job that took its people batch by batch would deadlock with a conversation that needs something
from two of its batches.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from pals.legacy.table_statistics import with_fresh_statistics
from reliant.lib.ids import digest
from reliant.lib.rows import SortedRows, batches
from reliant.projects.models import EndUser
from reliant.projects.people import ensure_and_lock_people, lock_people


class People(NamedTuple):
    # Those without a row are given one.
    identifiers: Collection[str] = ()
    ids: Collection[int] = ()


def lock_everyone(project_id: int, groups: Iterable[People]) -> None:
    """Any number of people, who come a batch at a time and in any order."""
    with SortedRows(1) as known, SortedRows(2) as new:
        for identifiers, ids in groups:
            named = {digest(identifier): identifier for identifier in identifiers}
            found = EndUser.objects.filter(project_id=project_id, digest__in=list(named))
            existing = dict(found.values_list("digest", "pk"))
            known.add((pk,) for pk in [*ids, *existing.values()])
            new.add(row for row in named.items() if row[0] not in existing)
        for batch in batches(known):
            lock_people(pk for (pk,) in batch)
        for batch in with_fresh_statistics(batches(new)):
            ensure_and_lock_people(project_id, [identifier for _, identifier in batch])
