"""Keeps PostgreSQL's planner informed during a long job.

Autovacuum cannot see a transaction's own rows, and takes a while to notice committed ones. With
no statistics the planner reads whole tables for each batch, and the job's time grows as the square.
"""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from django.db import connection

from memory import models
from pals.models import Conversation, MigratedMemory
from reliant.lib import sql
from reliant.projects.models import EndUser

GROWTH = 4

_Batch = TypeVar("_Batch")
_MODELS = (
    *(EndUser, models.ConversationThread, models.Party, Conversation, Conversation.tags.through),
    *(models.MemoryTag, models.TagMemory, models.TagSource, MigratedMemory),
    *(models.MemoryStore, models.StoreFact, models.PinnedMemory),
)


def with_fresh_statistics(batches: Iterable[_Batch]) -> Iterator[_Batch]:
    """Analyzes the tables before the 4th batch, the 16th, the 64th… That blocks no writer."""
    due = GROWTH
    for number, batch in enumerate(batches, 1):
        if sql.POSTGRESQL and number == due:
            due *= GROWTH
            tables = ", ".join(model._meta.db_table for model in _MODELS)
            with connection.cursor() as cursor:
                cursor.execute(f"ANALYZE (SKIP_LOCKED) {tables}")
                if connection.in_atomic_block:
                    # A batch's rows lie together, so probing beats a scan sooner than it reckons.
                    cursor.execute("SET LOCAL random_page_cost = 1")
        yield batch
