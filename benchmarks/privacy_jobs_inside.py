"""Exports, erases, replays and clears the projects of `dashboard_seed`, in `manage.py shell`."""

import io
import math
from datetime import timedelta
from functools import partial
from typing import Any

from django.conf import settings
from django.core.management import call_command
from django.utils import timezone

from benchmarks.dashboard_inside import Visit, send, signed_in
from benchmarks.dashboard_seed import seed
from benchmarks.harness.processes import BenchmarkError
from benchmarks.harness.provider import Provider
from benchmarks.harness.stopwatch import Stopwatch
from memory.models import Message, Turn
from reliant.dashboard.base import list_url
from reliant.privacy.erasure import finish_erasure
from reliant.privacy.models import Receipt
from reliant.privacy.retention import apply_retention
from reliant.projects.models import EndUser, Project
from schemas.models import Execution

ERASED_AT_ONCE = 50


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise BenchmarkError(problem)


def _command(watch: Stopwatch, label: str, *arguments: Any) -> None:
    quiet = {"stdout": io.StringIO(), "stderr": io.StringIO()}
    watch.timed(label, lambda: call_command(*arguments, **quiet))


def _people(watch: Stopwatch) -> None:
    for who, project, identifier in (
        ("a caller", "calls", "user-0"),
        ("a pupil", "benchmark", "user-0"),
        ("one long conversation", "benchmark", "ben"),
        ("large memories", "benchmark", "anna"),
    ):
        person, file = (identifier, "--project", project), settings.DATA_DIR / "export.json"
        _command(watch, f"`export_user`, {who}", "export_user", *person, "-o", file)
        _command(watch, f"`erase_user --dry-run`, {who}", "erase_user", *person, "--dry-run")
        _command(watch, f"`erase_user`, {who}", "erase_user", *person, "--no-input")


def _ticked_people(watch: Stopwatch) -> None:
    client, _ = signed_in()

    def erase(visit: Visit) -> None:
        send(client, visit)
        # What the request left to the background, which does not run here.
        for receipt in Receipt.objects.filter(completed_at=None):
            finish_erasure(receipt, patience=math.inf)

    for project in Project.objects.order_by("pk"):
        people = EndUser.objects.filter(project=project).order_by("pk")
        ids = list(people.values_list("pk", flat=True)[:ERASED_AT_ONCE])
        posted = {"action": "delete_selected", "_selected_action": ids, "post": "yes"}
        visit = Visit(f"Erasing {len(ids)} people of `{project}`", list_url(EndUser), posted)
        watch.timed(visit.label, partial(erase, visit))
        _require(not people.filter(pk__in=ids).exists(), "Some were not erased.")


def _receipts(watch: Stopwatch) -> None:
    file, count = settings.DATA_DIR / "receipts.jsonl", Receipt.objects.count()
    _command(watch, "`export_receipts`", "export_receipts", "-o", file)
    _command(watch, "`replay_receipts`, none missing", "replay_receipts", file)
    Receipt.objects.all().delete()
    _command(watch, "`replay_receipts`, all missing", "replay_receipts", file)
    _require(Receipt.objects.count() == count, "Some receipts were not restored.")


def _retention(watch: Stopwatch) -> None:
    old = {"created_at__lt": timezone.now() - timedelta(days=27)}
    for label, project, setting, due in (
        (
            "a tenth of the executions",
            "calls",
            "execution",
            Execution.objects.exclude(content=None),
        ),
        ("a turn in each thread", "calls", "memory", Turn.objects.all()),
        ("every transcript and quote", "benchmark", "memory", Message.objects.all()),
    ):
        Project.objects.filter(name=project).update(**{f"{setting}_retention_days": 27})
        _require(due.filter(**old).exists(), f"Nothing is due of {label}.")
        watch.timed(f"Retention, {label}", lambda: apply_retention(math.inf))
        _require(not due.filter(**old).exists(), f"Retention left some of {label}.")


def measure(size: int, provider: Provider) -> dict[str, list[float]]:
    seed(size)
    watch = Stopwatch()
    for job in (_people, _ticked_people, _receipts, _retention):
        job(watch)
    return watch.figures()
