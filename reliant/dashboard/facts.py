"""The pages that stores and legacy tags share: their facts, with quotes and history."""

from typing import Any, TypeVar

from django.db.models import Exists, OuterRef, Q, Subquery
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404

from memory import facts
from memory.models import MemoryStore, MemoryTag, Party, TagMemory, ThreadKind, Turn
from memory.search import search_facts
from pals.conversations import stored_conversations
from reliant.dashboard import access
from reliant.dashboard.base import ProjectAdmin, page_of, row_page, url_of
from reliant.dashboard.confirmations import unanswered
from reliant.dashboard.forms import Form, LongText, posted, refusals_shown, searched_text
from reliant.lib.rows import in_order

B = TypeVar("B", MemoryStore, MemoryTag)

FACTS_A_PAGE = 50
QUOTES_A_PAGE = 25
MOST_LISTED = 20


class TextForm(Form):
    memory = LongText(rows=2, required=True)


def _detailed(bucket: MemoryStore | MemoryTag, ids: list[int]) -> list[Any]:
    """These facts, with the latest quote of each, and its speaker if the bucket is a tag."""
    kind: Any = bucket.facts.model
    sources = facts.SOURCES[kind].objects.filter(fact=OuterRef("pk")).exclude(quote="")
    rows = kind.objects.annotate(quote=Subquery(sources.order_by("-said_at").values("quote")[:1]))
    return in_order(rows.select_related("speaker") if isinstance(bucket, MemoryTag) else rows, ids)


def _left_out(store: MemoryStore) -> Q:
    """Whether a missing quote was left out by a migration, and not cleared by retention."""
    its = {"thread": OuterRef("thread")}
    is_party = Exists(Party.objects.filter(**its, end_user=store.end_user_id))
    is_theirs = Q(is_party) | ~Q(thread__kind=ThreadKind.PAL)
    # It may have become theirs since. Retention would have taken the message with the quote.
    still_said = Exists(Turn.objects.filter(**its, created_at__lte=OuterRef("said_at")))
    return ~is_theirs | Q(still_said)


def _ask_about(
    request: HttpRequest, fact: Any, corrected: str | None, **question: Any
) -> HttpResponse | None:
    """Shows what else a deletion or correction does. A correction that does no more passes."""
    effects = facts.effects_of(fact, corrected)
    traces, unlearned = effects.traces, effects.traces.unlearned_counts()
    counts = {
        "Quotes behind it": 0 if corrected else fact.sources.count(),
        "In their other stores": len(effects.twins),
        "Pins": len(effects.pins),
        "Summaries removed": len(traces.summaries),
        "Turns withheld": len(traces.turn_ids),
        "Turns withheld until learned": sum(unlearned.values()),
    }
    if corrected and not any(counts.values()):
        return None
    turns = traces.latest_turns(MOST_LISTED)
    if not access.may(request, "pals.view_conversation"):
        turns = turns.exclude(thread__kind=ThreadKind.PAL)
    if not access.may(request, "memory.view_turn"):
        turns = turns.filter(thread__kind=ThreadKind.PAL)
    mentions = facts.still_mentioning(fact, effects)
    longest = max(len(traces.summaries), len(traces.turn_ids), len(unlearned), len(mentions))
    return unanswered(
        request,
        template="fact_change",
        rows=[fact.text, *effects.twins, *effects.pins],
        counts={label: count for label, count in counts.items() if count},
        quoted=fact.text,
        corrected=corrected or "",
        effects=effects,
        summaries=traces.summaries[-MOST_LISTED:],
        turns=turns,
        unlearned=list(unlearned.items())[-MOST_LISTED:],
        mentions=mentions[-MOST_LISTED:],
        copies=isinstance(fact, TagMemory) and fact.migrations.count(),
        most=MOST_LISTED,
        is_cut=longest > MOST_LISTED,
        **question,
    )


class BucketAdmin(ProjectAdmin[B]):
    newest_by = "created_at"
    verbs = ("change", "delete")
    ordering = ("-created_at", "-id")

    def page(self, request: HttpRequest, row: B, **context: Any) -> HttpResponse:
        raise NotImplementedError

    def listed_facts(self, request: HttpRequest, row: B) -> dict[str, Any]:
        retired = "retired" in request.GET
        rows = facts.visible_facts(row).filter(retired_at__isnull=not retired)
        ids = rows.order_by("-said_at", "-id").values_list("pk", flat=True)
        page = page_of(request, ids, FACTS_A_PAGE)
        return {"page": page, "retired": retired, "facts": _detailed(row, list(page))}

    def show(self, request: HttpRequest, row: B) -> HttpResponse:
        return self.page(request, row, **self.listed_facts(request, row))

    @row_page("search")
    def search(self, request: HttpRequest, row: B) -> HttpResponse:
        if not (query := searched_text(request)):
            return self.show(request, row)
        ids = [fact.pk for fact in search_facts(row, query)]
        return self.page(request, row, query=query, facts=_detailed(row, ids))

    @row_page("facts/<int:pk>")
    def fact(self, request: HttpRequest, row: B, pk: int) -> HttpResponse:
        fact = get_object_or_404(facts.visible_facts(row), pk=pk)
        form = TextForm(posted(request), initial={"memory": fact.text})
        if form.is_bound:
            self.require(request, "change")
        if form.is_valid():
            with refusals_shown(form):
                text = form.cleaned_data["memory"]
                if text != fact.text and (
                    question := _ask_about(
                        request,
                        fact,
                        text,
                        title="Correct this memory?",
                        warning="The old wording becomes history. No transcript is changed.",
                        button="Correct the memory",
                        back=request.path,
                    )
                ):
                    return question
                facts.correct_fact(fact, text)
                return self.done(request, row, "Corrected a memory.", request.path)
        stored = Exists(stored_conversations().filter(pk=OuterRef("thread")))
        sources = fact.sources.filter(stored | ~Q(thread__kind=ThreadKind.PAL))
        sources = sources.select_related("thread")
        if isinstance(row, MemoryStore):
            sources = sources.annotate(left_out=_left_out(row))
        return self.form_page(
            request,
            form,
            template="fact",
            title="Memory",
            row=row,
            fact=fact,
            is_store=isinstance(row, MemoryStore),
            page=page_of(request, sources.order_by("-said_at", "-pk"), QUOTES_A_PAGE),
            history=facts.history(fact),
        )

    @row_page("facts/<int:pk>/delete", "delete")
    def delete_fact(self, request: HttpRequest, row: B, pk: int) -> HttpResponse:
        fact = get_object_or_404(facts.visible_facts(row), pk=pk)
        if question := _ask_about(
            request,
            fact,
            None,
            title="Delete this memory?",
            warning="It is not learned again unless it is said again. This cannot be undone.",
            button="Delete the memory",
            back=url_of(row),
        ):
            return question
        facts.delete_fact(fact)
        return self.done(request, row, "Deleted a memory.")
