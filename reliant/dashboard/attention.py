"""What needs attention, for Home. Each concern links to a list with the filters that it used."""

from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from typing import Any, NamedTuple
from urllib.parse import urlencode

from django.db.models import Count, Model, Q, QuerySet
from django.http import HttpRequest
from django.utils import timezone

from memory.models import ConversationThread
from pals.models import Conversation
from reliant.dashboard import access
from reliant.dashboard.base import counted, list_url, visible
from reliant.dashboard.executions import UNSUCCESSFUL
from reliant.dashboard.learning import stuck_learning
from reliant.dashboard.webhooks import failing
from reliant.privacy.models import Action, Receipt
from reliant.webhooks.models import Delivery, State
from schemas.metrics import reports
from schemas.models import CallKind, Execution

# Without one of these, some concerns are not shown.
PERMISSIONS = (
    "schemas.view_execution",
    "pals.view_conversation",
    "webhooks.view_delivery",
    "privacy.view_receipt",
)
LISTED_SCHEMAS = 5
# A schema or a kind of call needs attention when fewer than this succeed, today and yesterday.
HEALTHY_PERCENT = 95


class Concern(NamedTuple):
    label: str
    text: str
    project: str
    url: str


def _link(model: type[Model], **filters: Any) -> str:
    return f"{list_url(model)}?{urlencode(filters)}"


def _of_calls(request: HttpRequest, projects: list[int]) -> Iterator[Concern]:
    if not access.may(request, "schemas.view_execution"):
        return
    names = access.project_names(request)
    uses = reports.failing_schemas(projects, 2)
    unhealthy = [use for use in uses if use.totals.success_rate < HEALTHY_PERCENT]
    missing = {"status": UNSUCCESSFUL, "time": "yesterday"}
    for schema, totals in unhealthy[:LISTED_SCHEMAS]:
        missed, calls = totals.failed + totals.fallback, counted(totals.executions, "call")
        text = f"{schema}: {missed:,} of {calls} since yesterday failed or fell back."
        url = _link(Execution, project=schema.project_id, schema=schema.pk, **missing)
        yield Concern("failing", text, names[schema.project_id], url)
    others = Counter(schema.project_id for schema, _ in unhealthy[LISTED_SCHEMAS:])
    for project, count in others.items():
        text = f"Calls to {counted(count, 'more schema')} failed or fell back."
        yield Concern("failing", text, names[project], _link(Execution, project=project, **missing))
    for project, kinds in reports.kinds_by_project(projects, 2).items():
        for kind, totals in kinds:
            # Learning is tried again, and is a concern only while it is still owed.
            if kind != CallKind.LEARNING and totals.success_rate < HEALTHY_PERCENT:
                missed, calls = totals.failed + totals.fallback, counted(totals.executions, "call")
                text = f"{kind.label}: {missed:,} of {calls} since yesterday did not succeed."
                url = _link(Execution, project=project, kind=kind.value, **missing)
                yield Concern("failing", text, names[project], url)


def _of_owed_work(request: HttpRequest, projects: list[int]) -> Iterator[Concern]:
    names = access.project_names(request)

    def each_project(
        rows: QuerySet[Any], label: str, text: str, **filters: str
    ) -> Iterator[Concern]:
        meta = rows.model._meta
        counts = rows.filter(project__in=projects).values_list("project").annotate(Count("pk"))
        for project, count in counts.order_by("project"):
            what = counted(count, meta.verbose_name, meta.verbose_name_plural)
            url = _link(rows.model, project=project, **filters)
            yield Concern(label, text.format(what), names[project], url)

    stuck = Q(pk__in=stuck_learning().values("thread"))
    for model in (Conversation, ConversationThread):
        yield from each_project(
            visible(request, model, picked=True).filter(stuck),
            "stuck",
            "Learning has failed or is overdue for {}.",
            learning="stuck",
        )
    deliveries = visible(request, Delivery)
    yield from each_project(
        deliveries.filter(failing()),
        "failing",
        "Sending is failing or overdue for {}.",
        state="failing",
    )
    lately = deliveries.filter(created_at__gte=timezone.now() - timedelta(days=2))
    yield from each_project(
        lately.filter(state=State.FAILED),
        "failed",
        "Gave up on {} of the last two days.",
        state="failed",
        time="2",
    )
    begun = visible(request, Receipt).filter(created_at__lt=timezone.now() - timedelta(minutes=5))
    yield from each_project(
        begun.filter(action=Action.ERASE, completed_at=None),
        "privacy",
        "Erasure is still unfinished on {}. Is a worker running?",
        action="erase",
        state="unfinished",
    )


def concerns(request: HttpRequest, projects: list[int]) -> list[Concern]:
    return [*_of_calls(request, projects), *_of_owed_work(request, projects)]
