"""Receipts of erasures and exports."""

import heapq
from collections.abc import Mapping
from typing import Any

from django.contrib import admin
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404
from django.urls import URLPattern, path

from reliant.dashboard import access, lists
from reliant.dashboard.base import ProjectAdmin, visible
from reliant.dashboard.forms import searched_text
from reliant.dashboard.site import site
from reliant.dashboard.templatetags.dashboard import badge, ident, when
from reliant.privacy import receipts, unattributed
from reliant.privacy.downloads import receipts_download
from reliant.privacy.holdings import LABELS
from reliant.privacy.models import Action, Receipt
from reliant.projects.models import Project

MAX_FOUND = 100


def labelled(counts: Mapping[str, int]) -> dict[str, int]:
    return {label: counts[name] for name, label in LABELS.items() if counts.get(name)}


def receipts_about(
    request: HttpRequest, identifier: str, project: Project | None = None
) -> list[Receipt]:
    """The latest first, from one project or from all of the user's."""
    projects = [project] if project else access.projects_of(request)
    hashes = [receipts.subject_hash(each, identifier) for each in projects]
    found = visible(request, Receipt).filter(subject_hash__in=hashes)
    # Sorted here, or SQLite would walk all of a project's receipts by time.
    rows = found.select_related("project").iterator()
    return heapq.nlargest(MAX_FOUND, rows, key=lambda each: (each.created_at, each.pk))


@admin.register(Receipt)
class ReceiptAdmin(ProjectAdmin[Receipt]):
    newest_by = "created_at"
    intro = "Proof of each erasure, export and opt-out. It holds a keyed hash, never the id."
    empty_text = "Erasing or exporting a person leaves one, and so does turning memory off."
    change_list_template = "dashboard/receipts.html"
    list_display = ("made", "what", "state", "project", "actor_name", "records", "subject")
    list_prefetch = ("project",)
    list_filter = (
        lists.project_filter(),
        lists.field_filter("action", "action", lambda request: Action.choices),
        lists.named_filter(
            "state",
            {
                "unfinished": ("Unfinished", Q(completed_at=None)),
                "unattributed": ("Left something to look at", ~Q(unattributed=[])),
            },
        ),
        lists.age_filter("time", "created_at"),
    )
    ordering = ("-created_at", "-id")

    made = lists.column("Time", "created_at", when)
    what = lists.column("Action", "action", badge)
    state = lists.column("State", "status", badge)
    actor_name = lists.column("By", "actor")

    def records(self, receipt: Receipt) -> str:
        return f"{sum(receipt.counts.values()):,}"

    @admin.display(description="Person's hash")
    def subject(self, receipt: Receipt) -> str:
        return ident(receipt.subject_hash[:12])

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return super().changelist_view(request, {"projects": access.project_names(request)})

    def get_urls(self) -> list[URLPattern]:
        return [
            path("lookup/", site.admin_view(self.lookup), name="privacy_receipt_lookup"),
            path("export/<int:pk>/", site.admin_view(self.export), name="privacy_receipt_export"),
            *super().get_urls(),
        ]

    def lookup(self, request: HttpRequest) -> HttpResponse:
        access.require(request, "privacy.view_receipt")
        text = searched_text(request)
        found = receipts_about(request, text) + list(visible(request, Receipt).filter(pk=text))
        return self.render(request, "receipts_found", title="Receipts", text=text, receipts=found)

    def export(self, request: HttpRequest, pk: int) -> HttpResponseBase:
        access.require(request, "privacy.view_receipt")
        project = get_object_or_404(access.projects_of(request), pk=pk)
        return receipts_download(receipts.receipts_of(project.pk))

    def show(self, request: HttpRequest, row: Receipt) -> HttpResponse:
        name = "erasure" if row.action == Action.ERASE else row.get_action_display()
        return self.render(
            request,
            "receipt",
            title=f"Receipt of an {name.lower()}",
            row=row,
            counts=labelled(row.counts),
            leftovers=unattributed.named(row.project_id, row.unattributed),
        )
