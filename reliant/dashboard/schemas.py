"""Schemas: the editor, the versions and the playground."""

import difflib
from typing import Any

from django.contrib import admin, messages
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern, path
from django.utils.html import format_html
from django.utils.text import get_text_list

from memory.models import ConversationThread
from reliant.dashboard import lists, playground
from reliant.dashboard.access import require
from reliant.dashboard.base import ProjectAdmin, counted, page_of, row_page, url_of
from reliant.dashboard.forms import JSONText, posted, refusals_shown
from reliant.dashboard.schema_form import SchemaForm
from reliant.dashboard.site import site
from reliant.dashboard.templatetags.dashboard import ago, badge, ident
from reliant.projects.errors import Invalid, NotFound
from schemas import versions
from schemas.models import Schema, SchemaVersion


def _latest(schema: Schema) -> SchemaVersion:
    assert schema.latest is not None
    return schema.latest


def _require_active(schema: Schema) -> None:
    if not schema.is_active:
        raise NotFound("Schema")


def _lines(version: SchemaVersion, name: str) -> list[str]:
    value = getattr(version, name)
    return (value if isinstance(value, str) else JSONText.show(value)).splitlines()


def _differences(old: SchemaVersion, new: SchemaVersion) -> dict[str, list[tuple[str, str]]]:
    """The changed lines of each field that changed, as (kind, line)."""
    kinds = {"+": "added", "-": "removed", "@": "gap", " ": ""}
    found = {}
    for name in versions.CONTENT:
        if diff := list(difflib.unified_diff(_lines(old, name), _lines(new, name)))[3:]:
            lines = [(kinds[line[0]], "…" if line[0] == "@" else line) for line in diff]
            found[name.replace("_", " ").capitalize()] = lines
    return found


def _errors(form: SchemaForm) -> JsonResponse:
    """What saving would say, for the editor to show while one types."""
    if form.is_valid():
        with refusals_shown(form):
            versions.checked_draft(form.checked(), form.base)
    return JsonResponse({name: list(problems) for name, problems in form.errors.items()})


@admin.register(Schema)
class SchemaAdmin(ProjectAdmin[Schema]):
    verbs = ("add", "change", "delete")
    intro = "What a valid answer looks like, and whether it is remembered."
    empty_text = "A schema describes the JSON that you want back from a model."
    delete_warning = "Calls to a deleted schema fail. Its memory stays, to be read or erased."
    list_display = ("title", "id_to_call", "project", "version", "memory", "changed")
    list_prefetch = ("project", "latest")
    list_filter = (
        lists.project_filter(),
        lists.named_filter(
            "memory",
            {"on": ("On", Q(memory_enabled=True)), "off": ("Off", Q(memory_enabled=False))},
        ),
        lists.ACTIVE_FILTER,
    )
    search_fields = ("slug", "latest__name")
    ordering = ("-is_active", "slug", "pk")

    id_to_call = lists.column("Slug", "slug", ident)

    @admin.display(description="Name")
    def title(self, schema: Schema) -> str:
        return _latest(schema).name

    def version(self, schema: Schema) -> str:
        return f"v{_latest(schema).number}" if schema.is_active else badge("deleted")

    def memory(self, schema: Schema) -> str:
        if not schema.memory_enabled:
            return badge("off")
        extras = {"recall": schema.memory_recall, "profile": schema.memory_profile}
        used: list[Any] = [
            counted(schema.memory_window, "turn"),
            *(name for name in extras if extras[name]),
        ]
        return badge("on") + format_html(" {}", get_text_list(used, "and"))

    def changed(self, schema: Schema) -> str:
        return ago(_latest(schema).created_at)

    def get_urls(self) -> list[URLPattern]:
        check = site.admin_view(self.check_new)
        return [path("add/check/", check, name="schemas_schema_check_new"), *super().get_urls()]

    def check_new(self, request: HttpRequest) -> HttpResponse:
        require(request, "schemas.add_schema")
        if request.method != "POST":
            return redirect("admin:schemas_schema_add")
        # The name is usually typed last, and the definition should be checked without it.
        return _errors(SchemaForm({**request.POST.dict(), "name": request.POST.get("name") or "-"}))

    @row_page("check", "change", post_only=True)
    def check_edit(self, request: HttpRequest, row: Schema) -> HttpResponse:
        return _errors(SchemaForm(request.POST, _latest(row)))

    def create(self, request: HttpRequest) -> HttpResponse:
        form = SchemaForm(posted(request))
        form.ask_for_project(request)
        if form.is_valid():
            with refusals_shown(form):
                project, fields = form.cleaned_data["project"], form.checked()
                # The API would make the next version of that schema, which nobody means here.
                if project.schema_set.filter(slug=fields.get("slug"), is_active=True).exists():
                    raise Invalid("slug", "Another schema of this project has this slug.")
                schema = versions.create_schema(project.pk, fields).schema
                return self.added(request, schema, "Created. Try it in the playground.")
        return self.form_page(request, form, template="schema", title="New schema", editable=True)

    def show(self, request: HttpRequest, row: Schema) -> HttpResponse:
        latest = _latest(row)
        form = SchemaForm(posted(request), latest)
        editable = row.is_active and self.has_change_permission(request)
        if not editable:
            form.lock()
        if form.is_valid():
            with refusals_shown(form):
                saved = versions.update_schema(latest, form.checked())
                unchanged = "Saved. Memory settings apply to every version."
                message = unchanged if saved == latest else f"Saved as version {saved.number}."
                return self.saved(request, row, form, message)
        return self.form_page(
            request, form, template="schema", title=latest.name, row=row, editable=editable
        )

    @row_page("versions")
    def version_list(self, request: HttpRequest, row: Schema) -> HttpResponse:
        listed = row.versions.only("schema", "number", "name", "public_id", "created_at")
        page = page_of(request, listed.order_by("-number"), 50)
        return self.render(request, "schema_versions", title=_latest(row).name, row=row, page=page)

    @row_page("versions/<int:number>")
    def one_version(self, request: HttpRequest, row: Schema, number: int) -> HttpResponse:
        version = get_object_or_404(row.versions, number=number)
        previous = row.versions.filter(number=number - 1).first()
        return self.render(
            request,
            "schema_version",
            title=_latest(row).name,
            row=row,
            version=version,
            differences=_differences(previous, version) if previous else {},
            restoring=_differences(_latest(row), version),
        )

    @row_page("versions/<int:number>/restore", "change", post_only=True)
    def restore(self, request: HttpRequest, row: Schema, number: int) -> HttpResponse:
        old = get_object_or_404(row.versions, number=number)
        if request.POST.get("base", row.latest_id) != row.latest_id:
            messages.error(request, "Not restored: the schema has changed. Check the difference.")
            return redirect(url_of(row, "one_version", number))
        content = {name: getattr(old, name) for name in versions.CONTENT}
        saved = versions.update_schema(_latest(row), content)
        return self.done(request, row, f"Version {saved.number} has the content of {number}.")

    @row_page("playground", "change")
    def try_out(self, request: HttpRequest, row: Schema) -> HttpResponse:
        _require_active(row)
        context: dict[str, Any] = playground.run(request, row)
        return self.render(request, "playground", title=_latest(row).name, row=row, **context)

    def deletion_counts(self, rows: QuerySet[Schema]) -> dict[str, int]:
        threads = ConversationThread.objects.filter(schema__in=rows)
        return {"Threads that stay": threads.count()}

    def delete_model(self, request: HttpRequest, obj: Schema) -> None:
        versions.delete_schema(obj)
        self.log_change(request, obj, "Deleted.")
