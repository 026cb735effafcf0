"""Which rows of a model a member of staff reaches, and what they may do with them."""

from typing import Any, TypeVar

from django.core.exceptions import PermissionDenied
from django.db.models import F, Model, QuerySet
from django.http import Http404, HttpRequest

from reliant.dashboard.access import may, project_names
from reliant.dashboard.lists import ListAdmin, newest
from reliant.lib.text import storable
from reliant.projects.people import being_erased

M = TypeVar("M", bound=Model)


class ScopedAdmin(ListAdmin[M]):
    """Each row is reached through `get_queryset`, which keeps to the user's projects."""

    project_path = "project"
    # Leads to the person whose row this is, so that it is hidden as soon as they are erased.
    person_path: str | None = None
    # The list's first ordering, where an index has it right after the project.
    newest_by: str | None = None
    # Filters that leave only the rows of one person, thread or the like.
    picking_filters: tuple[str, ...] = ("person", "thread", "store", "tag", "webhook")
    # Which of "add", "change" and "delete" there are pages for.
    verbs: tuple[str, ...] = ()

    # Reaching rows

    def stored(self) -> QuerySet[M]:
        return self.model._default_manager.all()

    def _picked(self, request: HttpRequest) -> bool:
        return any(request.GET.get(name) for name in self.picking_filters)

    def get_queryset(self, request: HttpRequest) -> QuerySet[M]:
        return self.in_projects(request, picked=self._picked(request))

    def in_projects(self, request: HttpRequest, *, picked: bool = False) -> QuerySet[M]:
        """`picked` says that another filter finds the few rows wanted, by a better index."""
        # SQLite cannot tell which index is better. Adding 0 keeps it off the project's.
        rows: QuerySet[Any] = self.stored()
        column = self.project_path
        if picked:
            rows, column = rows.alias(unindexed=F(column) + 0), "unindexed"
        rows = rows.filter(**{f"{column}__in": list(project_names(request))})
        erased = being_erased()
        return rows.exclude(**{f"{self.person_path}__in": erased}) if self.person_path else rows

    def get_object(self, request: HttpRequest, object_id: str, from_field: Any = None) -> M | None:
        return super().get_object(request, storable(object_id))

    def row(self, request: HttpRequest, object_id: str, verb: str = "view") -> M:
        self.require(request, verb)
        found = self.get_object(request, object_id)
        if found is None:
            raise Http404
        return found

    # Permissions

    def _permission(self, verb: str) -> str:
        return f"{self.opts.app_label}.{verb}_{self.opts.model_name}"

    def _may(self, request: HttpRequest, verb: str) -> bool:
        return bool(getattr(self, f"has_{verb}_permission")(request))

    def require(self, request: HttpRequest, verb: str) -> None:
        if not (self.has_view_permission(request) and self._may(request, verb)):
            raise PermissionDenied

    def _offers(self, request: HttpRequest, verb: str) -> bool:
        return verb in self.verbs and may(request, self._permission(verb))

    def has_view_permission(self, request: HttpRequest, obj: M | None = None) -> bool:
        return may(request, self._permission("view"))

    def has_view_or_change_permission(self, request: HttpRequest, obj: M | None = None) -> bool:
        return self.has_view_permission(request)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return self._offers(request, "add")

    def has_change_permission(self, request: HttpRequest, obj: M | None = None) -> bool:
        return self._offers(request, "change")

    def has_delete_permission(self, request: HttpRequest, obj: M | None = None) -> bool:
        return self._offers(request, "delete")

    # The list

    def get_list_display(self, request: HttpRequest) -> Any:
        several = len(project_names(request)) > 1
        return [column for column in self.list_display if several or column != "project"]

    def narrow(self, request: HttpRequest, rows: QuerySet[M], count: int) -> QuerySet[M]:
        if self.newest_by and not self._picked(request):
            return newest(request, rows, self.newest_by, count)
        return rows
