"""API keys. Nobody can make a key that may do more than they may."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse

from reliant.dashboard import access, lists
from reliant.dashboard.base import ProjectAdmin
from reliant.dashboard.forms import CallerId, Form, Switch, posted, refusals_shown
from reliant.dashboard.site import site
from reliant.dashboard.templatetags.dashboard import ago, badge, ident
from reliant.projects import keys
from reliant.projects.models import ApiKey, Project

# Any key can call a model as any end user, and so have it repeat their memory.
TO_MAKE_A_KEY = access.VIEW_MEMORY
TO_MAKE_A_MANAGING_KEY = (*access.EDIT_MEMORY, *access.ERASE_MEMORY, *access.EDIT_SETUP)


def _help(name: str) -> Any:
    field: Any = ApiKey._meta.get_field(name)
    return field.help_text


class KeyForm(Form):
    name = forms.CharField(max_length=100, required=False, help_text="What uses this key.")
    rate_limit = forms.IntegerField(
        min_value=1, max_value=10**9, required=False, help_text=_help("rate_limit")
    )
    can_manage = Switch(help_text=_help("can_manage"))


class NewKeyForm(KeyForm):
    end_user_id = CallerId(
        label="Bind to end user id",
        required=False,
        empty_value=None,
        help_text="For a desktop agent. The key then works only at /mcp, on this person's profile.",
    )


def show_new_key(request: HttpRequest, project: Project, secret: str) -> HttpResponse:
    return site.render(
        request,
        "secret",
        title=f"Your new key for {project}",
        secret=secret,
        text="Copy it now. No other page can show it, and this one is soon gone.",
    )


@admin.register(ApiKey)
class KeyAdmin(ProjectAdmin[ApiKey]):
    verbs = ("add", "change", "delete")
    heading = "API keys"
    intro = "Callers send one in the X-Reliant-Key header."
    empty_text = "Make a key to call the API."
    delete_label = "Revoke"
    delete_warning = "Calls with a revoked key are refused at once. This cannot be undone."
    list_display = ("key", "name", "project", "rights", "limit", "state", "created")
    list_prefetch = ("project", "binding")
    list_filter = (
        lists.project_filter(),
        lists.named_filter(
            "state",
            {"active": ("Active", Q(revoked_at=None)), "revoked": ("Revoked", ~Q(revoked_at=None))},
        ),
    )
    ordering = ("-pk",)

    created = lists.column("Created", "created_at", ago)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return super().has_add_permission(request) and access.may(request, *TO_MAKE_A_KEY)

    def key(self, key: ApiKey) -> str:
        return ident(str(key))

    def rights(self, key: ApiKey) -> str:
        if hasattr(key, "binding"):
            return badge("one person")
        return badge("manage" if key.can_manage else "call only")

    def limit(self, key: ApiKey) -> str:
        return f"{key.rate_limit:,} a minute" if key.rate_limit else "None"

    def state(self, key: ApiKey) -> str:
        return badge("revoked" if key.revoked_at else "active")

    def create(self, request: HttpRequest) -> HttpResponse:
        form = NewKeyForm(posted(request))
        form.ask_for_project(request)
        if not access.may(request, *TO_MAKE_A_MANAGING_KEY):
            field = form.fields["can_manage"]
            field.disabled = True
            field.help_text = "Only someone who may edit and erase everything can make such a key."
        if form.is_valid():
            with refusals_shown(form):
                key, secret = keys.create_key(**form.cleaned_data)
                self.log_addition(request, key, "Created.")
                return show_new_key(request, key.project, secret)
        return self.form_page(request, form, title="New API key", button="Create key")

    def show(self, request: HttpRequest, row: ApiKey) -> HttpResponse:
        form = KeyForm(posted(request), initial=vars(row))
        form.fields["can_manage"].disabled = True
        about = [str(row.project), "revoked" if row.revoked_at else "active"]
        if hasattr(row, "binding"):
            # The history keeps each change of a name, and this one may be the person's.
            form.fields["name"].disabled = True
            name = access.may(request, "projects.view_enduser") and row.binding.end_user.identifier
            about.append(f"bound to {name or 'one person'}")
        editable = self.has_change_permission(request) and not row.revoked_at
        if not editable:
            form.lock()
        if editable and form.is_valid():
            keys.update_key(row, form.changes())
            return self.saved(request, row, form, "Saved the key.")
        return self.form_page(
            request,
            form,
            title=f"Key {row.name} ({row})" if row.name else f"Key {row}",
            subtitle=" · ".join(about),
            row=row,
            button=editable and "Save",
            delete_label=not row.revoked_at and self.delete_label,
        )

    def describe(self, row: ApiKey) -> str:
        return f"{row.name or 'Unnamed key'} ({row}) in {row.project}"

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[ApiKey]) -> None:
        for key in queryset:
            keys.revoke_key(key)
            self.log_change(request, key, "Revoked.")
