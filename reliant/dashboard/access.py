"""Who may do what, and in which projects."""

from collections.abc import Iterable
from typing import Any, cast

from django.apps import apps
from django.contrib.auth.management import create_permissions
from django.contrib.auth.models import Group, Permission, User
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest

from reliant.lib import sql
from reliant.projects.models import Project

READ_THREADS = "memory.view_conversationthread"
ERASE_PEOPLE = "projects.delete_enduser"

VIEW_MEMORY = (
    "projects.view_enduser",
    READ_THREADS,
    "memory.view_turn",
    "schemas.view_execution",
    "pals.view_conversation",
    "memory.view_memorystore",
    "memory.view_memorytag",
)
EDIT_MEMORY = ("pals.change_conversation", "memory.change_memorystore", "memory.change_memorytag")
ERASE_MEMORY = (
    ERASE_PEOPLE,
    "memory.delete_conversationthread",
    "memory.delete_turn",
    "pals.delete_conversation",
    "memory.delete_memorystore",
    "memory.delete_memorytag",
)
VIEW_SETUP = (
    "projects.view_project",
    "projects.view_apikey",
    "schemas.view_schema",
    "pals.view_pal",
    "privacy.view_receipt",
    "webhooks.view_webhook",
    "webhooks.view_delivery",
)
EDIT_SETUP = tuple(
    f"{app}.{verb}_{model}"
    for app, model in [
        ("schemas", "schema"),
        ("pals", "pal"),
        ("projects", "apikey"),
        ("webhooks", "webhook"),
    ]
    for verb in ("add", "change", "delete")
)

_VIEWER = VIEW_MEMORY + VIEW_SETUP
GROUPS = {
    "Viewer": _VIEWER,
    "Support": _VIEWER + EDIT_MEMORY + ERASE_MEMORY,
    "Developer": _VIEWER + EDIT_MEMORY + EDIT_SETUP,
    "Manager": (*_VIEWER, *EDIT_MEMORY, *ERASE_MEMORY, *EDIT_SETUP, "projects.change_project"),
}


def staff_member(request: HttpRequest) -> User:
    return cast(User, request.user)


def may(request: HttpRequest, *permissions: str) -> bool:
    return staff_member(request).has_perms(permissions)


def require(request: HttpRequest, *permissions: str) -> None:
    if not may(request, *permissions):
        raise PermissionDenied


def projects_of(request: HttpRequest) -> QuerySet[Project]:
    user = staff_member(request)
    projects = Project.objects.all() if user.is_superuser else Project.objects.filter(members=user)
    return projects.order_by("name")


def project_names(request: HttpRequest) -> dict[int, str]:
    """The projects that this request may see, read once."""
    if "dashboard.projects" not in request.META:
        request.META["dashboard.projects"] = dict(projects_of(request).values_list("pk", "name"))
    return cast(dict[int, str], request.META["dashboard.projects"])


def chosen_projects(request: HttpRequest) -> list[int]:
    """The one that the address's filter names, if the user may see it."""
    return [pk for pk in project_names(request) if str(pk) == request.GET.get("project")]


def permissions_named(names: Iterable[str]) -> list[Permission]:
    wanted = set(names)
    known = Permission.objects.select_related("content_type")
    return [each for each in known if f"{each.content_type.app_label}.{each.codename}" in wanted]


def create_groups(**signal: Any) -> None:
    """Make the ready-made groups. One that exists is left as its operator has it."""
    for app in apps.get_app_configs():
        # Of the models migrated so far, so that one which has yet to move gets no second set.
        create_permissions(app, verbosity=0, apps=signal.get("apps", apps))
    with sql.atomic():
        for name, permissions in GROUPS.items():
            group, created = Group.objects.get_or_create(name=name)
            if created:
                group.permissions.set(permissions_named(permissions))
