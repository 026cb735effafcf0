"""Home: the figures, what needs attention and, before any call, how to make one."""

import json
import shlex
from collections.abc import Iterator
from datetime import timedelta
from typing import Any, NamedTuple

from django.db.models import Count, Sum
from django.http import HttpRequest
from django.template.response import TemplateResponse
from django.utils import timezone

from memory.models import ConversationThread
from pals.models import Conversation, MemoryStore, Pal
from reliant.dashboard import access, charts
from reliant.dashboard.base import counted, list_url, site, visible
from reliant.dashboard.charts import Series
from reliant.dashboard.conversations import stuck_learning
from reliant.dashboard.playground import default_model
from reliant.dashboard.templatetags.dashboard import compact, duration
from reliant.privacy.models import Action, Receipt
from reliant.webhooks.models import Delivery, State
from schemas.metrics import reports
from schemas.models import Execution, Schema

PERIODS = ("7", "30", "90")
LISTED = 5
# A schema needs attention when fewer of its calls than this succeed, today and yesterday.
HEALTHY_PERCENT = 95


class Concern(NamedTuple):
    label: str
    text: str
    url: str


def _charts(days: list[reports.Day]) -> list[charts.Chart]:
    def series(name: str, colour: str, measure: str) -> Series:
        return Series(name, colour, [getattr(day.totals, measure) for day in days])

    dates = [day.date for day in days]
    outcomes = [
        series("Success", "good", "success"),
        series("Fallback", "warn", "fallback"),
        series("Failed", "bad", "failed"),
    ]
    latency = [series("Mean", "main", "avg_latency_ms")]
    tokens = [series("Input", "main", "input_tokens"), series("Output", "second", "output_tokens")]
    return [
        charts.stacked_columns("Calls by outcome", dates, outcomes, compact),
        charts.stacked_columns("Latency", dates, latency, duration),
        charts.stacked_columns("Tokens", dates, tokens, compact),
    ]


def _largest(rows: Any, kind: type[Schema | Pal], size: Any) -> list[tuple[str, int, float]]:
    field = kind._meta.model_name
    sizes = dict(rows.values_list(field).annotate(size=size).order_by("-size")[:LISTED])
    names = kind.objects.in_bulk(list(sizes))
    return charts.bars([(str(names[pk]), count) for pk, count in sizes.items()])


def _memory_size(request: HttpRequest, projects: list[int]) -> dict[str, Any]:
    sizes = {}
    if access.may(request, access.READ_THREADS):
        threads = ConversationThread.objects.filter(project__in=projects)
        sizes["Turns, by schema"] = _largest(threads, Schema, Sum("turn_count"))
    if access.may(request, "pals.view_memorystore"):
        stores = MemoryStore.objects.filter(pal__in=Pal.objects.filter(project__in=projects))
        sizes["Stores, by PAL"] = _largest(stores, Pal, Count("*"))
    return {name: bars for name, bars in sizes.items() if bars}


def _concerns(request: HttpRequest, projects: list[int]) -> Iterator[Concern]:
    now = timezone.now()
    if access.may(request, "schemas.view_execution"):
        uses = reports.failing_schemas(projects, 2)
        failing = [use for use in uses if use.totals.success_rate < HEALTHY_PERCENT]
        for schema, totals in failing[:LISTED]:
            missed, calls = totals.failed + totals.fallback, counted(totals.executions, "call")
            status = "FAILED" if totals.failed >= totals.fallback else "FALLBACK"
            yield Concern(
                "failing",
                f"{schema}: {missed:,} of {calls} since yesterday failed or fell back.",
                f"{list_url(Execution)}?schema={schema.pk}&status={status}",
            )
    if access.may(request, "pals.view_conversation"):
        stuck = stuck_learning().filter(conversation__project__in=projects)
        if count := stuck.values("conversation").distinct().count():
            text = f"Learning has failed or is overdue for {counted(count, 'conversation')}."
            yield Concern("stuck", text, f"{list_url(Conversation)}?learning=stuck")
    lately = visible(request, Delivery).filter(created_at__gte=now - timedelta(days=2))
    if count := lately.filter(project__in=projects, state=State.FAILED).count():
        text = f"Gave up on {counted(count, 'delivery', 'deliveries')} of the last two days."
        yield Concern("webhooks", text, f"{list_url(Delivery)}?state=failed")
    begun = visible(request, Receipt).filter(created_at__lt=now - timedelta(minutes=5))
    if count := begun.filter(project__in=projects, action=Action.ERASE, completed_at=None).count():
        text = f"{counted(count, 'erasure')} not finished yet. Is a worker running?"
        yield Concern("privacy", text, f"{list_url(Receipt)}?action=erase&state=unfinished")


def _first_call(request: HttpRequest, projects: list[int]) -> dict[str, Any]:
    schema = visible(request, Schema).filter(project__in=projects, is_active=True).first()
    model, unconfigured = default_model()
    body = {
        "schema_id": schema.slug if schema else "your-schema",
        **(model or {"provider": "anthropic", "model": "claude-sonnet-4-6"}),
        "prompt": "My name is João Silva",
        "end_user_id": "cliente-123",
        "options": {"memory": True},
    }
    curl = [
        f"curl {request.build_absolute_uri('/execute')}",
        "-H 'X-Reliant-Key: rel_...' -H 'Content-Type: application/json'",
        f"-d {shlex.quote(json.dumps(body, ensure_ascii=False))}",
    ]
    return {"schema": schema, "unconfigured": unconfigured, "curl": " \\\n  ".join(curl)}


def home(request: HttpRequest) -> TemplateResponse:
    names = access.project_names(request)
    chosen = [pk for pk in names if str(pk) == request.GET.get("project")]
    projects = chosen or list(names)
    period = request.GET["days"] if request.GET.get("days") in PERIODS else "30"
    context: dict[str, Any] = {
        "projects": names,
        "chosen": chosen,
        "periods": PERIODS,
        "period": period,
        "concerns": list(_concerns(request, projects)),
        "memory": _memory_size(request, projects),
    }
    if not Execution.objects.filter(project__in=projects).exists():
        context["first_call"] = _first_call(request, projects)
    elif access.may(request, "schemas.view_execution"):
        days = reports.daily(projects, int(period))
        context |= {"totals": reports.total(day.totals for day in days), "charts": _charts(days)}
    return site.render(request, "home", title="Home", **context)
