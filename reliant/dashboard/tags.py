"""Legacy memory tags: which are shared, and what is in each."""

from typing import Any

from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse

from memory.models import MemoryStore, MemoryTag, TagMemory
from pals.legacy import tags
from pals.models import Conversation
from reliant.dashboard import access, lists, tag_migration
from reliant.dashboard.base import row_page
from reliant.dashboard.facts import BucketAdmin
from reliant.dashboard.site import site
from reliant.dashboard.templatetags.dashboard import ago, badge, ident


def tags_of(person_id: Any) -> Q:
    """Those that a person owns, has used, or has spoken in."""
    owned = MemoryTag.objects.filter(owner=person_id).values_list("pk")
    used = Conversation.tags.through.objects.filter(
        conversation__thread__parties__end_user=person_id
    )
    spoken_in = TagMemory.objects.filter(speaker=person_id).values_list("bucket")
    return Q(pk__in=owned.union(used.values_list("memorytag"), spoken_in))


@admin.register(MemoryTag)
class TagAdmin(BucketAdmin[MemoryTag]):
    person_path = "owner"
    intro = "Buckets that callers name in memory_stores. A shared one can hold several people."
    empty_text = "Only integrations that send memory_stores make them. New ones use Memory Stores."
    delete_warning = "Its conversations stay. This cannot be undone."
    change_list_template = "dashboard/tags.html"
    list_display = ("tag", "sharing", "person", "project", "memories", "changed")
    list_prefetch = ("project", "owner")
    list_counts = {"facts_n": lists.count_of(TagMemory, "bucket", retired_at=None)}
    list_filter = (
        lists.project_filter(),
        lists.named_filter(
            "sharing", {"shared": ("Shared", Q(owner=None)), "owned": ("Owned", ~Q(owner=None))}
        ),
        lists.choice_filter("person", lists.one_row("person"), tags_of),
    )

    tag = lists.column("Tag", "name", ident)
    memories = lists.column("Memories", "facts_n", lists.total)
    changed = lists.column("Changed", "updated_at", ago)

    def sharing(self, tag: MemoryTag) -> str:
        return badge("owned" if tag.owner_id else "shared")

    @admin.display(description="Owner")
    def person(self, tag: MemoryTag) -> str | None:
        return ident(tag.owner.identifier, 32) if tag.owner else None

    def page(self, request: HttpRequest, row: MemoryTag, **context: Any) -> HttpResponse:
        context["can_migrate"] = access.may(request, *tag_migration.TO_MIGRATE)
        return self.render(request, "tag", title="Legacy tag", row=row, **context)

    @row_page("migrate", "change")
    def migrate(self, request: HttpRequest, row: MemoryTag) -> HttpResponse:
        access.require(request, *tag_migration.TO_MIGRATE)
        outcome = tag_migration.run(request, row)
        if isinstance(outcome, HttpResponse):
            return outcome
        stores = site.get_model_admin(MemoryStore)
        stores.log_change(request, outcome.migrated.store, "Migrated a legacy tag into it.")
        return self.render(request, "tag_migrated", title="Migrated", **outcome._asdict())

    def describe(self, row: MemoryTag) -> str:
        return ident(row.name, 160)

    def deletion_counts(self, rows: QuerySet[MemoryTag]) -> dict[str, int]:
        return {
            "Memories": TagMemory.objects.filter(bucket__in=rows).count(),
            "Tags that may be shared by several people": rows.filter(owner=None).count(),
        }

    def delete_model(self, request: HttpRequest, obj: MemoryTag) -> None:
        tags.delete_tag(obj)
