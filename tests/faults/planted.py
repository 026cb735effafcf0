"""Faults to plant in a running server, and its routes with one more that plants them."""

from contextlib import ExitStack
from dataclasses import replace
from datetime import timedelta
from pkgutil import resolve_name
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

from django.contrib.sessions.models import Session
from django.http import HttpResponse
from django.urls import path
from django.utils import timezone

from memory import chats, recorder
from reliant import urls
from reliant.lib.ids import new_id


def _one_behind(function):
    """As if a result were kept where the next caller finds it."""
    kept = []

    def stale(*arguments, **options):
        result = function(*arguments, **options)
        earlier = kept[-1] if kept else result
        if result:
            kept.append(result)
        return earlier

    return stale


def _any_case(open_chat):
    return lambda project, person, *rest: open_chat(project, person.lower(), *rest)


def _without_first_piece(read_stream):
    return lambda self, events: read_stream(self, [events[0], *events[2:]])


def _only_logs(record):
    return lambda call, *turn: not record(call)


def _only_logs_turn(record):
    return lambda chat, key, call, *rest, **options: recorder.record(call)


def _twice(add_turns):
    def add(thread, turns, *rest):
        copies = [each._replace(key=each.key + 1) for each in turns]
        return add_turns(thread, [*turns, *copies], *rest)

    return add


def _without_last_turn(add):
    return lambda self, fields: add(self, {**fields, "turns": fields["turns"][:-1]})


def _always_on(take_speaker):
    return lambda dialect, body, environ, *rest: take_speaker(
        dialect, body, {**environ, "HTTP_X_MEMORY": "on"}, *rest
    )


def _last_context_for_a_stranger(excerpt_for):
    """Goes with `_naming_chats`."""
    kept = {}

    def excerpt(chat, *rest):
        if (fresh := excerpt_for(chat, *rest)).context:
            kept[chat.external_id] = fresh
        return kept.get(chat.external_id, fresh)

    return excerpt


def _naming_chats(module):
    def find_chat(*name):
        return replace(chats.find_chat(*name), external_id=str(name))

    return SimpleNamespace(**vars(module) | {"find_chat": find_chat})


def _keeps_a_copy(add):
    def copying(*arguments, facts, **options):
        Session.objects.create(pk=new_id(), session_data=str(facts), expire_date=timezone.now())
        return add(*arguments, facts=facts, **options)

    return copying


class Fault(NamedTuple):
    door: str
    # What the audit has to say of it.
    finding: str
    # By the name of what is replaced, a function that makes the replacement from it.
    patches: dict


FAULTS = {
    "another person's profile": Fault("execute", "leaked", {"memory.profiles.states": _one_behind}),
    "another store's conversations": Fault(
        "respond", "leaked", {"memory.loading.conversations_of": _one_behind}
    ),
    "done with no turn": Fault("respond streamed", "lost", {"pals.respond.record": _only_logs}),
    "ids in any case": Fault("relay chat", "leaked", {"memory.chats.open_chat": _any_case}),
    "a piece of the reply missing": Fault(
        "relay chat streamed",
        "half stored",
        {"reliant.relay.chat.Chat.read_stream": _without_first_piece},
    ),
    "a retry as a new turn": Fault(
        "relay responses", "doubled", {"memory.recent_turns.REPEAT_TIME": lambda _: timedelta()}
    ),
    "a stream with no turn": Fault(
        "relay responses streamed", "lost", {"memory.recent_turns.record": _only_logs_turn}
    ),
    "another tool loop's memory": Fault(
        "relay messages", "leaked", {"memory.recent_turns.held_block": _one_behind}
    ),
    "X-Memory unheeded": Fault(
        "relay messages streamed", "leaked", {"reliant.relay.views.take_speaker": _always_on}
    ),
    "each turn added twice": Fault("add", "doubled", {"memory.adding._add_turns": _twice}),
    "a context that outlives its person": Fault(
        "context",
        "served after erasure",
        {
            "memory.api.chats.chats": _naming_chats,
            "memory.api.chats.excerpt_for": _last_context_for_a_stranger,
        },
    ),
    "an import cut short": Fault(
        "import", "lost", {"memory.importing.Staging.add": _without_last_turn}
    ),
    "a copy of each fact": Fault(
        "mcp remember", "left after erasure", {"memory.adding.add": _keeps_a_copy}
    ),
    "another key's memory": Fault(
        "mcp recall", "leaked", {"reliant.mcp.tools.excerpt_for": _one_behind}
    ),
    "an opt-out unheeded": Fault(
        "consent",
        "stored against the rules",
        {"reliant.privacy.consent.keep_memory_off": lambda _: mock.Mock()},
    ),
    "another thread's matches": Fault(
        "search", "leaked", {"memory.api.search.find_turns": _one_behind}
    ),
}

_planted = ExitStack()


def plant(request):
    """In place of the last one."""
    _planted.close()
    for name, make in FAULTS[request.GET["fault"]].patches.items():
        _planted.enter_context(mock.patch(name, make(resolve_name(name))))
    return HttpResponse()


urlpatterns = [*urls.urlpatterns, path("plant", plant)]
handler404 = urls.handler404
