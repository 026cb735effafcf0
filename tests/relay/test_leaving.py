"""Calls that are slow, long, abandoned or broken off."""

import threading

import httpx2
import pytest

from reliant.relay import call
from reliant.relay.remembering import Remembering
from schemas.models import Execution
from tests.relay.conftest import ChatApp, turns, user
from tests.support.provider import Reply
from tests.support.server import wait_for

CHAT = "/v1/chat/completions"
HI = {"model": "test-model", "messages": [user("Hi")], "user": "ana"}


def logged():
    return [
        (each.status, each.attempt_log[0]["outcome"], each.input_tokens)
        for each in Execution.objects.order_by("created_at")
    ]


@pytest.fixture
def status_goes_first(monkeypatch):
    monkeypatch.setattr(call, "STATUS_SECONDS", 0)


@pytest.fixture
def storing_fails(monkeypatch):
    monkeypatch.setattr(Remembering, "record", lambda *_: 1 / 0)


@pytest.mark.faults
def test_on_a_server_a_client_that_gave_up_waiting_stores_nothing(api, provider, start_server):
    client = api.at(start_server())
    late, never = threading.Event(), threading.Event()
    provider.reply("Warm", Reply("Unseen", hold=late), "Seen", Reply("Unseen", hold=never))
    client.post(CHAT, json=HI | {"user": None})

    with pytest.raises(httpx2.ReadTimeout):
        client.post(CHAT, json=HI, timeout=1)
    provider.wait_for_requests(2)
    assert "Seen" in client.post(CHAT, json=HI).text
    late.set()
    with pytest.raises(httpx2.ReadTimeout):
        client.post(CHAT, json=HI | {"stream": True}, timeout=1)

    assert provider.wait_for_requests(4)[3].hung_up.wait(20)
    wait_for(lambda: len(logged()) == 4)
    assert [each[1:] for each in logged()[1:]] == [
        ("cancelled", 10),
        ("valid", 10),
        ("cancelled", 0),
    ]
    assert turns() == [("Hi", "Seen")]


def test_a_stream_that_begins_late_is_whole(kind, api, provider, status_goes_first):
    provider.reply(Reply("Hello", delay=0.4))

    assert kind(api, stream=True).say("Hi") == "Hello"

    assert turns() == [("Hi", "Hello")]


def test_a_late_error_is_an_event(kind, api, provider, status_goes_first):
    provider.reply(Reply(status=429, error="Slow down", delay=0.4))

    with pytest.raises(kind.error, match="Slow down"):
        kind(api, stream=True).ask("Hi")

    assert logged() == [("FAILED", "rate_limited", 0)]


@pytest.mark.parametrize("stream", [False, True])
def test_a_slow_error_keeps_its_status(api, provider, monkeypatch, stream):
    monkeypatch.setattr(call, "STATUS_SECONDS", 30 * stream)
    provider.reply(Reply(status=429, error="Slow down", delay=0.4))

    assert api.post(CHAT, json=HI | {"stream": stream}).status_code == 429


def test_a_stream_is_limited_by_its_silences_and_not_its_length(api, provider, settings):
    app = ChatApp(api, stream=True)
    provider.reply("Warm", Reply("a " * 12, trickle=0.05), Reply(pieces=["a", threading.Event()]))
    app.ask("Hi", person=None)
    settings.CALL_TIMEOUT_SECONDS = 0.5

    assert app.say("Hi") == "a " * 12
    with pytest.raises(app.error, match="deadline"):
        app.ask("And?")

    assert provider.requests[2].hung_up.wait(10)
    assert len(turns()) == 1


def test_a_stream_that_is_left_or_breaks_logs_the_tokens_reported(api, provider):
    provider.reply(Reply(pieces=["Half", threading.Event()]), Reply("Half", breaks="drop"))
    body = HI | {"stream": True}

    with api.stream("POST", "/v1/messages", json=body) as response:
        next(text for text in response.iter_text() if "Half" in text)
    api.post("/v1/messages", json=body)

    assert logged() == [("SUCCESS", "cancelled", 10), ("FAILED", "unavailable", 10)]


def test_a_stream_whose_turn_cannot_be_stored_fails_and_is_logged(
    kind, api, provider, storing_fails
):
    provider.reply("Hello")

    with pytest.raises(kind.error, match="Something went wrong"):
        kind(api, stream=True).ask("Hi")

    assert logged() == [("FAILED", "server_error", 10)]


def test_a_whole_reply_whose_turn_cannot_be_stored_is_not_delivered(api, provider, storing_fails):
    provider.reply("Hello")

    response = api.post(CHAT, json=HI)

    assert len(response.content) == 0 < int(response.headers["Content-Length"])
    assert logged() == [("FAILED", "server_error", 10)]
