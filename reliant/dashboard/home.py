"""Home: the figures, what needs attention and, before any call, how to make one."""

import json
import shlex
from typing import Any

from django.db.models import Count, Sum
from django.http import HttpRequest
from django.template.response import TemplateResponse

from memory.models import ConversationThread, MemoryStore, ThreadKind
from pals.models import Pal
from reliant.dashboard import access, attention, charts
from reliant.dashboard.base import visible
from reliant.dashboard.charts import Series
from reliant.dashboard.playground import default_model
from reliant.dashboard.site import site
from reliant.dashboard.templatetags.dashboard import compact, duration
from schemas.metrics import reports
from schemas.models import Execution, Schema

PERIODS = ("7", "30", "90")
LISTED = 5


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
        threads = ConversationThread.objects.filter(project__in=projects, kind=ThreadKind.EXECUTE)
        sizes["Turns, by schema"] = _largest(threads, Schema, Sum("turn_count"))
    if access.may(request, "memory.view_memorystore"):
        stores = MemoryStore.objects.filter(pal__in=Pal.objects.filter(project__in=projects))
        sizes["Stores, by PAL"] = _largest(stores, Pal, Count("*"))
    return {name: bars for name, bars in sizes.items() if bars}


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
        "concerns": attention.concerns(request, projects),
        "sees_all": access.may(request, *attention.PERMISSIONS),
        "memory": _memory_size(request, projects),
    }
    if not Execution.objects.filter(project__in=projects).exists():
        context["first_call"] = _first_call(request, projects)
    elif access.may(request, "schemas.view_execution"):
        days = reports.daily(projects, int(period))
        context |= {"totals": reports.total(day.totals for day in days), "charts": _charts(days)}
    return site.render(request, "home", title="Home", **context)
