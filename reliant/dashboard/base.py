"""What the pages of every subject share.

Django's own saving and deleting are never used: a page calls the same function as the API does.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from django.contrib import admin, messages
from django.contrib.admin.models import DELETION, LogEntry
from django.contrib.contenttypes.models import ContentType
from django.core.paginator import Paginator
from django.db.models import Model, QuerySet
from django.forms import BaseForm
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern, path, reverse

from reliant.dashboard.access import staff_member
from reliant.dashboard.confirmations import unanswered
from reliant.dashboard.edits import Editing
from reliant.dashboard.scope import ScopedAdmin
from reliant.dashboard.site import site
from reliant.projects.errors import Refusal

M = TypeVar("M", bound=Model)
View = TypeVar("View", bound=Callable[..., HttpResponse])

NAMED_ROWS = 5


def url_of(row: Model, page: str = "change", *arguments: Any) -> str:
    name = f"admin:{row._meta.app_label}_{row._meta.model_name}_{page}"
    return reverse(name, args=[row.pk, *arguments])


def list_url(model: type[Model]) -> str:
    return reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_changelist")


def counted(number: int, one: Any, many: Any = None) -> str:
    return f"{number:,} {one if number == 1 else many or f'{one}s'}"


def row_page(route: str, verb: str = "view", *, post_only: bool = False) -> Callable[[View], View]:
    """Serve a method at `<id>/<route>/`. It gets the row, if the user may view and `verb` it."""

    def mark(method: View) -> View:
        vars(method)["row_page"] = (route, verb, post_only)
        return method

    return mark


def page_of(request: HttpRequest, rows: QuerySet[Any], size: int, default: int = 1) -> Any:
    """A numbered page of one row's own items. -1 is the last, where a chat's latest lines are."""
    paginator = Paginator(rows, size)
    return paginator.get_page(request.GET.get("page", default))


def visible(request: HttpRequest, model: type[M], *, picked: bool = False) -> QuerySet[M]:
    """The rows that the user may see on the model's own pages: none without the permission."""
    subject = cast("ProjectAdmin[M]", site.get_model_admin(model))
    rows = subject.in_projects(request, picked=picked)
    return rows if subject.has_view_permission(request) else rows.none()


class ProjectAdmin(ScopedAdmin[M]):
    """A read-only list and page. Subclasses say what can be added, edited and deleted."""

    delete_label = "Delete"
    delete_warning = "This cannot be undone."
    bulk_limit = 10_000

    actions = ["delete_selected"]

    # One row

    def get_urls(self) -> list[URLPattern]:
        prefix = f"{self.opts.app_label}_{self.opts.model_name}"
        pages = [
            path(
                f"<str:object_id>/{marks[0]}/",
                self._serve(name, *marks[1:]),
                name=f"{prefix}_{name}",
            )
            for name in dir(type(self))
            if (marks := getattr(getattr(type(self), name), "row_page", None))
        ]
        return [*pages, *super().get_urls()]

    def _serve(self, name: str, verb: str, post_only: bool) -> Any:
        def view(request: HttpRequest, object_id: str, **arguments: Any) -> Any:
            row = self.row(request, object_id, verb)
            if post_only and request.method != "POST":
                return redirect(url_of(row))
            return getattr(self, name)(request, row, **arguments)

        return site.admin_view(view)

    def render(self, request: HttpRequest, template: str, **context: Any) -> HttpResponse:
        can = {verb: self._may(request, verb) for verb in ("add", "change", "delete")}
        return site.render(request, template, can=can, **context)

    def change_view(self, request: HttpRequest, object_id: str, *args: Any, **kwargs: Any) -> Any:
        verb = "change" if request.method == "POST" else "view"
        return self.show(request, self.row(request, object_id, verb))

    def history_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> Any:
        # For a row that is missing, Django would repeat the id in a flash message.
        self.row(request, object_id)
        return super().history_view(request, object_id, extra_context)

    def show(self, request: HttpRequest, row: M) -> HttpResponse:
        raise NotImplementedError

    def add_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        self.require(request, "add")
        return self.create(request)

    def create(self, request: HttpRequest) -> HttpResponse:
        raise NotImplementedError

    def form_page(self, request: HttpRequest, form: BaseForm, **context: Any) -> HttpResponse:
        return self.render(request, context.pop("template", "form"), form=form, **context)

    def added(self, request: HttpRequest, row: M, message: str) -> HttpResponse:
        self.log_addition(request, row, "Created.")
        messages.success(request, message)
        return redirect(url_of(row))

    def done(self, request: HttpRequest, row: M, message: str, url: str = "") -> HttpResponse:
        """Record a change and say so. `message` is stored, so it holds no personal text."""
        self.log_change(request, row, message)
        messages.success(request, message)
        return redirect(url or url_of(row))

    def ask_then(
        self, request: HttpRequest, row: M, act: Callable[[], object], message: str, **question: Any
    ) -> HttpResponse:
        """Ask the question and, once it has had a yes, act. A `quoted` text must not change."""
        about = [question["quoted"]] if "quoted" in question else []
        if page := unanswered(request, rows=about, back=url_of(row), **question):
            return page
        act()
        return self.done(request, row, message)

    def saved(self, request: HttpRequest, row: M, form: Editing, message: str) -> HttpResponse:
        """The same for a form of settings, whose old and new values go in the history."""
        if history := form.history():
            self.log_change(request, row, f"{message} {history}")
            messages.success(request, message)
        else:
            messages.info(request, "There was nothing to change.")
        return redirect(url_of(row))

    # Deleting

    def describe(self, row: M) -> str:
        """Names a row in the question. Unlike `str`, it is never stored, so it may be personal."""
        return str(row)

    def deletion_counts(self, rows: QuerySet[M]) -> dict[str, int]:
        """What else goes with these rows."""
        return {}

    def delete_model(self, request: HttpRequest, obj: M) -> None:
        raise NotImplementedError

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[M]) -> None:
        for pk in list(queryset.values_list("pk", flat=True)):
            if row := self.model._default_manager.filter(pk=pk).first():
                self.delete_model(request, row)

    def after_deleting(self, request: HttpRequest, row: M) -> str:
        return list_url(self.model)

    def selected_on(self, request: HttpRequest) -> str:
        return request.get_full_path()

    def delete_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> Any:
        row = self.row(request, object_id, "delete")
        rows = self.get_queryset(request).filter(pk=row.pk)
        return self._delete(request, rows, url_of(row), self.after_deleting(request, row))

    @admin.action(permissions=["delete"])
    def delete_selected(self, request: HttpRequest, rows: QuerySet[M]) -> HttpResponse:
        here = self.selected_on(request)
        return self._delete(request, rows.order_by(), here, here)

    def _delete(
        self, request: HttpRequest, rows: QuerySet[M], back: str, then: str
    ) -> HttpResponse:
        names = self.opts.verbose_name, self.opts.verbose_name_plural
        ids = list(rows.values_list("pk", flat=True)[: self.bulk_limit + 1])
        # By their ids from here on, so that no row that comes to match later is taken with them.
        rows, number = self.stored().filter(pk__in=ids), len(ids)
        if not number:
            raise Http404
        if number > self.bulk_limit:
            raise Refusal(
                f"That is more than {counted(self.bulk_limit, *names)}, the most that one request "
                "may take. Narrow the list with its filters.",
                error="Too many at once",
            )
        what = counted(number, *names)
        first = self.listed(ids[:NAMED_ROWS])
        if question := unanswered(
            request,
            rows=ids,
            counts=self.deletion_counts(rows),
            title=f"{self.delete_label} {what}?",
            named=[self.describe(row) for row in first],
            unnamed=number - len(first),
            warning=self.delete_warning,
            button=f"{self.delete_label} {what}",
            back=back,
        ):
            return question
        self.delete_queryset(request, rows)
        message = f"{self.delete_label}d {what}."
        LogEntry.objects.create(
            user=staff_member(request),
            content_type=ContentType.objects.get_for_model(self.model),
            object_repr=what,
            action_flag=DELETION,
            change_message=message,
        )
        messages.success(request, message)
        return redirect(then)
