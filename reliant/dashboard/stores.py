"""Memory Stores: their pins, learned facts and timeline."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.utils.html import format_html

from memory import pinned_facts, stores
from memory.models import MAX_PIN_CHARS, MAX_PINS, MemoryStore, PinnedMemory, StoreFact
from reliant.dashboard import access, lists
from reliant.dashboard.base import row_page, url_of
from reliant.dashboard.facts import BucketAdmin, TextForm
from reliant.dashboard.forms import posted, refusals_shown
from reliant.dashboard.templatetags.dashboard import ago, ident

SUMMARIES = 5


@admin.register(MemoryStore)
class StoreAdmin(BucketAdmin[MemoryStore]):
    person_path = "end_user"
    heading = "Memory Stores"
    intro = "What one PAL remembers of one person."
    empty_text = "A store is made by the first conversation that has a participant tag."
    delete_warning = "Its conversations stay, and are never learned again. This cannot be undone."
    list_display = ("person", "pal", "project", "pinned", "learned", "changed")
    list_prefetch = ("project", "pal", "end_user")
    list_counts = {
        "pins_n": lists.count_of(PinnedMemory, "store"),
        "facts_n": lists.count_of(StoreFact, "bucket", retired_at=None),
    }
    list_filter = (
        lists.project_filter(),
        lists.field_filter("PAL", "pal", lists.pal_options),
        lists.row_filter("person", "end_user"),
    )

    person = lists.column("Person", "end_user.identifier", ident)
    pinned = lists.column("Pinned", "pins_n", lists.total)
    learned = lists.column("Learned", "facts_n", lists.total)
    changed = lists.column("Changed", "updated_at", ago)

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> Any:
        """For the list and its bulk delete alike. A profile is reached from its person's page."""
        return super().get_search_results(request, queryset.filter(pal__isnull=False), search_term)

    def page(self, request: HttpRequest, row: MemoryStore, **context: Any) -> HttpResponse:
        pins = list(row.pins.all())
        return self.render(
            request,
            "store",
            title="Profile" if row.is_profile else "Memory Store",
            row=row,
            is_store=True,
            pins=pins,
            outdated_pins=pinned_facts.outdated(row, pins),
            max_pins=MAX_PINS,
            pin_chars=MAX_PIN_CHARS,
            timeline=row.timeline.select_related("thread")[:SUMMARIES],
            **context,
        )

    @row_page("pins", "change")
    def add_pin(self, request: HttpRequest, row: MemoryStore) -> HttpResponse:
        form = TextForm(posted(request))
        if form.is_valid():
            with refusals_shown(form):
                stores.add_pin(row, form.cleaned_data["memory"])
                return self.done(request, row, "Pinned a memory.")
        return self.form_page(request, form, title="New pin", button="Pin", back=url_of(row))

    @row_page("pins/<slug:pk>", "change")
    def edit_pin(self, request: HttpRequest, row: MemoryStore, pk: str) -> HttpResponse:
        pin = get_object_or_404(row.pins, pk=pk)
        form = TextForm(posted(request), initial={"memory": pin.text})
        if form.is_valid():
            with refusals_shown(form):
                stores.change_pin(pin, form.cleaned_data["memory"])
                return self.done(request, row, "Changed a pin.")
        return self.form_page(request, form, title="Edit a pin", button="Save", back=url_of(row))

    @row_page("pins/<slug:pk>/delete", "change")
    def remove_pin(self, request: HttpRequest, row: MemoryStore, pk: str) -> HttpResponse:
        pin = get_object_or_404(row.pins, pk=pk)
        return self.ask_then(
            request,
            row,
            lambda: stores.delete_pin(pin),
            "Removed a pin.",
            title="Remove this pin?",
            quoted=pin.text,
            warning="The model is no longer told this.",
            button="Remove the pin",
        )

    @row_page("facts/<int:pk>/pin", "change", post_only=True)
    def pin_fact(self, request: HttpRequest, row: MemoryStore, pk: int) -> HttpResponse:
        fact = get_object_or_404(row.facts, pk=pk)
        stores.pin_fact(fact)
        return self.done(request, row, "Pinned a learned fact.")

    @row_page("summaries/<int:pk>/delete", "delete")
    def delete_summary(self, request: HttpRequest, row: MemoryStore, pk: int) -> HttpResponse:
        learning = get_object_or_404(row.timeline, pk=pk)
        return self.ask_then(
            request,
            row,
            lambda: stores.delete_summary(row, learning.thread_id),
            "Deleted a summary.",
            title="Delete this summary?",
            quoted=learning.summary,
            warning="It is not written again. The conversation and its facts stay.",
            button="Delete the summary",
        )

    def describe(self, row: MemoryStore) -> str:
        person = ident(row.end_user.identifier, 160)
        if row.is_profile:
            return format_html("The profile of {}", person)
        return format_html("{} with {}", person, row.pal)

    def after_deleting(self, request: HttpRequest, row: MemoryStore) -> str:
        to_person = row.is_profile and access.may(request, "projects.view_enduser")
        return url_of(row.end_user) if to_person else super().after_deleting(request, row)

    def deletion_counts(self, rows: QuerySet[MemoryStore]) -> dict[str, int]:
        return {
            "Pinned memories": PinnedMemory.objects.filter(store__in=rows).count(),
            "Learned facts": StoreFact.objects.filter(bucket__in=rows).count(),
        }

    def delete_model(self, request: HttpRequest, obj: MemoryStore) -> None:
        stores.delete_store(obj)
