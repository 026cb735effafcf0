"""Lists that cost the same however many rows there are: no totals, and only indexed orders."""

import re
from collections.abc import Callable, Iterable
from datetime import timedelta
from operator import attrgetter
from typing import Any, TypeVar

from django.contrib import admin
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.contrib.admin.views.main import PAGE_VAR, ChangeList
from django.db.models import (
    Count,
    F,
    IntegerField,
    Max,
    Model,
    OuterRef,
    Q,
    QuerySet,
    Subquery,
    TextField,
    Value,
)
from django.db.models.functions import Coalesce, NullIf
from django.http import Http404, HttpRequest, HttpResponse
from django.utils import timezone

from pals.models import Pal
from reliant.dashboard.access import chosen_projects, project_names, projects_of
from reliant.lib.rows import in_order
from reliant.projects.models import Project
from schemas.models import Schema

M = TypeVar("M", bound=Model)

MAX_PAGE = 10_000
MAX_OPTIONS = 200
NUMBER, TOKEN = r"[0-9]{1,18}", r"[\w-]{1,64}"
Options = Iterable[tuple[Any, str]]


def newest(request: HttpRequest, rows: QuerySet[Any], field: str, count: int) -> QuerySet[Any]:
    """Narrow `rows` to a few that include the `count` newest by `field`.

    The indexes start with the project, so sorting several projects together would read them whole.
    Nothing older than any one project's `count`th row can be among the newest.
    """
    if len(project_names(request)) == 1:
        return rows
    of_project = rows.filter(project=OuterRef("pk")).order_by(f"-{field}").values(field)
    projects: QuerySet[Project] = projects_of(request).order_by()
    oldest = projects.aggregate(at=Max(Subquery(of_project[count - 1 : count])))["at"]
    return rows.filter(**{f"{field}__gte": oldest}) if oldest else rows


def count_of(model: type[Model], field: str, **only: Any) -> Subquery:
    """How many rows point to the outer one. None where there are none."""
    rows = model._default_manager.filter(**{field: OuterRef("pk")}, **only)
    return Subquery(rows.order_by().values(field).annotate(count=Count("*")).values("count"))


def column(label: str, path: str, show: Callable[[Any], str] = str) -> Callable[..., str]:
    """A method for `list_display`: the row's attribute at `path`, as `show` writes it."""
    read = attrgetter(path)
    return admin.display(description=label)(lambda model_admin, row: show(read(row)))


def total(count: int | None) -> str:
    return f"{count or 0:,}"


class Listing(ChangeList):
    """Finds a page's ids first, so that only its own rows are loaded and counted on."""

    def get_ordering(self, request: HttpRequest, queryset: QuerySet[Any]) -> list[Any]:
        return list(self.model_admin.get_ordering(request))

    def get_results(self, request: HttpRequest) -> None:
        if not 1 <= self.page_num <= MAX_PAGE:
            raise Http404
        model_admin: Any = self.model_admin
        end = self.page_num * self.list_per_page
        start = end - self.list_per_page
        # One row more than the page tells whether there is another page.
        rows = model_admin.narrow(request, self.queryset, end + 1)
        ids = list(rows.values_list("pk", flat=True)[start : end + 1])
        self.result_list = model_admin.listed(ids[: self.list_per_page])
        self.result_count = len(self.result_list)
        self.first_row, self.last_row = start + 1, start + self.result_count
        more = len(ids) > self.list_per_page
        self.next_url = more and self.get_query_string({PAGE_VAR: self.page_num + 1})
        self.previous_url = start and self.get_query_string({PAGE_VAR: self.page_num - 1})


class ListAdmin(admin.ModelAdmin[M]):
    heading = intro = empty_text = ""
    # What a listed row is loaded with.
    list_prefetch: tuple[str, ...] = ()
    list_counts: dict[str, Subquery] = {}

    list_select_related = ()
    list_per_page = 50
    sortable_by = ()
    preserve_filters = False
    show_facets = admin.ShowFacets.NEVER
    change_list_template = "dashboard/list.html"

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[Listing]:
        return Listing

    def lookup_allowed(self, lookup: str, value: Any, request: HttpRequest | None = None) -> bool:
        """Only the list's own filters. Django would take any field, and so let one probe it."""
        return any(lookup == getattr(each, "parameter_name", None) for each in self.list_filter)

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> Any:
        # Django ignores a search where there is none, and a bulk delete would take every row.
        if search_term and not self.search_fields:
            return queryset.none(), False
        return super().get_search_results(request, queryset, search_term)

    def narrow(self, request: HttpRequest, rows: QuerySet[M], count: int) -> QuerySet[M]:
        """Any part of `rows` that holds its first `count`."""
        return rows

    def listed(self, ids: list[Any], *, without: tuple[str, ...] = ()) -> list[M]:
        related = [name for name in self.list_prefetch if name not in without]
        rows = self.model._default_manager.prefetch_related(*related)
        return in_order(rows.annotate(**self.list_counts), ids)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        title = self.heading or str(self.opts.verbose_name_plural).capitalize()
        context = {"title": title, "subject": self, **(extra_context or {})}
        return super().changelist_view(request, context)

    def response_action(self, request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        pattern = NUMBER if isinstance(self.opts.pk, IntegerField) else TOKEN
        if not all(re.fullmatch(pattern, pk) for pk in request.POST.getlist(ACTION_CHECKBOX_NAME)):
            raise Http404
        return super().response_action(request, *args, **kwargs)


class Filter(admin.SimpleListFilter):
    """A drop-down. A value that it does not offer matches nothing."""

    # What the drop-down says while nothing is chosen.
    unchosen = "any"

    def has_output(self) -> bool:
        # Django ignores a filter without output, and a bulk delete would then take every row.
        return True

    def matching(self, value: str) -> Q:
        raise NotImplementedError

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if not (value := self.value()):
            return queryset
        offered = {str(key) for key, _ in self.lookup_choices}
        return queryset.filter(self.matching(value)) if value in offered else queryset.none()


def choice_filter(
    name: str, options: Callable[[HttpRequest], Options], match: Callable[[str], Q]
) -> type[Filter]:
    class ChoiceFilter(Filter):
        title, parameter_name = name, name.lower()

        def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[Any, str]]:
            return list(options(request))

        def matching(self, value: str) -> Q:
            return match(value)

    return ChoiceFilter


def field_filter(name: str, path: str, options: Callable[[HttpRequest], Options]) -> type[Filter]:
    return choice_filter(name, options, lambda value: Q(**{path: value}))


def named_filter(name: str, options: dict[str, tuple[str, Q]]) -> type[Filter]:
    labels = [(value, label) for value, (label, _) in options.items()]
    return choice_filter(name, lambda request: labels, lambda value: options[value][1])


def project_filter(path: str = "project") -> type[Filter]:
    return field_filter("project", path, lambda request: project_names(request).items())


def one_row(name: str, pattern: str = NUMBER) -> Callable[[HttpRequest], Options]:
    """For a filter that a link from one row's page sets. It offers only that row."""

    def options(request: HttpRequest) -> Options:
        value = request.GET.get(name, "")
        return [(value, f"One {name}")] if re.fullmatch(pattern, value) else []

    return options


def row_filter(name: str, path: str, pattern: str = NUMBER) -> type[Filter]:
    return field_filter(name, path, one_row(name, pattern))


_DAYS = {
    "1": "Last 24 hours",
    "yesterday": "Today and yesterday",
    "2": "Last 48 hours",
    "7": "Last 7 days",
    "30": "Last 30 days",
    "-30": "Over 30 days ago",
    "-365": "Over a year ago",
}


def since_yesterday(field: str) -> Q:
    midnight = timezone.now().replace(hour=0, minute=0, second=0, microsecond=0)
    return Q(**{f"{field}__gte": midnight - timedelta(days=1)})


def age_filter(name: str, field: str) -> type[Filter]:
    def match(value: str) -> Q:
        if value == "yesterday":
            return since_yesterday(field)
        days = int(value)
        edge = timezone.now() - timedelta(days=abs(days))
        return Q(**{f"{field}__{'gte' if days > 0 else 'lt'}": edge})

    return choice_filter(name, lambda request: _DAYS.items(), match)


def _offered(request: HttpRequest, model: type[Schema | Pal], label: Any) -> Options:
    """Schemas or PALs to choose from, named so that two projects' can be told apart."""
    names = project_names(request)
    ours = model.objects.filter(project__in=list(names)).annotate(label=label)
    rows = ours.values_list("pk", "project", "label", "is_active")
    likely = rows.filter(project__in=project) if (project := chosen_projects(request)) else rows
    first = list(likely.order_by("-is_active", "project", "label")[: MAX_OPTIONS + 1])
    offered = first[:MAX_OPTIONS]
    # Each one's own page links here, also where it is too far down to be offered.
    if re.fullmatch(NUMBER, chosen := request.GET.get(str(model._meta.model_name), "")):
        offered += [row for row in rows.filter(pk=chosen) if row not in offered]
    for pk, project_id, name, is_active in offered:
        where = f"{names[project_id]} / " if len(names) > 1 else ""
        yield pk, f"{where}{name}{'' if is_active else ' (deleted)'}"
    if len(first) > MAX_OPTIONS:
        yield "", "For another, open its page"


def schema_options(request: HttpRequest) -> Options:
    return _offered(request, Schema, F("slug"))


def pal_options(request: HttpRequest) -> Options:
    name = Coalesce(NullIf("name", Value("")), "public_id", output_field=TextField())
    return _offered(request, Pal, name)


ACTIVE_FILTER = named_filter(
    "state", {"active": ("Active", Q(is_active=True)), "deleted": ("Deleted", Q(is_active=False))}
)
