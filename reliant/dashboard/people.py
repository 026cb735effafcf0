"""People: everything about one person on one page, with Export, Erase and their consent."""

import time
from collections import Counter, defaultdict
from contextlib import suppress
from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import BadRequest, PermissionDenied
from django.db.models import Model, Q, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect
from django.urls import URLPattern, path
from django.utils.html import format_html

from memory import facts, stores
from memory.models import MAX_PIN_CHARS, ConversationThread, MemoryStore, MemoryTag
from memory.models.threads import PLAIN_THREADS
from pals.models import Conversation
from reliant.dashboard import access, lists, why
from reliant.dashboard.base import (
    ProjectAdmin,
    counted,
    list_url,
    row_page,
    url_of,
    visible,
)
from reliant.dashboard.confirmations import unanswered
from reliant.dashboard.facts import TextForm
from reliant.dashboard.forms import CallerId, Form, posted, refusals_shown
from reliant.dashboard.receipts import labelled, receipts_about
from reliant.dashboard.repeats import first_sent_at
from reliant.dashboard.site import site
from reliant.dashboard.tags import tags_of
from reliant.dashboard.templatetags.dashboard import ago, ident
from reliant.lib import sql
from reliant.lib.ids import digest
from reliant.privacy import erasure
from reliant.privacy.consent import set_consent
from reliant.privacy.downloads import person_download
from reliant.privacy.export import export_person
from reliant.privacy.models import Action, Receipt
from reliant.privacy.preview import count_holdings, preview_erasure
from reliant.privacy.receipts import Actor, receipts_for
from reliant.privacy.subjects import together
from reliant.projects.errors import NotFound
from reliant.projects.models import EndUser
from reliant.projects.people import is_opted_out, lock_people
from schemas.models import CallKind, Execution

LISTED = 8
# What lists load with their rows, and a person's page does not need.
_CALLS_LISTED = (CallKind.EXECUTE, CallKind.RELAY)
_KNOWN_HERE = ("project", "end_user", "thread__end_user", "owner")
_WARNING = (
    "Everything of theirs in the project is deleted, and a receipt is kept. This cannot be undone."
)


class NamedPerson(Form):
    identifier = CallerId()


def _actor(request: HttpRequest) -> Actor:
    return Actor.staff(access.staff_member(request).username)


def _export(request: HttpRequest, project_id: int, identifier: str) -> HttpResponseBase:
    access.require(request, *access.VIEW_MEMORY)
    actor, receipt = _actor(request), None
    if since := first_sent_at(request):
        theirs = receipts_for(project_id, identifier).filter(action=Action.EXPORT, actor=actor.name)
        receipt = theirs.filter(created_at__gte=since).last()
    return person_download(export_person(project_id, identifier, actor, receipt=receipt))


def _erase(request: HttpRequest, project_id: int, identifier: str, back: str) -> HttpResponse:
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
        warning=_WARNING,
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


def _choose(request: HttpRequest, project_id: int, identifier: str) -> Receipt:
    access.require(request, access.ERASE_PEOPLE)
    if (choice := request.POST.get("memory")) not in ("on", "off"):
        raise BadRequest
    receipt = set_consent(project_id, identifier, choice == "on", _actor(request))
    messages.success(request, f"Memory is {choice} for them.")
    return receipt


def _to_receipt(request: HttpRequest, receipt: Receipt) -> HttpResponse:
    sees_receipts = access.may(request, "privacy.view_receipt")
    return redirect(url_of(receipt) if sees_receipts else list_url(EndUser))


def _profile_card(request: HttpRequest, person: EndUser) -> dict[str, Any]:
    profile = visible(request, MemoryStore, picked=True).filter(end_user=person, pal=None).first()
    if profile is None:
        return {}
    latest = list(facts.current_facts(profile).order_by("-said_at", "-pk")[: LISTED + 1])
    return {
        "profile": profile,
        "pins": profile.pins.all(),
        "facts": latest[:LISTED],
        "more_facts": len(latest) > LISTED,
    }


@admin.register(EndUser)
class PersonAdmin(ProjectAdmin[EndUser]):
    newest_by = "created_at"
    verbs = ("delete",)
    intro = "Everyone whom a call or a conversation has named, the newest first."
    empty_text = "Someone appears here with the first call that has their end_user_id."
    delete_label = "Erase"
    delete_warning = _WARNING
    bulk_limit = 1000
    change_list_template = "dashboard/people.html"
    list_display = ("person", "project", "thread_total", "store_total", "first_seen")
    list_prefetch = ("project",)
    list_counts = {
        "threads_n": lists.count_of(ConversationThread, "end_user", kind__in=PLAIN_THREADS),
        "stores_n": lists.count_of(MemoryStore, "end_user", pal__isnull=False),
    }
    list_filter = (lists.project_filter(), lists.age_filter("added", "created_at"))
    ordering = ("-created_at", "-id")

    def stored(self) -> QuerySet[EndUser]:
        return EndUser.objects.filter(erased_at=None).exclude(identifier="")

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> Any:
        return queryset.filter(digest=digest(search_term)) if search_term else queryset, False

    def narrow(self, request: HttpRequest, rows: Any, count: int) -> Any:
        if request.GET.get("q"):
            return rows.order_by("project")
        return super().narrow(request, rows, count)

    def person(self, person: EndUser) -> str:
        return ident(person.identifier)

    @admin.display(description="Threads")
    def thread_total(self, person: Any) -> str:
        return f"{person.threads_n or 0:,}"

    @admin.display(description="Stores")
    def store_total(self, person: Any) -> str:
        return f"{person.stores_n or 0:,}"

    def first_seen(self, person: EndUser) -> str:
        return ago(person.created_at)

    def show(self, request: HttpRequest, row: EndUser) -> HttpResponse:
        theirs: dict[str, tuple[type[Model], Q]] = {
            "threads": (ConversationThread, Q(end_user=row)),
            "stores": (MemoryStore, Q(end_user=row, pal__isnull=False)),
            "tags": (MemoryTag, tags_of(row.pk)),
            "conversations": (Conversation, Q(pk__in=row.parties.values("thread"))),
            "executions": (Execution, Q(end_user=row, kind__in=_CALLS_LISTED)),
        }
        sections = {}
        for name, (model, match) in theirs.items():
            subject: Any = site.get_model_admin(model)
            found = visible(request, model, picked=True).filter(match).order_by(*subject.ordering)
            ids = list(found.values_list("pk", flat=True)[: LISTED + 1])
            more = len(ids) > LISTED and f"{list_url(model)}?person={row.pk}"
            rows = subject.listed(ids[:LISTED], without=_KNOWN_HERE)
            if more and model is Execution and found.filter(kind=CallKind.RELAY).exists():
                more += "&kind=all"
            sections[name] = {"rows": rows, "more": more}
        receipts = receipts_about(request, row.identifier, row.project)
        return self.render(
            request,
            "person",
            title="Person",
            row=row,
            can_export=access.may(request, *access.VIEW_MEMORY),
            receipts=receipts,
            erasure=next((each for each in receipts if each.action == Action.ERASE), None),
            nothing=not any(section["rows"] for section in sections.values()),
            pin_chars=MAX_PIN_CHARS,
            **_profile_card(request, row),
            **why.context_for(request, row),
            **sections,
        )

    @row_page("why")
    def why(self, request: HttpRequest, row: EndUser) -> HttpResponse:
        if not (context := why.context_for(request, row)):
            raise PermissionDenied
        return self.render(request, "why", title="Show why", row=row, **context)

    @row_page("pin")
    def pin(self, request: HttpRequest, row: EndUser) -> HttpResponse:
        """To their profile, which is made if need be."""
        its_admin: Any = site.get_model_admin(MemoryStore)
        its_admin.require(request, "change")
        form = TextForm(posted(request))
        if form.is_valid():
            with refusals_shown(form), sql.atomic():
                # Or the id of someone who was just erased would be stored again.
                if not lock_people([row.pk]):
                    raise Http404
                profile, _ = stores.ensure_store(row.project_id, None, row.identifier)
                stores.add_pin(profile, form.cleaned_data["memory"])
                done: HttpResponse = its_admin.done(
                    request, profile, "Pinned a memory.", url_of(row)
                )
                return done
        return self.form_page(request, form, title="New pin", button="Pin", back=url_of(row))

    @row_page("export", post_only=True)
    def export(self, request: HttpRequest, row: EndUser) -> Any:
        return _export(request, row.project_id, row.identifier)

    @row_page("consent", post_only=True)
    def consent(self, request: HttpRequest, row: EndUser) -> HttpResponse:
        _choose(request, row.project_id, row.identifier)
        return redirect(url_of(row))

    def delete_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> Any:
        row = self.row(request, object_id, "delete")
        return _erase(request, row.project_id, row.identifier, back=url_of(row))

    def get_urls(self) -> list[URLPattern]:
        view = site.admin_view(self.by_id)
        by_id = path("by-id/<int:project_id>/", view, name="projects_enduser_by_id")
        return [by_id, *super().get_urls()]

    def by_id(self, request: HttpRequest, project_id: int) -> HttpResponseBase:
        """For someone with no page: they were erased, or only legacy tags' names know them."""
        access.require(request, "projects.view_enduser")
        if request.method != "POST" and project_id in access.project_names(request):
            return redirect("admin:find")
        form = NamedPerson(request.POST)
        if project_id not in access.project_names(request) or not form.is_valid():
            raise Http404
        identifier = form.cleaned_data["identifier"]
        if "export" in request.POST:
            return _export(request, project_id, identifier)
        if "memory" in request.POST:
            return _to_receipt(request, _choose(request, project_id, identifier))
        return _erase(request, project_id, identifier, back=list_url(EndUser))

    def describe(self, row: EndUser) -> str:
        return format_html("{} in {}", ident(row.identifier, 160), row.project)

    def deletion_counts(self, rows: QuerySet[EndUser]) -> dict[str, int]:
        people: dict[int, dict[str, int]] = defaultdict(dict)
        for project_id, identifier, pk in rows.values_list("project_id", "identifier", "pk"):
            people[project_id][identifier] = pk
        subjects = (subject for each in people.items() for subject in together(*each))
        return labelled(sum(map(count_holdings, subjects), Counter()))

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[EndUser]) -> None:
        """All become unreachable first. What is not deleted in time is left to the background."""
        deadline = time.monotonic() + erasure.PATIENCE_SECONDS
        receipts = []
        for project_id, identifier in list(queryset.values_list("project_id", "identifier")):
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
