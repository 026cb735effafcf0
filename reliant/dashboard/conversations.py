"""Conversations with PALs, and how far learning from each has come."""

from django.contrib import admin
from django.db.models import Count, F, Q, QuerySet, Sum
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html

from memory.models import Turn
from memory.threads import count_messages, delete_thread
from pals import conversations
from pals.models import Conversation
from reliant.dashboard import access, learning, lists
from reliant.dashboard.base import ProjectAdmin, page_of, row_page
from reliant.dashboard.executions import in_conversation
from reliant.dashboard.templatetags.dashboard import ago, badge, ident, when
from schemas.models import CallKind, Execution

TURNS_A_PAGE = 50


def _calls(conversation: Conversation) -> list[tuple[CallKind, int, int]]:
    """Each kind that it has, with its numbers of calls and tokens."""
    kinds = Execution.objects.filter(in_conversation(conversation.pk)).values_list("kind")
    sums = kinds.annotate(n=Count("*"), tokens=Sum(F("input_tokens") + F("output_tokens")))
    found = {kind: (calls, tokens) for kind, calls, tokens in sums}
    return [(kind, *found[kind]) for kind in CallKind if kind in found]


@admin.register(Conversation)
class ConversationAdmin(ProjectAdmin[Conversation]):
    newest_by = "created_at"
    verbs = ("change", "delete")
    intro = "A PAL learns from each conversation once it has ended."
    empty_text = "Start one with POST /v2/conversations."
    delete_warning = "Facts and summaries that nothing else supports go too. This cannot be undone."
    list_display = ("started", "pal", "person", "project", "length", "state", "learning")
    list_prefetch = ("project", "pal", "thread__end_user", "thread__learnings")
    list_filter = (
        lists.project_filter(),
        lists.field_filter("PAL", "pal", lists.pal_options),
        lists.named_filter(
            "state", {"active": ("Active", Q(ended_at=None)), "ended": ("Ended", ~Q(ended_at=None))}
        ),
        learning.FILTER,
        lists.row_filter("person", "thread__parties__end_user"),
        lists.row_filter("store", "store", lists.TOKEN),
        lists.row_filter("tag", "tags", lists.TOKEN),
    )
    ordering = ("-created_at", "-pk")

    started = lists.column("Started", "created_at", ago)
    length = lists.column("Messages", "message_count", lists.total)

    def stored(self) -> QuerySet[Conversation]:
        return conversations.stored_conversations()

    def person(self, conversation: Conversation) -> str | None:
        person = conversation.thread.end_user
        return ident(person.identifier, 32) if person and person.identifier else None

    def state(self, conversation: Conversation) -> str:
        return badge("hidden" if conversation.hidden_at else conversation.status)

    def learning(self, conversation: Conversation) -> str | None:
        return badge(state) if (state := conversation.learning_state) else None

    def show(self, request: HttpRequest, row: Conversation) -> HttpResponse:
        return self.render(
            request,
            "conversation",
            title=f"Conversation with {row.pal}",
            row=row,
            page=page_of(request, row.thread.turns.order_by("created_at", "pk"), TURNS_A_PAGE),
            **learning.card(row.thread),
            calls=access.may(request, "schemas.view_execution") and _calls(row),
            # Learning writes the summary, so it belongs to the store.
            summary=access.may(request, "memory.view_memorystore") and row.summary,
        )

    @row_page("retry", "change", post_only=True)
    def retry(self, request: HttpRequest, row: Conversation) -> HttpResponse:
        return self.done(request, row, learning.retry(row.pk))

    @row_page("end", "change", post_only=True)
    def end(self, request: HttpRequest, row: Conversation) -> HttpResponse:
        conversations.end_conversation(row)
        return self.done(request, row, "Ended the conversation.")

    def describe(self, row: Conversation) -> str:
        named = row.thread.end_user
        person = ident(named.identifier, 160) if named and named.identifier else "Nobody named"
        return format_html("{} with {}, {}", person, row.pal, when(row.created_at))

    def deletion_counts(self, rows: QuerySet[Conversation]) -> dict[str, int]:
        return {"Messages": count_messages(Turn.objects.filter(thread__in=rows.values("pk")))}

    def delete_model(self, request: HttpRequest, obj: Conversation) -> None:
        delete_thread(obj.pk)
