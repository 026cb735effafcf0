"""A person's profile is their Memory Store with no PAL, which any of their threads may share.

A door that shares it gives `load` the profile's state among its buckets, and gives `record` a turn
that is `for_profile`. No other turn is ever learned into the profile or shown from it.
"""

from memory.loading import has_unlearned
from memory.models import MemoryStore
from memory.search.buckets import BucketState
from reliant.lib import sql


def join(person: str) -> str:
    """For the statement that finds a door's scope. `person` is SQL, and NULL for no profile."""
    theirs = f"profile.end_user_id = {person} AND profile.pal_id IS NULL"
    return f"LEFT JOIN memory_memorystore profile ON {theirs}"


def columns(thread: str) -> str:
    """The three that `states` takes. `thread` is SQL for the id of the door's own, or NULL."""
    return f"profile.id, profile.revision, {has_unlearned('profile.id', thread)}"


def states(profile: str | None, revision: int, unlearned: bool) -> list[BucketState]:
    """Empty if there is no profile to read."""
    if profile is None:
        return []
    return [BucketState(MemoryStore, profile, revision, has_unlearned=unlearned, is_profile=True)]


_READ = f"""
SELECT {columns("CAST(%(thread)s AS text)")} FROM projects_enduser person {join("person.id")}
WHERE person.id = %(person)s AND person.erased_at IS NULL AND NOT person.opted_out
"""


def read(person: int, thread: str | None = None) -> list[BucketState]:
    """The same in a statement of its own."""
    rows = sql.fetch(_READ, {"person": person, "thread": thread})
    return states(*rows[0]) if rows else []
