"""Visits each page on the projects of `seeds.dashboard`. It runs in `manage.py shell`."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from django.apps import apps
from django.contrib.auth.models import Group, User
from django.db.models import Model
from django.test import Client, RequestFactory
from django.urls import resolve

from benchmarks.harness.processes import BenchmarkError
from benchmarks.harness.provider import Provider
from benchmarks.harness.stopwatch import Stopwatch
from benchmarks.seeds.dashboard import STAFF, seed
from memory import stores
from memory.models import ConversationThread, MemoryStore, MemoryTag
from pals.models import Conversation, Pal
from reliant.dashboard.base import ProjectAdmin, list_url, site, url_of
from reliant.privacy.models import Receipt
from reliant.projects.models import ApiKey, EndUser, Project
from reliant.webhooks.models import Delivery, Webhook
from schemas.models import Schema

ROUNDS = 3
# Buttons, which change one row through the API's own function, and downloads.
NOT_PAGES = ("retry", "end", "pin_fact", "resend", "restore", "export", "by_id", "consent")


class Visit(NamedTuple):
    label: str
    url: str
    posted: dict[str, Any] | None = None


def _rows() -> dict[str, Model]:
    """One of each kind, and the largest."""
    thread = ConversationThread.objects.filter(kind="execute").latest("last_active_at")
    return {
        "caller": thread.end_user,
        "pupil": EndUser.objects.get(project__name="benchmark", identifier="user-0"),
        "person with large memories": EndUser.objects.get(identifier="anna"),
        "thread": thread,
        "turn": thread.turns.latest("created_at"),
        "execution": thread.end_user.execution_set.latest("created_at"),
        "schema": thread.schema,
        "PAL": Pal.objects.earliest("pk"),
        "short conversation": Conversation.objects.get(pk="c0"),
        "long conversation": Conversation.objects.get(pk="long0"),
        "small store": MemoryStore.objects.get(pk="ms0"),
        "large store": MemoryStore.objects.get(pk="anna"),
        "small tag": MemoryTag.objects.get(pk="t0"),
        "large own tag": MemoryTag.objects.get(pk="annas"),
        "large shared tag": MemoryTag.objects.get(pk="school"),
        "webhook": Webhook.objects.earliest("pk"),
        "delivery": Delivery.objects.earliest("pk"),
        "receipt": Receipt.objects.earliest("pk"),
        "key": ApiKey.objects.earliest("pk"),
        "project": Project.objects.earliest("pk"),
        "account": User.objects.get(),
        "group": Group.objects.earliest("pk"),
    }


def _subjects() -> list[Any]:
    return [site.get_model_admin(model) for model in apps.get_models() if site.is_registered(model)]


def _lists(request: Any, rows: dict[str, Model]) -> Iterator[Visit]:
    """Each list, far in, with the first and the last choice of each filter, and all selected."""
    picked = {"person": EndUser, "thread": ConversationThread, "store": MemoryStore}
    picked |= {"tag": MemoryTag, "webhook": Webhook}
    for subject in _subjects():
        model = subject.model
        url, name = list_url(model), f"List of {model._meta.verbose_name_plural}"
        yield Visit(name, url)
        yield Visit(f"{name}, page 100", f"{url}?p=100")
        yield Visit(f"{name}, searched", f"{url}?q=user-0")
        kinds: Any = subject.list_filter
        for kind in kinds:
            key = kind.parameter_name
            options = list(kind(request, {}, model, subject).lookup_choices)
            if key in picked:
                options = [
                    (row.pk, label) for label, row in rows.items() if type(row) is picked[key]
                ]
            elif len(options) > 5:
                options = [options[0], options[-1]]
            for at, (value, label) in enumerate(options):
                shown = f"choice {at + 1}" if key in ("pal", "schema") else label
                yield Visit(f"{name}, {key}: {shown}", f"{url}?{key}={value}")
        if subject.has_add_permission(request):
            yield Visit(f"New {model._meta.verbose_name}", f"{url}add/")
        if isinstance(subject, ProjectAdmin) and subject.has_delete_permission(request):
            ticked = {"_selected_action": model._default_manager.earliest("pk").pk}
            everything = {"action": "delete_selected", "select_across": "1", **ticked}
            yield Visit(f"{name}, all selected", url, everything)


def _of_bucket(name: str, bucket: MemoryStore | MemoryTag) -> Iterator[Visit]:
    fact = bucket.facts.earliest("pk").pk
    yield Visit(f"{name}, last page", f"{url_of(bucket)}?page=-1")
    yield Visit(f"{name}, history", f"{url_of(bucket)}?retired=1")
    yield Visit(f"{name}, searched", url_of(bucket, "search"), {"q": "refund"})
    yield Visit(f"{name}, a fact", url_of(bucket, "fact", fact))
    yield Visit(f"{name}, deleting a fact", url_of(bucket, "delete_fact", fact))
    if isinstance(bucket, MemoryStore) and (summary := bucket.timeline.first()):
        yield Visit(f"{name}, deleting a summary", url_of(bucket, "delete_summary", summary.pk))
    if isinstance(bucket, MemoryTag):
        yield Visit(f"{name}, migrating", url_of(bucket, "migrate"))


def _row_pages(request: Any, rows: dict[str, Model]) -> Iterator[Visit]:
    for label, row in rows.items():
        name = f"A {label}"
        yield Visit(name, url_of(row))
        yield Visit(f"{name}, changes", url_of(row, "history"))
        if site.get_model_admin(type(row)).has_delete_permission(request):
            yield Visit(f"{name}, deleting", url_of(row, "delete"))
        if isinstance(row, MemoryStore | MemoryTag):
            yield from _of_bucket(name, row)


def _other_pages(rows: dict[str, Any]) -> Iterator[Visit]:
    store, schema, draft = rows["large store"], rows["schema"], {"definition": '{"type": "object"}'}
    pin = (store.pins.first() or stores.add_pin(store, "Is vegan")).pk
    yield from (
        Visit("Home", "/admin/"),
        Visit("Home, 90 days", "/admin/?days=90"),
        Visit("Finding a person", "/admin/find/", {"q": "anna"}),
        Visit("Finding an unknown id", "/admin/find/", {"q": "USER-1"}),
        Visit("Finding receipts", f"{list_url(Receipt)}lookup/", {"q": "anna"}),
        Visit("A thread, searched", url_of(rows["thread"], "search"), {"q": "order"}),
        Visit("A long conversation, last page", f"{url_of(rows['long conversation'])}?page=-1"),
        Visit("An execution, deleting its content", url_of(rows["execution"], "delete_content")),
        Visit("New pin", url_of(store, "add_pin")),
        Visit("New pin in a profile", url_of(store.end_user, "pin")),
        Visit("Show why", url_of(store.end_user, "why"), {"door": "profile", "message": "refund"}),
        Visit("A pin", url_of(store, "edit_pin", pin)),
        Visit("A pin, deleting", url_of(store, "remove_pin", pin)),
        Visit("A schema, versions", url_of(schema, "version_list")),
        Visit("A schema, one version", url_of(schema, "one_version", 2)),
        Visit("A schema, playground", url_of(schema, "try_out")),
        Visit("A schema, checked", url_of(schema, "check_edit"), draft),
        Visit("New schema, checked", f"{list_url(Schema)}add/check/", draft),
        Visit("A webhook, new secret", url_of(rows["webhook"], "replace_secret")),
        Visit("An account, new password", f"{list_url(User)}{rows['account'].pk}/password/"),
    )


def _require_every_page(visits: list[Visit]) -> None:
    names = {url.name for subject in _subjects() for url in subject.urls if url.name}
    # Django routes adding and deleting also where they are not offered.
    pages = {name for name in names if not name.endswith((*NOT_PAGES, "_add", "_delete"))}
    if missed := pages - {resolve(urlsplit(visit.url).path).url_name for visit in visits}:
        raise BenchmarkError(f"These pages are not visited: {sorted(missed)}")


def all_visits(staff: User) -> list[Visit]:
    request, rows = RequestFactory().get("/"), _rows()
    request.user = staff
    visits = [*_other_pages(rows), *_lists(request, rows), *_row_pages(request, rows)]
    _require_every_page(visits)
    return visits


def send(client: Client, visit: Visit) -> None:
    response = client.post(visit.url, visit.posted) if visit.posted else client.get(visit.url)
    too_many = b"Too many at once" in response.content
    if response.status_code not in (200, 302) and not too_many:
        raise BenchmarkError(f"{visit.url}: {response.status_code}")


def signed_in() -> tuple[Client, User]:
    client, staff = Client(headers={"host": "localhost"}), User.objects.get(username=STAFF)
    client.force_login(staff)
    return client, staff


def measure(size: int, provider: Provider) -> dict[str, list[float]]:
    seed(size)
    (client, staff), watch = signed_in(), Stopwatch()
    for visit in all_visits(staff):
        for _ in range(ROUNDS):
            watch.timed(visit.label, partial(send, client, visit))
    return watch.figures()
