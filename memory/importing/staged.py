"""What an import holds between checking its records and writing them."""

from datetime import datetime
from typing import Any, NamedTuple

from memory.models import Origin


class ThreadName(NamedTuple):
    identifier: str
    kind: str
    # The row id of its schema or PAL, or 0.
    owner: int = 0
    # Its external id, or a conversation's own.
    name: str = ""


class BucketName(NamedTuple):
    """With neither a PAL's row id nor a tag's name, it is the person's profile."""

    identifier: str
    pal: int = 0
    tag: str = ""


class StagedThread(NamedTuple):
    id: int
    # 0 if they were erased before they could be resolved.
    person: int
    has_undated: bool
    # Its turns are from an export.
    marked: bool
    # What `Staging.describe` was given.
    details: Any
    name: ThreadName


class StagedBucket(NamedTuple):
    person: int
    name: BucketName


class StagedFact(NamedTuple):
    text: str
    # The same whenever it is imported, even if its source has reworded it.
    public_id: str
    said_at: datetime | None = None
    created_at: datetime | None = None
    retired_at: datetime | None = None
    first_said_at: datetime | None = None
    topic: str = "other"
    origin: str = Origin.ADDED
    is_pin: bool = False
    # Where it was said, in which words, and when.
    sources: tuple[tuple[ThreadName, str, datetime], ...] = ()
    # Its mark, which `Staging.add_fact` sets.
    key: int = 0

    @property
    def marks(self) -> set[int]:
        """Its end has one too, since an export may bring that later."""
        return {self.key, self.key + 1} if self.retired_at else {self.key}


class StagedTurn(NamedTuple):
    # Made from its text and date, and from those of every turn before it.
    history: int
    # What it is stored under: `history` or, if it is dated, a key made from this turn alone.
    key: int
    dated: bool
    # From `past_turns.as_row`.
    row: str
