"""Staff accounts and groups. Only superusers reach them, so nobody can raise their own rights."""

from typing import Any

from axes.utils import reset
from django import forms
from django.contrib import admin, messages
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.forms import AdminPasswordChangeForm, UserChangeForm
from django.contrib.auth.models import Group, Permission, User
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import Http404, HttpRequest

from reliant.dashboard.access import GROUPS, permissions_named, staff_member
from reliant.dashboard.base import url_of
from reliant.dashboard.confirmations import unanswered
from reliant.dashboard.edits import Editing
from reliant.dashboard.forms import ModelForm
from reliant.dashboard.lists import ListAdmin
from reliant.dashboard.templatetags.dashboard import ago, badge
from reliant.lib.text import storable
from reliant.projects.models import Project

admin.site.unregister([User, Group])


class PermissionsField(forms.ModelMultipleChoiceField[Permission]):
    widget = forms.CheckboxSelectMultiple

    def label_from_instance(self, obj: Permission) -> str:
        return obj.name


class SuperusersOnly(ListAdmin[Any]):
    form: Any = ModelForm
    filter_horizontal = ()
    list_filter = ()

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return staff_member(request).is_superuser

    has_add_permission = has_change_permission = has_view_permission
    has_delete_permission = has_view_permission

    def construct_change_message(
        self, request: HttpRequest, form: Any, formsets: Any, add: bool = False
    ) -> Any:
        if add or not isinstance(form, Editing):
            return super().construct_change_message(request, form, formsets, add)
        return form.history() or "There was nothing to change."

    def formfield_for_manytomany(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if db_field.related_model is Group:
            return forms.ModelMultipleChoiceField(
                Group.objects.order_by("pk"), widget=forms.CheckboxSelectMultiple, required=False
            )
        in_use = [each.pk for each in permissions_named(GROUPS["Manager"])]
        return PermissionsField(Permission.objects.filter(pk__in=in_use), required=False)

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        # Without Django's wrapper, whose "add another" links open pop-ups.
        if db_field.many_to_many:
            return self.formfield_for_manytomany(db_field, request)
        return super().formfield_for_dbfield(db_field, request, **kwargs)


class StaffForm(Editing, UserChangeForm[User]):
    projects = forms.ModelMultipleChoiceField(
        Project.objects.order_by("name"),
        widget=forms.CheckboxSelectMultiple,
        required=False,
        help_text="They see nothing of any other project, unless they are a superuser.",
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["projects"] = list(self.instance.projects.all())

    def clean(self) -> dict[str, Any] | None:
        needed = dict.fromkeys(("is_active", "is_staff", "is_superuser"), True)
        if taken := [name for name in needed if not self.cleaned_data.get(name)]:
            # Locked until Django's view commits, or two could each demote the other.
            superusers = User.objects.filter(**needed).select_for_update(no_key=True).order_by("pk")
            if list(superusers) == [self.instance]:
                problem = "This is the last active superuser. Make another one first."
                self.add_error(taken[0], problem)
        return super().clean()


class PasswordForm(AdminPasswordChangeForm):  # type: ignore[type-arg]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # It offers other ways to sign in, and there are none.
        self.fields.pop("usable_password", None)


@admin.register(User)
class StaffAdmin(SuperusersOnly, auth_admin.UserAdmin[User]):
    heading = "Staff"
    intro = "Who can sign in. A group says what they may do, and their projects say where."
    form = StaffForm
    change_password_form = PasswordForm
    actions = ["unlock"]
    list_display = ("username", "email", "role", "project_list", "last_seen")
    list_prefetch = ("groups", "projects")
    fieldsets = (
        ("Account", {"fields": ("username", "password", "email", "is_active", "is_staff")}),
        ("Access", {"fields": ("projects", "groups", "is_superuser")}),
        ("Further permissions", {"fields": ("user_permissions",), "classes": ["collapse"]}),
    )
    add_fieldsets = ((None, {"fields": ("username", "password1", "password2")}),)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """An account is deactivated instead, so that the history keeps who did what."""
        return False

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        obj.is_staff = obj.is_staff or not change
        super().save_model(request, obj, form, change)
        if change:
            obj.projects.set(form.cleaned_data["projects"])

    def role(self, user: User) -> str:
        if not (user.is_active and user.is_staff):
            return badge("no access")
        return "Superuser" if user.is_superuser else ", ".join(map(str, user.groups.all()))

    @admin.display(description="Projects")
    def project_list(self, user: User) -> str:
        return "All" if user.is_superuser else ", ".join(map(str, user.projects.all()))

    def last_seen(self, user: User) -> str:
        return ago(user.last_login) if user.last_login else "Never"

    @admin.action(description="Unlock login")
    def unlock(self, request: HttpRequest, users: QuerySet[User]) -> None:
        for user in users:
            reset(username=user.username)
        messages.success(request, "Their failed logins are forgotten.")


@admin.register(Group)
class GroupAdmin(SuperusersOnly):
    heading = "Groups"
    intro = "Sets of permissions. Editing or deleting a thing also needs permission to view it."
    actions = None
    ordering = ("pk",)

    def delete_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> Any:
        if not self.has_delete_permission(request):
            raise PermissionDenied
        if (group := self.get_object(request, storable(object_id))) is None:
            raise Http404
        members = list(group.user_set.values_list("pk", flat=True))
        return unanswered(
            request,
            rows=members,
            counts={"Members": len(members)},
            title=f"Delete the group {group}?",
            warning="Its members lose the permissions that it gave them. A ready-made group comes "
            "back, with no members, at the server's next start.",
            button="Delete the group",
            back=url_of(group),
        ) or super().delete_view(request, object_id, extra_context)
