"""Threads, read as a chat, and their turns."""

from typing import Any, cast

from django.contrib import admin
from django.db.models import Q, QuerySet, Sum
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html

from memory import threads
from memory.models import ConversationThread, Turn
from memory.models.threads import PLAIN_THREADS
from memory.search import search_turns
from reliant.dashboard import learning, lists
from reliant.dashboard.access import READ_THREADS, may, project_names, require
from reliant.dashboard.base import ProjectAdmin, list_url, page_of, row_page, url_of, visible
from reliant.dashboard.forms import searched_text
from reliant.dashboard.templatetags.dashboard import ago, excerpt, ident
from reliant.lib.ids import digest
from reliant.lib.rows import batches
from reliant.lib.text import storable
from reliant.projects.models import EndUser

TURNS_A_PAGE = 25
_CONTENT_GOES = (
    "The logged prompts and outputs of their calls go too, and so does what only they taught a "
    "profile. This cannot be undone."
)


def _person(thread: ConversationThread) -> EndUser:
    """Only a PAL's thread can be without one, and those are not listed here."""
    return cast(EndUser, thread.end_user)


@admin.register(ConversationThread)
class ThreadAdmin(ProjectAdmin[ConversationThread]):
    person_path = "end_user"
    newest_by = "last_active_at"
    picking_filters = ("person", "q", "learning")
    verbs = ("delete",)
    intro = "One memory for each person, schema and external id. A chat has no schema."
    empty_text = "A thread starts with the first call that has an end_user_id and memory on."
    delete_warning = _CONTENT_GOES
    list_display = ("person", "schema", "external", "project", "turn_total", "last_active")
    list_prefetch = ("project", "schema", "end_user")
    list_filter = (
        lists.project_filter(),
        lists.field_filter("schema", "schema", lists.schema_options),
        lists.age_filter("activity", "last_active_at"),
        learning.FILTER,
        lists.row_filter("person", "end_user"),
    )
    ordering = ("-last_active_at", "-id")

    turn_total = lists.column("Turns", "turn_count", lists.total)
    last_active = lists.column("Last active", "last_active_at", ago)

    def stored(self) -> QuerySet[ConversationThread]:
        """A PAL's are shown as its conversations."""
        return ConversationThread.objects.filter(kind__in=PLAIN_THREADS)

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> Any:
        if search_term:
            people = EndUser.objects.filter(project__in=list(project_names(request)))
            queryset = queryset.filter(end_user__in=people.filter(digest=digest(search_term)))
        return queryset, False

    def person(self, thread: ConversationThread) -> str:
        return ident(_person(thread).identifier)

    @admin.display(description="External id")
    def external(self, thread: ConversationThread) -> str | None:
        return ident(thread.external_id, 32) if thread.external_id else None

    def show(self, request: HttpRequest, row: ConversationThread) -> HttpResponse:
        turns = row.turns.order_by("created_at", "id")
        page = page_of(request, turns.values_list("pk", flat=True), TURNS_A_PAGE, default=-1)
        shown = Turn.objects.filter(pk__in=list(page)).order_by("created_at", "id")
        return self.render(
            request, "thread", title="Thread", row=row, page=page, turns=shown, **learning.card(row)
        )

    @row_page("retry", post_only=True)
    def retry(self, request: HttpRequest, row: ConversationThread) -> HttpResponse:
        require(request, "memory.change_memorystore")
        return self.done(request, row, learning.retry(row.pk))

    @row_page("search")
    def search(self, request: HttpRequest, row: ConversationThread) -> HttpResponse:
        if not (query := searched_text(request)):
            return self.show(request, row)
        found = [match.turn for match in search_turns(row, query, TURNS_A_PAGE)]
        return self.render(request, "thread", title="Thread", row=row, query=query, turns=found)

    def describe(self, row: ConversationThread) -> str:
        which = ident(row.external_id, 160) if row.external_id else "default thread"
        person = ident(_person(row).identifier, 160)
        return format_html("{} in {}: {}", person, row.schema or "a chat", which)

    def deletion_counts(self, rows: QuerySet[ConversationThread]) -> dict[str, int]:
        return rows.aggregate(Turns=Sum("turn_count", default=0))

    def delete_model(self, request: HttpRequest, obj: ConversationThread) -> None:
        threads.delete_thread(obj.pk)

    def after_deleting(self, request: HttpRequest, row: ConversationThread) -> str:
        sees_people = may(request, "projects.view_enduser")
        return url_of(_person(row)) if sees_people else list_url(ConversationThread)


@admin.register(Turn)
class TurnAdmin(ProjectAdmin[Turn]):
    project_path = "thread__project"
    person_path = "thread__end_user"
    verbs = ("delete",)
    intro = "Each validated exchange, thread by thread, the most recently active first."
    empty_text = "A turn is stored for each successful call with memory on."
    delete_warning = (
        f"{_CONTENT_GOES}\nLater answers in the same thread may repeat what a turn said, and those "
        "stay in memory. Check them, or delete the whole thread."
    )
    list_display = ("said", "answer", "person", "schema", "kept")
    list_prefetch = ("thread__schema", "thread__end_user")
    list_filter = (
        lists.project_filter("thread__project"),
        lists.field_filter("schema", "thread__schema", lists.schema_options),
        lists.row_filter("thread", "thread", lists.TOKEN),
    )
    ordering = ("-thread__last_active_at", "-thread_id", "-created_at", "-id")

    kept = lists.column("Time", "created_at", ago)

    def stored(self) -> QuerySet[Turn]:
        return Turn.objects.filter(thread__kind__in=PLAIN_THREADS)

    def narrow(self, request: HttpRequest, rows: QuerySet[Turn], count: int) -> QuerySet[Turn]:
        """Only the threads that the page can reach, which their own counts of turns tell."""
        wanted = {name: request.GET.get(name) for name in ("project", "schema", "thread")}
        if rows.query.is_empty() or wanted.pop("thread"):
            return rows
        holders = threads.visible_threads().filter(
            project__in=list(project_names(request)),
            turn_count__gt=0,
            **{name: value for name, value in wanted.items() if value},
        )
        latest = lists.newest(request, holders, "last_active_at", count)
        sizes = latest.order_by("-last_active_at", "-id").values_list("pk", "turn_count")
        reached, total = [], 0
        for pk, turns in sizes[:count]:
            if total < count:
                reached.append(pk)
                total += turns
        return Turn.objects.filter(thread__in=reached).order_by(*self.ordering)

    def said(self, turn: Turn) -> str:
        return excerpt(turn.input, 70)

    def answer(self, turn: Turn) -> str:
        return excerpt(turn.output, 44)

    def person(self, turn: Turn) -> str:
        return ident(_person(turn.thread).identifier, 24)

    def schema(self, turn: Turn) -> str:
        return str(turn.thread.schema or "Chat")

    def show(self, request: HttpRequest, row: Turn) -> HttpResponse:
        earlier = Q(created_at__lt=row.created_at) | Q(created_at=row.created_at, pk__lt=row.pk)
        page = row.thread.turns.filter(earlier).count() // TURNS_A_PAGE + 1
        in_thread = f"{url_of(row.thread)}?page={page}#turn-{row.pk}"
        return self.render(request, "turn", title="Turn", row=row, in_thread=in_thread)

    def describe(self, row: Turn) -> str:
        person = ident(_person(row.thread).identifier, 160)
        return format_html("{}: {}", person, excerpt(row.input, 160))

    def deletion_counts(self, rows: QuerySet[Turn]) -> dict[str, int]:
        return {"Threads that they are in": rows.values("thread").distinct().count()}

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Turn]) -> None:
        for batch in batches(list(queryset.values_list("pk", flat=True))):
            threads.delete_turns(batch)

    def after_deleting(self, request: HttpRequest, row: Turn) -> str:
        return url_of(row.thread) if may(request, READ_THREADS) else list_url(Turn)

    def selected_on(self, request: HttpRequest) -> str:
        """A thread's page sends its ticked turns to this list."""
        named = storable(request.GET.get("thread", ""))
        thread = visible(request, ConversationThread).filter(pk=named).first()
        return url_of(thread) if thread else super().selected_on(request)
