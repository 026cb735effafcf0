"""The search box. It posts, so that a person's id is in no address, history or access log."""

from contextlib import suppress
from typing import Any, NamedTuple

from django.db.models import Model
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from memory.models import ConversationThread, MemoryStore, MemoryTag
from pals.models import Conversation
from reliant.dashboard import access
from reliant.dashboard.base import url_of, visible
from reliant.dashboard.forms import searched_text
from reliant.dashboard.receipts import receipts_about
from reliant.dashboard.site import site
from reliant.lib.ids import digest
from reliant.privacy.models import Receipt
from reliant.privacy.near_matches import near_matches
from reliant.privacy.subjects import find_subject
from reliant.projects.errors import NotFound
from reliant.projects.models import EndUser
from reliant.projects.people import is_opted_out
from schemas.models import Execution

# What else has an id that someone may have been sent.
_BY_ID: tuple[type[Model], ...] = (
    ConversationThread,
    Execution,
    Conversation,
    MemoryStore,
    Receipt,
)


class _Pageless(NamedTuple):
    """An id in one project, where it has no person's page."""

    project_id: int
    project: str
    # Legacy tags are theirs by name, or they have talked to a PAL with memory off.
    has_rows: bool
    opted_out: bool


def _instead(request: HttpRequest, text: str, receipts: list[Receipt]) -> dict[str, Any]:
    """For an id that has no page: who may be meant, and where something is known of it."""
    near, pageless = [], []
    for project_id, name in access.project_names(request).items():
        near += [(person, name) for person in near_matches(project_id, text)]
        has_rows = False
        with suppress(NotFound):
            has_rows = bool(find_subject(project_id, text))
        opted_out = is_opted_out(project_id, text)
        if has_rows or opted_out or any(each.project_id == project_id for each in receipts):
            pageless.append(_Pageless(project_id, name, has_rows, opted_out))
    return {"near": near, "pageless": pageless, "known": any(each.has_rows for each in pageless)}


def find(request: HttpRequest) -> HttpResponse:
    text = searched_text(request)
    if not text:
        return site.render(request, "find", title="Find a person")
    people = list(visible(request, EndUser).filter(digest=digest(text)).select_related("project"))
    tags = list(visible(request, MemoryTag).filter(digest=digest(text)).select_related("project"))
    found = [*people, *tags] or [
        row for model in _BY_ID for row in visible(request, model).filter(pk=text.strip())
    ]
    receipts = receipts_about(request, text)
    # A person's page has their receipts, but only from their own project.
    if len(found) == 1 and all(people and each.project == people[0].project for each in receipts):
        return redirect(url_of(found[0]))
    context: dict[str, Any] = {"people": people, "tags": tags, "receipts": receipts}
    if not found and access.may(request, "projects.view_enduser"):
        context |= _instead(request, text, receipts)
    can_export = access.may(request, *access.VIEW_MEMORY)
    return site.render(
        request, "find", title="Find a person", text=text, can_export=can_export, **context
    )
