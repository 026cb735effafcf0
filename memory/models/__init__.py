"""Memory is two things: turns in a thread, and facts in a bucket, which is a store or a tag.

Stores and legacy tags have separate tables of the same shape, so one logic serves both:

    Bucket        MemoryStore   MemoryTag    `.facts`, `.learnings`, `.revision`
    Fact          StoreFact     TagMemory    `.bucket`, `.sources`, `.replaced_by`, `.replaces`
    Source        StoreSource   TagSource    `.fact`, `.thread`, `.turn`, `.quote`
    Vector        StoreVector   TagVector    `.of`

A writer takes its locks in the order that `memory.locks` gives, and raises the `revision` of any
bucket whose pins, facts or summaries it changes.
"""

from memory.models.buckets import Bucket, Fact, Origin, Source
from memory.models.imports import ImportMark
from memory.models.learning import UNFINISHED, Learning, LearningState
from memory.models.recent import RecentTurn
from memory.models.stores import (
    MAX_PIN_CHARS,
    MAX_PINS,
    MemoryStore,
    PinnedMemory,
    StoreFact,
    StoreSource,
)
from memory.models.tags import MemoryTag, TagMemory, TagSource
from memory.models.threads import (
    ROLES,
    ConversationThread,
    Message,
    Party,
    ThreadKind,
    Turn,
    Withheld,
)
from memory.models.vectors import StoreVector, TagVector, TurnVector

__all__ = [
    "MAX_PINS",
    "MAX_PIN_CHARS",
    "ROLES",
    "UNFINISHED",
    "Bucket",
    "ConversationThread",
    "Fact",
    "ImportMark",
    "Learning",
    "LearningState",
    "MemoryStore",
    "MemoryTag",
    "Message",
    "Origin",
    "Party",
    "PinnedMemory",
    "RecentTurn",
    "Source",
    "StoreFact",
    "StoreSource",
    "StoreVector",
    "TagMemory",
    "TagSource",
    "TagVector",
    "ThreadKind",
    "Turn",
    "TurnVector",
    "Withheld",
]
