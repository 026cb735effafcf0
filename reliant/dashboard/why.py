"""Show why: what a model would be sent for a message, by the code that a real call runs."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from django import forms
from django.http import HttpRequest

from memory import execute, explaining, profiles, queries
from memory.caching import lay_out
from memory.loading import load
from memory.models import ConversationThread, MemoryStore, MemoryTag, ThreadKind, Turn
from memory.prompt import Memory
from memory.search.turns import ThreadState
from pals import queries as pal_queries
from pals import respond
from pals.api.replies import MAX_MESSAGE_CHARS
from pals.models import Conversation, Pal
from reliant import llm
from reliant.dashboard import access
from reliant.dashboard.base import url_of
from reliant.dashboard.forms import Form, LongText, posted, refusals_shown
from reliant.lib.ids import new_id
from reliant.lib.text import storable
from reliant.projects.errors import NotFound
from reliant.projects.models import EndUser
from schemas.models import Schema
from schemas.task import compiled

# Of each kind, the latest.
MAX_DOORS = 100

_STORES, _CONVERSATIONS = "memory.view_memorystore", "pals.view_conversation"
# A profile shows what is not learned yet, from threads and conversations alike.
_PROFILE = (_STORES, _CONVERSATIONS, access.READ_THREADS)
# Of a PAL: read only for the one that is chosen.
_LARGE = ("system_prompt", "context", "greeting", "extras")


class Loaded(NamedTuple):
    memory: Memory
    # None if the user may not view the schema or PAL that it is from.
    system: str | None = ""
    examples: list[llm.Message] = []
    # A PAL's, which decides where its memory goes.
    model: llm.ModelRef | None = None


class Door(NamedTuple):
    key: str
    label: str
    permissions: tuple[str, ...]
    load: Callable[[HttpRequest, str], Loaded]


class WhyForm(Form):
    edits = False

    door = forms.ChoiceField(label="Sent to")
    message = LongText(rows=3, required=True, max_length=MAX_MESSAGE_CHARS)


def _of_schema(
    person: EndUser, schema: Schema, external_id: str, request: HttpRequest, said: str
) -> Loaded:
    scope = queries.read_scope(person.project_id, schema.slug, person.identifier, external_id, True)
    if scope is None:
        raise NotFound("Schema")
    memory = execute.load_for(scope, said, recall=scope.memory_recall)
    if not access.may(request, "schemas.view_schema"):
        return Loaded(memory, None)
    _, task = compiled(scope.version_pk)
    return Loaded(memory, task.system, task.examples)


def _of_pal(
    read: Callable[[], pal_queries.ConversationState], request: HttpRequest, said: str
) -> Loaded:
    state = read()
    system = state.system_prompt if access.may(request, "pals.view_pal") else None
    try:
        model = llm.configured_model(state.model)
    except llm.ProviderError:
        model = None
    return Loaded(respond.load_for(state, said, model), system, model=model)


def _of_profile(person: EndUser, request: HttpRequest, said: str) -> Loaded:
    return Loaded(load(said, ThreadState("", 0, 0), buckets=profiles.read(person.pk)))


def _schema_doors(person: EndUser) -> Iterator[Door]:
    threads = person.threads.filter(schema__is_active=True).select_related("schema")
    places: list[tuple[str, Any, str, str]] = [
        (each.pk, each.schema, each.external_id, each.external_id[:60] or "default thread")
        for each in threads.order_by("-last_active_at")[:MAX_DOORS]
    ]
    sharing = Schema.objects.filter(project=person.project_id, is_active=True, memory_profile=True)
    # No thread has that external id.
    places += [
        (f"schema-{schema.pk}", schema, new_id(), "a new thread")
        for schema in sharing.order_by("slug")[:MAX_DOORS]
    ]
    for key, schema, external_id, which in places:
        needs = _PROFILE if schema.memory_profile else (access.READ_THREADS,)
        loads = partial(_of_schema, person, schema, external_id)
        yield Door(key, f"{schema.slug}: {which}", needs, loads)


def _pal_doors(person: EndUser) -> Iterator[Door]:
    def door(key: str, pal: Pal, which: str, read: Any, *also: str) -> Door:
        needs = _PROFILE if pal.memory_profile else (_STORES, _CONVERSATIONS)
        return Door(key, f"{pal}: {which}", (*needs, *also), partial(_of_pal, read))

    theirs = Conversation.objects.filter(pk__in=person.parties.values("thread"))
    active = theirs.filter(ended_at=None, pal__is_active=True).select_related("pal")
    active = active.defer("context", *(f"pal__{name}" for name in _LARGE))
    for each in active.order_by("-created_at")[:MAX_DOORS]:
        read = partial(respond.active_conversation, person.project_id, each.pk)
        tags = () if each.store_id else ("memory.view_memorytag",)
        which = f"the conversation begun {each.created_at:%d %b, %H:%M} UTC"
        yield door(each.pk, each.pal, which, read, *tags)
    pals = Pal.objects.filter(project=person.project_id, is_active=True).defer(*_LARGE)
    for pal in pals.order_by("name", "pk")[:MAX_DOORS]:
        unstarted = partial(pal_queries.read_unstarted, pal, person.pk)
        yield door(f"pal-{pal.pk}", pal, "a new conversation", unstarted)


def _doors(request: HttpRequest, person: EndUser) -> dict[str, list[Door]]:
    """By their heading. Only those whose memory the user may view."""
    alone = Door("profile", "The profile alone", _PROFILE, partial(_of_profile, person))
    every = {"Schemas": _schema_doors(person), "PALs": _pal_doors(person), "Profile": iter([alone])}
    allowed = {
        heading: [door for door in doors if access.may(request, *door.permissions)]
        for heading, doors in every.items()
    }
    return {heading: doors for heading, doors in allowed.items() if doors}


def context_for(request: HttpRequest, person: EndUser) -> dict[str, Any]:
    """The form, if any door is open to the user, and its answer once it is sent."""
    if not (doors := _doors(request, person)):
        return {}
    form = WhyForm(posted(request))
    choice: Any = form.fields["door"]
    choice.choices = [(name, [door[:2] for door in its]) for name, its in doors.items()]
    context: dict[str, Any] = {"form": form}
    if form.is_valid():
        chosen, said = form.cleaned_data["door"], storable(form.cleaned_data["message"])
        door = next(door for its in doors.values() for door in its if door.key == chosen)
        with refusals_shown(form):
            loaded = door.load(request, said)
            layout = lay_out(loaded.memory, said, loaded.model)
            context |= {
                "system": loaded.system,
                "sent": [*loaded.examples, *(layout.render(0) or [])],
                "items": _with_sources(list(explaining.items(loaded.memory, layout))),
            }
    return context


def _with_sources(items: list[explaining.Item]) -> list[dict[str, Any]]:
    """Each with the name and address of where it is from."""
    turns = Turn.objects.select_related("thread__schema", "thread__conversation__pal")
    found = turns.in_bulk([item.row for item in items if item.row and not item.bucket])
    buckets = {
        state: state.model.objects.filter(pk=state.id).first()
        for state in {item.bucket for item in items if item.bucket}
    }
    shown = []
    for item in items:
        source, url = "", ""
        if item.bucket and (bucket := buckets[item.bucket]):
            source = _name_of(bucket)
            url = url_of(bucket, "fact", item.row) if item.row else url_of(bucket)
        elif not item.bucket and (turn := found.get(item.row or 0)):
            source, url = _place_of(turn, turn.thread)
        shown.append({"item": item, "source": source, "url": url})
    return shown


def _name_of(bucket: MemoryStore | MemoryTag) -> str:
    if isinstance(bucket, MemoryTag):
        return f"The tag {bucket.name}"
    return "Their profile" if bucket.is_profile else f"Their store with {bucket.pal}"


def _place_of(turn: Turn, thread: ConversationThread) -> tuple[str, str]:
    if thread.kind == ThreadKind.PAL:
        return f"A conversation with {thread.conversation.pal}", url_of(thread.conversation)
    return f"A turn in {thread.schema or 'a chat'}", url_of(turn)
