"""PALs: what each is told, and which model it uses."""

from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest, HttpResponse

from pals import definitions
from pals.api.pal_document import NewPal
from pals.models import Pal
from reliant.dashboard import lists
from reliant.dashboard.base import ProjectAdmin
from reliant.dashboard.forms import Form, LongText, Switch, posted, refusals_shown
from reliant.dashboard.templatetags.dashboard import ago, badge, ident
from reliant.projects.fields import validated


class PalForm(Form):
    name = forms.CharField(max_length=255, required=False)
    pal_id = forms.CharField(
        label="PAL id", required=False, help_text="Only if callers already use an id for it."
    )
    system_prompt = LongText(rows=8, required=True)
    context = LongText(help_text="What applies to every participant.")
    greeting = LongText(rows=2, help_text="The first message of each conversation.")
    model = forms.CharField(
        max_length=255, required=False, help_text="provider:model. Empty is the server's default."
    )
    memory_recall = Switch(
        label="Recall earlier conversations",
        help_text="Also show what this PAL and the participant said before, where it matters.",
    )
    memory_profile = Switch(
        label="Share the person's profile",
        help_text="Read the participant's profile, and learn into it.",
    )


def _check(fields: dict[str, Any]) -> None:
    validated(NewPal, {"pal_name" if name == "name" else name: fields[name] for name in fields})


@admin.register(Pal)
class PalAdmin(ProjectAdmin[Pal]):
    verbs = ("add", "change", "delete")
    heading = "PALs"
    intro = "Assistants that talk with people and learn about each of them."
    empty_text = "Make one here or with POST /v2/pals, then start a conversation with it."
    delete_warning = "A deleted PAL stops answering. Its memory stays, to be read or erased."
    list_display = ("title", "its_id", "project", "its_model", "state", "changed")
    list_prefetch = ("project",)
    list_filter = (lists.project_filter(), lists.ACTIVE_FILTER)
    search_fields = ("name", "public_id")
    ordering = ("-is_active", "name", "pk")

    its_id = lists.column("PAL id", "public_id", ident)
    changed = lists.column("Changed", "updated_at", ago)

    @admin.display(description="Name")
    def title(self, pal: Pal) -> str:
        return str(pal)

    @admin.display(description="Model")
    def its_model(self, pal: Pal) -> str:
        return pal.model or "Default"

    def state(self, pal: Pal) -> str:
        return badge("active" if pal.is_active else "deleted")

    def create(self, request: HttpRequest) -> HttpResponse:
        form = PalForm(posted(request))
        form.ask_for_project(request)
        if form.is_valid():
            with refusals_shown(form):
                fields = dict(form.cleaned_data)
                project, own_id = fields.pop("project"), fields.pop("pal_id") or None
                _check({**fields, "pal_id": own_id})
                pal = definitions.create_pal(project.pk, {**fields, "public_id": own_id})
                return self.added(request, pal, "Created the PAL.")
        return self.form_page(request, form, title="New PAL", button="Create PAL")

    def show(self, request: HttpRequest, row: Pal) -> HttpResponse:
        form = PalForm(posted(request), initial=vars(row).copy())
        del form.fields["pal_id"]
        editable = row.is_active and self.has_change_permission(request)
        if not editable:
            form.lock()
        if form.is_valid():
            with refusals_shown(form):
                _check(form.cleaned_data)
                definitions.update_pal(row, form.changes())
                return self.saved(request, row, form, "Saved. Active conversations use it at once.")
        return self.form_page(
            request,
            form,
            template="pal",
            title=str(row),
            row=row,
            button=editable and "Save",
            delete_label=row.is_active and self.delete_label,
        )

    def delete_model(self, request: HttpRequest, obj: Pal) -> None:
        definitions.delete_pal(obj)
        self.log_change(request, obj, "Deleted.")
