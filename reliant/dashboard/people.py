"""People: everything about one person on one page, with Export, Erase and their consent."""

from collections import Counter, defaultdict
from typing import Any

from django.contrib import admin
from django.core.exceptions import PermissionDenied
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
from reliant.dashboard import access, lists, privacy_actions, why
from reliant.dashboard.base import (
    ProjectAdmin,
    list_url,
    row_page,
    url_of,
    visible,
)
from reliant.dashboard.facts import TextForm
from reliant.dashboard.forms import CallerId, Form, posted, refusals_shown
from reliant.dashboard.receipts import labelled, receipts_about
from reliant.dashboard.site import site
from reliant.dashboard.tags import tags_of
from reliant.dashboard.templatetags.dashboard import ago, ident
from reliant.lib import sql
from reliant.lib.ids import digest
from reliant.privacy.models import Action
from reliant.privacy.preview import count_holdings
from reliant.privacy.subjects import together
from reliant.projects.models import EndUser
from reliant.projects.people import lock_people
from schemas.models import CallKind, Execution

LISTED = 8
_CALLS_LISTED = (CallKind.EXECUTE, CallKind.RELAY)
# What lists load with their rows, and a person's page does not need.
_KNOWN_HERE = ("project", "end_user", "thread__end_user", "owner")


class NamedPerson(Form):
    identifier = CallerId()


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
    delete_warning = privacy_actions.ERASURE_WARNING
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

    person = lists.column("Person", "identifier", ident)
    thread_total = lists.column("Threads", "threads_n", lists.total)
    store_total = lists.column("Stores", "stores_n", lists.total)
    first_seen = lists.column("First seen", "created_at", ago)

    def stored(self) -> QuerySet[EndUser]:
        return EndUser.objects.filter(erased_at=None).exclude(identifier="")

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> Any:
        return queryset.filter(digest=digest(search_term)) if search_term else queryset, False

    def narrow(self, request: HttpRequest, rows: Any, count: int) -> Any:
        if request.GET.get("q"):
            return rows.order_by("project")
        return super().narrow(request, rows, count)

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
        return privacy_actions.export(request, row.project_id, row.identifier)

    @row_page("consent", post_only=True)
    def consent(self, request: HttpRequest, row: EndUser) -> HttpResponse:
        return privacy_actions.choose_memory(request, row.project_id, row.identifier, url_of(row))

    def delete_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> Any:
        row = self.row(request, object_id, "delete")
        return privacy_actions.erase(request, row.project_id, row.identifier, back=url_of(row))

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
            return privacy_actions.export(request, project_id, identifier)
        if "memory" in request.POST:
            return privacy_actions.choose_memory(request, project_id, identifier)
        return privacy_actions.erase(request, project_id, identifier, back=list_url(EndUser))

    def describe(self, row: EndUser) -> str:
        return format_html("{} in {}", ident(row.identifier, 160), row.project)

    def deletion_counts(self, rows: QuerySet[EndUser]) -> dict[str, int]:
        people: dict[int, dict[str, int]] = defaultdict(dict)
        for project_id, identifier, pk in rows.values_list("project_id", "identifier", "pk"):
            people[project_id][identifier] = pk
        subjects = (subject for each in people.items() for subject in together(*each))
        return labelled(sum(map(count_holdings, subjects), Counter()))

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[EndUser]) -> None:
        privacy_actions.erase_all(request, queryset)
