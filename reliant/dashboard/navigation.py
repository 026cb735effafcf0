"""The menu: a section for each job, with a tab for each of its pages."""

from dataclasses import dataclass
from typing import NamedTuple

from django.http import HttpRequest
from django.urls import reverse

from reliant.dashboard.access import may, staff_member

SUPERUSER = "superuser"


class Tab(NamedTuple):
    label: str
    route: str
    permission: str | None


def _list(label: str, model: str, permission: str | None = None) -> Tab:
    app, name = model.split(".")
    return Tab(label, f"admin:{app}_{name}_changelist", permission or f"{app}.view_{name}")


SECTIONS = {
    "Home": [Tab("Home", "admin:index", None)],
    "Memory": [
        _list("People", "projects.enduser"),
        _list("Threads", "memory.conversationthread"),
        _list("Turns", "memory.turn"),
        _list("Stores", "memory.memorystore"),
        _list("Legacy tags", "memory.memorytag"),
    ],
    "Executions": [_list("Executions", "schemas.execution")],
    "Schemas": [_list("Schemas", "schemas.schema")],
    "PALs": [_list("PALs", "pals.pal"), _list("Conversations", "pals.conversation")],
    "Privacy": [_list("Receipts", "privacy.receipt")],
    "Settings": [
        _list("Projects", "projects.project"),
        _list("API keys", "projects.apikey"),
        _list("Webhooks", "webhooks.webhook"),
        _list("Deliveries", "webhooks.delivery"),
        _list("Staff", "auth.user", SUPERUSER),
        _list("Groups", "auth.group", SUPERUSER),
    ],
}


@dataclass
class Link:
    label: str
    url: str
    current: bool


def _allowed(request: HttpRequest, tab: Tab) -> bool:
    if tab.permission == SUPERUSER:
        return staff_member(request).is_superuser
    return tab.permission is None or may(request, tab.permission)


def _link(request: HttpRequest, tab: Tab) -> Link:
    url = reverse(tab.route)
    here = request.path == url if tab.route == "admin:index" else request.path.startswith(url)
    return Link(tab.label, url, here)


def menu(request: HttpRequest) -> dict[str, object]:
    """The sections that this user may open, the tabs of the current one, and the current tab."""
    sections, current_tabs = [], []
    for label, tabs in SECTIONS.items():
        if links := [_link(request, tab) for tab in tabs if _allowed(request, tab)]:
            current = any(link.current for link in links)
            sections.append(Link(label, links[0].url, current))
            current_tabs += links if current else []
    tab = next((link for link in current_tabs if link.current), None)
    return {"sections": sections, "tabs": current_tabs, "tab": tab}
