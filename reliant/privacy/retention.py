"""Clearing content that has outlived a project's retention settings.

Executions are indexed by time, so a watermark finds the next that are due. Turns are indexed only
within their thread, since another index would cost every call. They are cleared by a pass that
probes each thread once: hourly, and at once when the setting changes or a turn that is already too
old is imported.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db.models import Exists, Max, OuterRef, Q
from django.utils import timezone

from memory.facts import SOURCES
from memory.locks import lock_threads
from memory.models import ConversationThread, ThreadKind, Turn
from memory.models.threads import PLAIN_THREADS
from memory.threads import count_messages, delete_turns
from reliant.lib import sql
from reliant.privacy import sqlite_files
from reliant.privacy.batches import ROWS, let_others_write, page_after, write_in_turns
from reliant.privacy.models import RetentionProgress
from reliant.projects.models import Project
from schemas.log import clear_content
from schemas.models import Execution

PASS_INTERVAL = timedelta(hours=1)
_PROBES = 2000
# How many threads are cleared together. Their people are locked meanwhile.
_TOGETHER = 100


class _Locked(Exception):
    """Another transaction, such as an import's, holds one of a batch's people."""


def _clear_threads(thread_ids: list[str], cutoff: datetime) -> bool:
    """One batch. True if the threads may need another."""
    held = lock_threads(thread_ids)
    old = Turn.objects.filter(thread__in=held, created_at__lt=cutoff)
    oldest = list(old.order_by("thread", "created_at").values_list("pk", flat=True)[:ROWS])
    return delete_turns(oldest, expired=True) == ROWS


def count_older_memory(project: Project, cutoff: datetime) -> dict[str, int]:
    """What a memory retention that ends at `cutoff` clears."""
    turns = Turn.objects.filter(thread__project=project, created_at__lt=cutoff)
    quoted = Q(thread__project=project, said_at__lt=cutoff) & ~Q(quote="")
    return {
        "Turns": turns.filter(thread__kind__in=PLAIN_THREADS).count(),
        "Messages": count_messages(turns.filter(thread__kind=ThreadKind.PAL)),
        "Quotes": sum(source.objects.filter(quoted).count() for source in SOURCES.values()),
    }


def count_older_executions(project: Project, cutoff: datetime) -> dict[str, int]:
    old = Execution.objects.filter(project=project, created_at__lt=cutoff, content__isnull=False)
    return {"Executions' prompts and outputs": old.count()}


class _Retention:
    """One project's work. Its generators yield after each bounded piece."""

    def __init__(self, project: Project, progress: RetentionProgress) -> None:
        self.project, self.progress = project, progress
        self.now = timezone.now()
        self.cleared_any = False

    def _save(self, **changes: Any) -> None:
        if any(getattr(self.progress, name) != value for name, value in changes.items()):
            vars(self.progress).update(changes)
            with sql.atomic():
                self.progress.save(update_fields=list(changes))

    def executions(self) -> Iterator[None]:
        cutoff = self.now - timedelta(days=self.project.execution_retention_days)
        # A call is dated from its arrival and written at its end, so recent ones may yet appear.
        settled = self.now - timedelta(seconds=settings.CALL_TIMEOUT_SECONDS + 120)
        while True:
            old = Execution.objects.filter(project=self.project, created_at__lt=cutoff)
            if self.progress.executions_from:
                old = old.filter(created_at__gte=self.progress.executions_from)
            with_content = old.filter(content__isnull=False).order_by("created_at")
            if not (due := list(with_content.values_list("pk", "created_at")[:ROWS])):
                break
            self._save(executions_from=min(due[0][1], settled))
            if not self._clear_executions([pk for pk, _ in due]):
                return
            yield
        if latest := old.order_by("-created_at").values_list("created_at", flat=True).first():
            self._save(executions_from=min(latest, settled))

    def _clear_executions(self, ids: list[str]) -> int:
        self.cleared_any = True
        with sql.atomic():
            # Waiting for rows that an erasure has locked could deadlock with it.
            free = Execution.objects.filter(pk__in=ids).select_for_update(skip_locked=True)
            cleared = clear_content(Execution.objects.filter(pk__in=free.values("pk")))
        let_others_write()
        return cleared

    def memory(self) -> Iterator[None]:
        days, progress = self.project.memory_retention_days, self.progress
        if days is None:
            self._save(memory_days=None)
            return
        cutoff = self.now - timedelta(days=days)
        if progress.memory_days != days or not progress.passing:
            newest = Turn.objects.aggregate(id=Max("pk"))["id"] or 0
            if self._pass_is_due(cutoff):
                self._save(memory_days=days, pass_began_at=self.now, passing=True, cursor_at=None)
            self._save(newest_turn=newest)
        # The next sweep starts at the same page, and other projects go on meanwhile.
        with suppress(_Locked):
            while progress.passing:
                yield from self._next_page(cutoff)
                yield

    def _pass_is_due(self, cutoff: datetime) -> bool:
        progress = self.progress
        if progress.memory_days != self.project.memory_retention_days:
            return True
        if progress.pass_began_at is None or progress.pass_began_at + PASS_INTERVAL <= self.now:
            return True
        ours = ConversationThread.objects.filter(pk=OuterRef("thread"), project=self.project)
        stored_since = Turn.objects.filter(pk__gt=progress.newest_turn)
        return stored_since.filter(Exists(ours), created_at__lt=cutoff).exists()

    def _next_page(self, cutoff: datetime) -> Iterator[None]:
        progress = self.progress
        cursor = (progress.cursor_at, progress.cursor_id) if progress.cursor_at else None
        old = Turn.objects.filter(thread=OuterRef("pk"), created_at__lt=cutoff)
        threads = ConversationThread.objects.filter(project=self.project).annotate(due=Exists(old))
        # They are visited in the order of an index. That date never falls, so none is missed.
        rows = threads.values_list("last_active_at", "pk", "due")
        page = page_after(rows, "last_active_at", cursor, _PROBES)
        due = [pk for _, pk, is_due in page if is_due]

        def step() -> bool:
            with sql.unless_locked():
                if not _clear_threads(due[:_TOGETHER], cutoff):
                    del due[:_TOGETHER]
                self.cleared_any = True
                return bool(due)
            raise _Locked

        while due and not write_in_turns(step, deadline=0):
            yield
        if len(page) < _PROBES:
            self._save(passing=False, cursor_at=None)
        else:
            self._save(cursor_at=page[-1][0], cursor_id=page[-1][1])


def apply_retention(seconds: float) -> None:
    """Clear what is due for about this long, taking the projects in turn. The next call resumes."""
    deadline = time.monotonic() + seconds
    projects = []
    for project in Project.objects.select_related("retention"):
        if not hasattr(project, "retention"):
            project.retention, _ = RetentionProgress.objects.get_or_create(project=project)
        projects.append(_Retention(project, project.retention))
    # Each gets one go however late it is, so that none is starved by those before it.
    waiting = [work for each in projects for work in (each.executions(), each.memory())]
    while waiting := [work for work in waiting if next(work, False) is None]:
        if time.monotonic() >= deadline:
            break
    if any(each.cleared_any for each in projects):
        sqlite_files.checkpoint(patience=0)
