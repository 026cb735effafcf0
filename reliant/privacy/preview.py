"""The dry run of an erasure. It changes nothing and loads no content."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from django.db.models import Count, QuerySet, Sum

from memory.models import PinnedMemory, StoreFact, Turn
from memory.threads import MESSAGE_COUNT
from pals.models import Pal
from reliant.privacy.holdings import HOLDINGS, all_counts, rows_of
from reliant.privacy.subjects import Subject, find_subject
from reliant.privacy.unattributed import NamedLeftover, find_leftovers, named
from schemas.models import Schema


@dataclass(frozen=True)
class Preview:
    # Every key of `holdings.LABELS`.
    counts: dict[str, int]
    # schema_id, schema_slug, is_active, threads, turns, executions
    schemas: list[dict[str, Any]]
    # pal_id, pal_name, conversations, messages, stores, pins, facts
    pals: list[dict[str, Any]]
    # pins, facts. None if they have no profile, which is counted among the stores.
    profile: dict[str, int] | None
    unattributed: list[NamedLeftover]


def _tally(**columns: QuerySet[Any, Any]) -> dict[int, dict[str, int]]:
    """A row of counts for each id, from queries that each give (id, count) pairs."""
    table: dict[int, dict[str, int]] = defaultdict(lambda: dict.fromkeys(columns, 0))
    for column, pairs in columns.items():
        for pk, count in pairs:
            table[pk][column] = count
    return table


def _per(group: str, rows: QuerySet[Any]) -> QuerySet[Any, Any]:
    pairs: QuerySet[Any, Any] = rows.order_by().values_list(group).annotate(Count("pk"))
    return pairs


def _by_schema(subject: Subject) -> list[dict[str, Any]]:
    [threads], [executions] = rows_of("threads", subject), rows_of("executions", subject)
    table = _tally(
        threads=_per("schema", threads),
        turns=threads.values_list("schema").annotate(Sum("turn_count")),
        executions=_per("version__schema", executions),
    )
    schemas = Schema.objects.filter(pk__in=table).order_by("slug", "pk")
    return [
        {"schema_id": public_id, "schema_slug": slug, "is_active": is_active, **table[pk]}
        for pk, public_id, slug, is_active in schemas.values_list(
            "pk", "latest__public_id", "slug", "is_active"
        )
    ]


def _by_pal(subject: Subject) -> list[dict[str, Any]]:
    [conversations], [stores] = rows_of("conversations", subject), rows_of("stores", subject)
    turns = Turn.objects.filter(thread__in=conversations.values("pk"))
    table = _tally(
        conversations=_per("pal", conversations),
        messages=turns.values_list("thread__conversation__pal").annotate(n=MESSAGE_COUNT),
        stores=_per("pal", stores),
        pins=_per("store__pal", PinnedMemory.objects.filter(store__in=stores)),
        facts=_per("bucket__pal", StoreFact.objects.filter(bucket__in=stores)),
    )
    pals = Pal.objects.filter(pk__in=table).order_by("name", "pk")
    return [
        {"pal_id": public_id, "pal_name": name, **table[pk]}
        for pk, public_id, name in pals.values_list("pk", "public_id", "name")
    ]


def _in_profile(subject: Subject) -> dict[str, int] | None:
    [stores] = rows_of("stores", subject)
    profile = stores.filter(pal=None).first()
    return profile and {"pins": profile.pins.count(), "facts": profile.facts.count()}


def count_holdings(subject: Subject) -> Counter[str]:
    return sum((holding.count(subject) for holding in HOLDINGS), Counter())


def preview_erasure(project_id: int, identifier: str) -> Preview:
    """What erasing a person would delete, and what it would leave. Raises NotFound."""
    subject = find_subject(project_id, identifier)
    return Preview(
        counts=all_counts(count_holdings(subject)),
        schemas=_by_schema(subject),
        pals=_by_pal(subject),
        profile=_in_profile(subject),
        unattributed=named(project_id, find_leftovers(subject, identifier)),
    )
