"""Home: the figures, what needs attention and, before any call, how to make one."""

import json
import shlex
from typing import Any

from django.db.models import Count, Sum
from django.http import HttpRequest
from django.template.response import TemplateResponse

from memory.models import ConversationThread, MemoryStore, ThreadKind
from pals.models import Conversation, Pal
from reliant.dashboard import access, attention, charts
from reliant.dashboard.base import visible
from reliant.dashboard.charts import Series
from reliant.dashboard.playground import default_model
from reliant.dashboard.site import site
from reliant.dashboard.templatetags.dashboard import compact, duration
from reliant.llm import embedding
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


def _curl(request: HttpRequest, path: str, header: str, body: dict[str, Any]) -> str:
    lines = [
        f"curl {request.build_absolute_uri(path)}",
        f"-H '{header}: rel_...' -H 'Content-Type: application/json'",
        f"-d {shlex.quote(json.dumps(body, ensure_ascii=False))}",
    ]
    return " \\\n  ".join(lines)


def _first_call(request: HttpRequest, projects: list[int]) -> dict[str, Any]:
    """To a schema or, where there are only PALs, to one of those."""
    ours = {"project__in": projects, "is_active": True}
    schema = visible(request, Schema).filter(**ours).first()
    pal = None if schema else visible(request, Pal).filter(**ours).first()
    model, unconfigured = default_model()
    if pal:
        opening = {"pal_id": pal.public_id, "participant_tags": ["cliente-123"]}
        curl = _curl(request, "/v2/conversations", "x-api-key", opening)
    else:
        body = {
            "schema_id": schema.slug if schema else "your-schema",
            **(model or {"provider": "anthropic", "model": "claude-sonnet-4-6"}),
            "prompt": "My name is João Silva",
            "end_user_id": "cliente-123",
            "options": {"memory": True},
        }
        curl = _curl(request, "/execute", "X-Reliant-Key", body)
    # A PAL that names its own model needs no default one.
    unconfigured = "" if pal and pal.model else unconfigured
    return {"schema": schema, "pal": pal, "unconfigured": unconfigured, "curl": curl}


def _is_unused(projects: list[int]) -> bool:
    # Conversations are asked about too, since 0.1.0 logged no replies.
    replied = Conversation.objects.filter(project__in=projects, thread__turn_count__gt=0)
    return not Execution.objects.filter(project__in=projects).exists() and not replied.exists()


def _figures(request: HttpRequest, projects: list[int], days: int) -> dict[str, Any]:
    """Outcomes and latency are those of the kind chosen, or else of the first that was used."""
    summaries = reports.summaries(projects, days)
    kinds = list(summaries)
    kind = next((each for each in kinds if each == request.GET.get("kind")), kinds[0])
    totals, daily, by_kind = summaries[kind]
    return {"kind": kind, "totals": totals, "by_kind": by_kind, "charts": _charts(daily)}


def home(request: HttpRequest) -> TemplateResponse:
    names = access.project_names(request)
    chosen = access.chosen_projects(request)
    projects = chosen or list(names)
    period = request.GET["days"] if request.GET.get("days") in PERIODS else "30"
    context: dict[str, Any] = {
        "projects": names,
        "chosen": chosen,
        "periods": PERIODS,
        "period": period,
        "why_by_words": embedding.problem(),
        "concerns": attention.concerns(request, projects),
        "sees_all": access.may(request, *attention.PERMISSIONS),
        "memory": _memory_size(request, projects),
    }
    if _is_unused(projects):
        context["first_call"] = _first_call(request, projects)
    elif access.may(request, "schemas.view_execution"):
        context |= _figures(request, projects, int(period))
    return site.render(request, "home", title="Home", **context)
