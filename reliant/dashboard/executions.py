"""The execution log: every attempt, and what memory the model was shown."""

from typing import Any

from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse

from memory.models import ConversationThread, Turn
from pals.models import Conversation
from reliant.dashboard import lists
from reliant.dashboard.access import READ_THREADS, may, require
from reliant.dashboard.base import ProjectAdmin, row_page, visible
from reliant.dashboard.templatetags.dashboard import ago, duration, excerpt, ident, outcome
from schemas import log
from schemas.models import CallKind, Execution, Schema, Status

UNSUCCESSFUL = "FAILED_OR_FALLBACK"
_STATUSES = {
    **{status.value: (status.label, Q(status=status)) for status in Status},
    UNSUCCESSFUL: ("Failed or fallback", Q(status__in=[Status.FAILED, Status.FALLBACK])),
}


class KindFilter(lists.Filter):
    title = parameter_name = "kind"
    unchosen = CallKind.EXECUTE.value

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[Any, str]]:
        others = [choice for choice in CallKind.choices if choice[0] != self.unchosen]
        return [*others, ("all", "All kinds")]

    def value(self) -> str | None:
        return None if super().value() == self.unchosen else super().value()

    def matching(self, value: str) -> Q:
        return Q() if value == "all" else Q(kind=value)

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if self.value():
            return super().queryset(request, queryset)
        return queryset.filter(kind=self.unchosen)


def in_conversation(conversation_id: str) -> Q:
    # The index holds only calls that have no version.
    return Q(version=None, conversation_id=conversation_id)


def _of_schema(schema_id: str) -> Q:
    schema = Schema.objects.get(pk=schema_id)
    return Q(project=schema.project_id, version__in=list(schema.versions.only("schema")))


def turns_shown(execution: Execution) -> dict[str, Any]:
    """The injected and recalled turns that still exist. The log has their ids, never their text."""
    shown: log.MemoryShown = execution.memory
    ids = {*shown["injected"], *shown["recalled"]}
    turns = Turn.objects.filter(thread=execution.conversation_id, pk__in=ids)
    kept = list(turns.order_by("created_at", "id"))
    return {"turns": kept, "gone": len(ids) - len(kept)}


@admin.register(Execution)
class ExecutionAdmin(ProjectAdmin[Execution]):
    person_path = "end_user"
    newest_by = "created_at"
    picking_filters = ("person", "conversation")
    intro = "Every call to a model, with each attempt that it took."
    empty_text = (
        "Calls to /execute appear here, and so do runs in a schema's playground. "
        "For other calls, such as a PAL's replies, choose another kind."
    )
    list_display = (
        "time",
        "outcome",
        "kind",
        "answered_by",
        "schema",
        "prompt",
        "person",
        "project",
        "tries",
        "latency",
        "tokens",
    )
    list_prefetch = ("project", "version__schema", "end_user")
    list_filter = (
        lists.project_filter(),
        KindFilter,
        lists.choice_filter("schema", lists.schema_options, _of_schema),
        lists.named_filter("status", _STATUSES),
        lists.age_filter("time", "created_at"),
        lists.row_filter("person", "end_user"),
        lists.choice_filter(
            "conversation", lists.one_row("conversation", lists.TOKEN), in_conversation
        ),
    )
    ordering = ("-created_at", "-id")

    time = lists.column("Time", "created_at", ago)
    tries = lists.column("Attempts", "attempts")
    latency = lists.column("Latency", "latency_ms", duration)

    def narrow(self, request: HttpRequest, rows: Any, count: int) -> Any:
        # A schema is in one project, whose index is in order already.
        return rows if request.GET.get("schema") else super().narrow(request, rows, count)

    def get_list_display(self, request: HttpRequest) -> Any:
        columns = super().get_list_display(request)
        kind = request.GET.get("kind") or CallKind.EXECUTE
        if kind == CallKind.EXECUTE:
            return [name for name in columns if name not in ("kind", "answered_by")]
        unused = ("answered_by",) if kind == "all" else ("schema", "prompt")
        return [name for name in columns if name not in unused]

    @admin.display(description="Status")
    def outcome(self, execution: Execution) -> str:
        return outcome(execution)

    @admin.display(description="Model")
    def answered_by(self, execution: Execution) -> str:
        return f"{execution.provider}:{execution.model}"

    def schema(self, execution: Execution) -> str | None:
        version = execution.version
        return f"{version.schema.slug} v{version.number}" if version else None

    def prompt(self, execution: Execution) -> str | None:
        return excerpt(execution.content["prompt"], 56) if execution.content else None

    def person(self, execution: Execution) -> str | None:
        return ident(execution.end_user.identifier, 24) if execution.end_user else None

    def tokens(self, execution: Execution) -> str:
        return f"{execution.input_tokens + execution.output_tokens:,}"

    def show(self, request: HttpRequest, row: Execution) -> HttpResponse:
        context: dict[str, Any] = {"attempts": log.attempts_of(row)}
        if row.memory and may(request, READ_THREADS):
            thread = ConversationThread.objects.filter(pk=row.conversation_id).first()
            context |= {"thread": thread, "shown": turns_shown(row)}
        if row.conversation_id and not row.version_id:
            conversations = visible(request, Conversation, picked=True)
            context["conversation"] = conversations.filter(pk=row.conversation_id).first()
        return self.render(request, "execution", title="Execution", row=row, **context)

    @row_page("delete-content")
    def delete_content(self, request: HttpRequest, row: Execution) -> HttpResponse:
        # Whoever may delete a turn can already do this to its execution.
        require(request, "memory.delete_turn")
        warning = "Its prompt, output and errors go, and its counts stay. This cannot be undone."
        if Turn.objects.filter(thread=row.conversation_id, execution_id=row.pk).exists():
            warning += " Its turn stays in memory, with the same text: delete that in the thread."
        return self.ask_then(
            request,
            row,
            lambda: log.delete_content(row),
            "Deleted the content.",
            title="Delete this execution's content?",
            warning=warning,
            button="Delete the content",
        )
