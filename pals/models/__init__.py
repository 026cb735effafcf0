"""PALs, their conversations, and the two kinds of memory that those read and add to.

Stores and legacy tags have separate tables of the same shape, so one pipeline serves both:

    Bucket        MemoryStore   MemoryTag    `.facts`, `.revision`
    Fact          StoreFact     TagMemory    `.bucket`, `.sources`, `.replaced_by`, `.replaces`
    Source        StoreSource   TagSource    `.fact`, `.conversation`, `.message`, `.quote`

What is a person's, each found by index and each protecting their row:

    person.conversations   through Party: those that name them, or a tag that they own
    person.stores          with pins, facts and sources
    person.owned_tags      with memories and sources
    person.tag_memories    what they said in any tag

What a conversation put in memory is `.storesource_set` and `.tagsource_set` (facts that it made
or repeated), and `.retired_storefacts` and `.retired_tagmemorys`.

A writer takes its locks in the order that `pals.locks` gives, and raises the `revision` of any
bucket whose pins or facts it changes.
"""

from pals.models.buckets import Bucket, Fact, Origin, Source
from pals.models.conversations import Conversation, Learning, LearningState, Message, Party, Role
from pals.models.pal import Pal
from pals.models.stores import (
    MAX_PIN_CHARS,
    MAX_PINS,
    MemoryStore,
    PinnedMemory,
    StoreFact,
    StoreSource,
)
from pals.models.tags import MemoryTag, MigratedMemory, TagMemory, TagSource

__all__ = [
    "MAX_PINS",
    "MAX_PIN_CHARS",
    "Bucket",
    "Conversation",
    "Fact",
    "Learning",
    "LearningState",
    "MemoryStore",
    "MemoryTag",
    "Message",
    "MigratedMemory",
    "Origin",
    "Pal",
    "Party",
    "PinnedMemory",
    "Role",
    "Source",
    "StoreFact",
    "StoreSource",
    "TagMemory",
    "TagSource",
]
