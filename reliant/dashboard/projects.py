"""Projects: their name, members, models, masking and retention."""

from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import admin
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from reliant.dashboard import lists
from reliant.dashboard.access import ERASE_PEOPLE, may, staff_member
from reliant.dashboard.base import ProjectAdmin, counted, url_of
from reliant.dashboard.confirmations import unanswered
from reliant.dashboard.forms import Form, ModelForm, posted, refusals_shown
from reliant.dashboard.keys import show_new_key
from reliant.dashboard.templatetags.dashboard import ago
from reliant.lib.masking import KINDS
from reliant.privacy import retention
from reliant.projects import keys
from reliant.projects.models import Project

RETENTION = {
    "memory_retention_days": retention.count_older_memory,
    "execution_retention_days": retention.count_older_executions,
}


class NewProjectForm(Form):
    name = forms.CharField(max_length=100, help_text="Commands name the project by this.")


class ProjectForm(ModelForm[Project]):
    masked_kinds = forms.MultipleChoiceField(
        label="Mask before storing",
        choices=[(name, kind.label) for name, kind in KINDS.items()],
        widget=forms.CheckboxSelectMultiple,
        required=False,
        help_text="The model is still sent them. What is already stored stays as it is until the "
        "mask_secrets command is run.",
    )
    field_order = ["name", *RETENTION, "masked_kinds"]

    def __init__(self, *args: Any, instance: Project) -> None:
        initial = {"masked_kinds": instance.masked_kinds.split()}
        super().__init__(*args, instance=instance, initial=initial)

    class Meta:
        model = Project
        fields = ("name", *RETENTION, "allowed_models", "members")
        widgets = {
            "members": forms.CheckboxSelectMultiple,
            "allowed_models": forms.Textarea({"rows": 3, "spellcheck": "false"}),
        }
        labels = {
            "memory_retention_days": "Keep turns, transcripts and quotes for (days)",
            "execution_retention_days": "Keep execution content for (days)",
        }
        help_texts = {
            "memory_retention_days": "Empty keeps them. Learned facts, pins and legacy tags' "
            "memories stay, however old, until they are deleted or their person is erased."
        }


def _ask_before_shortening(request: HttpRequest, form: ProjectForm) -> HttpResponse | None:
    shortened = {
        name: days
        for name, days in form.changes().items()
        if name in RETENTION
        and days is not None
        and (form.initial[name] is None or days < form.initial[name])
    }
    if not shortened:
        return None
    # Counted up to a full hour, or rows that age past the limit would keep changing the counts.
    next_hour = timezone.now().replace(minute=0, second=0, microsecond=0) + timedelta(hours=1)
    counts: dict[str, int] = {}
    for name, days in shortened.items():
        counts |= RETENTION[name](form.instance, next_hour - timedelta(days=days))
    return unanswered(
        request,
        rows=[(name, form.initial[name], days) for name, days in shortened.items()],
        counts=counts,
        title=f"Shorten the retention of {form.initial['name']}?",
        named=[form.change_in_words(name) for name in shortened],
        warning="These are cleared within the hour, most of them at once. This cannot be undone.",
        button="Shorten and clear",
        back=url_of(form.instance),
    )


@admin.register(Project)
class ProjectsAdmin(ProjectAdmin[Project]):
    project_path = "pk"
    verbs = ("add", "change")
    intro = "Each project has its own keys, schemas, PALs and people. Retention never clears facts."
    empty_text = "You are in no project yet. A superuser can make one, or add you to one."
    list_display = ("name", "memory_kept", "execution_content_kept", "created")
    ordering = ("name",)

    created = lists.column("Created", "created_at", ago)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return staff_member(request).is_superuser

    @admin.display(description="Turns and transcripts kept")
    def memory_kept(self, project: Project) -> str:
        days = project.memory_retention_days
        return counted(days, "day") if days else "Until deleted"

    def execution_content_kept(self, project: Project) -> str:
        days = project.execution_retention_days
        return counted(days, "day") if days else "Never stored"

    def create(self, request: HttpRequest) -> HttpResponse:
        form = NewProjectForm(posted(request))
        if form.is_valid():
            with refusals_shown(form):
                project, secret = keys.create_project(form.cleaned_data["name"])
                self.log_addition(request, project, "Created.")
                return show_new_key(request, project, secret)
        return self.form_page(request, form, title="New project", button="Create project")

    def show(self, request: HttpRequest, row: Project) -> HttpResponse:
        title = row.name
        form = ProjectForm(posted(request), instance=row)
        if staff_member(request).is_superuser:
            members: Any = form.fields["members"]
            members.queryset = User.objects.filter(is_staff=True).order_by("username")
        else:
            del form.fields["members"]
        can_change = self.has_change_permission(request)
        for name, field in form.fields.items():
            # Shortening retention erases memory.
            erases = name in RETENTION and not may(request, ERASE_PEOPLE)
            field.disabled = erases or not can_change
        if form.is_valid():
            if question := _ask_before_shortening(request, form):
                return question
            with refusals_shown(form):
                keys.update_project(row, form.changes())
                return self.saved(request, row, form, "Saved the project.")
        return self.form_page(request, form, title=title, row=row, button=can_change and "Save")
