"""Exporting and erasing people, and turning their memory off, as a member of staff."""

import time
from contextlib import suppress

from django.contrib import messages
from django.core.exceptions import BadRequest
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect

from reliant.dashboard import access
from reliant.dashboard.base import (
    counted,
    list_url,
    url_of,
)
from reliant.dashboard.confirmations import unanswered
from reliant.dashboard.receipts import labelled
from reliant.dashboard.repeats import first_sent_at
from reliant.privacy import erasure
from reliant.privacy.consent import set_consent
from reliant.privacy.downloads import person_download
from reliant.privacy.export import export_person
from reliant.privacy.models import Action, Receipt
from reliant.privacy.preview import preview_erasure
from reliant.privacy.receipts import Actor, receipts_for
from reliant.projects.errors import NotFound
from reliant.projects.models import EndUser
from reliant.projects.people import is_opted_out

ERASURE_WARNING = (
    "Everything of theirs in the project is deleted, and a receipt is kept. This cannot be undone."
)


def _actor(request: HttpRequest) -> Actor:
    return Actor.staff(access.staff_member(request).username)


def export(request: HttpRequest, project_id: int, identifier: str) -> HttpResponseBase:
    access.require(request, *access.VIEW_MEMORY)
    actor, receipt = _actor(request), None
    if since := first_sent_at(request):
        theirs = receipts_for(project_id, identifier).filter(action=Action.EXPORT, actor=actor.name)
        receipt = theirs.filter(created_at__gte=since).last()
    return person_download(export_person(project_id, identifier, actor, receipt=receipt))


def erase(request: HttpRequest, project_id: int, identifier: str, back: str) -> HttpResponse:
    access.require(request, access.ERASE_PEOPLE)
    preview = preview_erasure(project_id, identifier)
    if question := unanswered(
        request,
        rows=[each["id"] for each in preview.unattributed],
        template="erase",
        title="Erase a person",
        identifier=identifier,
        project=access.project_names(request)[project_id],
        preview=preview,
        counts=labelled(preview.counts),
        warning=ERASURE_WARNING,
        button="Erase this person",
        opted_out=is_opted_out(project_id, identifier),
        back=back,
    ):
        return question
    opt_out = "memory_off" in request.POST
    receipt = erasure.erase_person(project_id, identifier, _actor(request), opt_out=opt_out)
    unfinished = "They can no longer be reached, and the rest is being deleted in the background."
    messages.success(request, "Erased." if receipt.completed_at else unfinished)
    if opt_out:
        messages.success(request, "Memory is off for them.")
    return _to_receipt(request, receipt)


def choose_memory(
    request: HttpRequest, project_id: int, identifier: str, page: str = ""
) -> HttpResponse:
    """It leads back to their `page` or, if they have none, to the receipt."""
    access.require(request, access.ERASE_PEOPLE)
    if (choice := request.POST.get("memory")) not in ("on", "off"):
        raise BadRequest
    # Its button takes the place of the one that turns memory off, where a second click lands.
    if choice == "on" and (
        question := unanswered(
            request,
            title="Turn memory on?",
            named=[identifier],
            warning="Their calls are stored again, and what is stored of them is shown to models.",
            button="Turn memory on",
            back=page or list_url(EndUser),
        )
    ):
        return question
    receipt = set_consent(project_id, identifier, choice == "on", _actor(request))
    messages.success(request, f"Memory is {choice} for them.")
    return redirect(page) if page else _to_receipt(request, receipt)


def _to_receipt(request: HttpRequest, receipt: Receipt) -> HttpResponse:
    sees_receipts = access.may(request, "privacy.view_receipt")
    return redirect(url_of(receipt) if sees_receipts else list_url(EndUser))


def erase_all(request: HttpRequest, people: QuerySet[EndUser]) -> None:
    """All become unreachable first. What is not deleted in time is left to the background."""
    deadline = time.monotonic() + erasure.PATIENCE_SECONDS
    receipts = []
    for project_id, identifier in list(people.values_list("project_id", "identifier")):
        # Someone else has erased them in the meantime.
        with suppress(NotFound):
            receipts.append(erasure.begin_erasure(project_id, identifier, _actor(request)))
    if (patience := deadline - time.monotonic()) > 0:
        receipts = erasure.finish_erasures(receipts, patience=patience)
    if unfinished := sum(not receipt.completed_at for receipt in receipts):
        messages.warning(request, f"{unfinished:,} of these erasures go on in the background.")
    if unclear := sum(bool(receipt.unattributed) for receipt in receipts):
        messages.warning(
            request,
            f"For {counted(unclear, 'person', 'people')}, some memories could not be "
            "attributed and were left. Their receipts list them for you to look at.",
        )
