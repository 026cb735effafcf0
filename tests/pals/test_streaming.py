import json
import threading

import pytest

from memory.models import Turn
from reliant.idempotency.models import IdempotencyKey
from reliant.projects import limits
from schemas.models import Execution
from tests.pals.stage import TOO_LONG, ok
from tests.support.provider import Reply
from tests.support.server import wait_for

ONCE = {"Idempotency-Key": "once"}


def events(response):
    assert response.status_code == 200, response.text
    assert response.headers["Content-Type"] == "text/event-stream; charset=utf-8"
    blocks = [block.split("\n") for block in response.text.split("\n\n") if block]
    return [(name[len("event: ") :], json.loads(data[len("data: ") :])) for name, data in blocks]


def done(text, **fields):
    return "done", {"status": "ready", "text": text, "stored": True, "truncated": False, **fields}


def outcomes(api):
    logged = ok(api.get("/executions", params={"kind": "reply"}))["executions"]
    return [(each["status"], each["retry_log"][-1]["outcome"]) for each in reversed(logged)]


@pytest.mark.parametrize("model", ["openai:test-model", "anthropic:test-model"])
def test_a_reply_comes_in_pieces_and_is_stored_whole(stage, provider, settings, model):
    settings.DEFAULT_MODEL = model
    conversation = stage.start("anna")
    pieces = ["Two", " lines:\n\nevent: done\n", "data: 1"]
    provider.reply(Reply(pieces=pieces))
    said = events(stage.respond(conversation, "Hi", stream=True))
    assert said == [*(("delta", {"text": each}) for each in pieces), done("".join(pieces))]
    assert stage.transcript(conversation) == ["Hi", "".join(pieces)]


def test_thinking_is_not_streamed(stage, provider):
    provider.reply(Reply(pieces=["<thi", "nk>She is dull.</think>", "Hello"]))
    said = events(stage.respond(stage.start("anna"), stream=True))
    assert said == [("delta", {"text": "Hello"}), done("Hello")]


def test_a_failure_before_the_first_piece_is_tried_again_or_has_its_status(stage, provider):
    conversation = stage.start("anna")
    stage.say(conversation, "One")
    provider.reply(TOO_LONG, Reply(status=500), "Late")
    assert events(stage.respond(conversation, "Two", stream=True))[-1] == done("Late")
    provider.reply(Reply(status=429, headers={"Retry-After": "60"}))
    refused = stage.respond(conversation, "Three", stream=True)
    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "60")
    assert stage.respond("c0", stream=True).json()["error"] == "Invalid conversation_id"
    assert stage.transcript(conversation) == ["One", "I see.", "Two", "Late"]


@pytest.mark.parametrize(
    "reply",
    [
        *(Reply("Half a", breaks=how) for how in ("error", "end", "drop")),
        Reply("No", finish="refused"),
    ],
)
def test_a_later_failure_is_an_error_event_stores_nothing_and_frees_the_key(stage, provider, reply):
    conversation = stage.start("anna")
    provider.reply(reply)
    name, error = events(stage.respond(conversation, stream=True, headers=ONCE))[-1]
    assert (name, error["error"]) == ("error", "Reply failed")
    assert stage.transcript(conversation) == [] and limits.calls_in_flight() == 0
    assert events(stage.respond(conversation, stream=True, headers=ONCE))[-1] == done("I see.")


def test_a_repeat_is_streamed_from_what_was_kept(stage, provider):
    conversation = stage.start("anna")
    first = stage.respond(conversation, stream=True, headers=ONCE)
    again = stage.respond(conversation, stream=True, headers=ONCE)
    assert events(again) == [("delta", {"text": "I see."}), events(first)[-1]]
    assert again.headers["Idempotent-Replayed"] == "true" and len(provider.requests) == 1


def test_on_a_server_pieces_come_at_once_and_leaving_cancels_the_call(
    stage, api, provider, start_server
):
    conversation, never, client = stage.start("anna"), threading.Event(), api.at(start_server())
    provider.reply(Reply(pieces=["First", never, "Second"]))
    request = {"json": {"text": "Hi", "stream": True}, "headers": ONCE}
    path = f"/v2/conversations/{conversation}/respond"
    with client.stream("POST", path, **request) as response:
        assert next(response.iter_lines()) == "event: delta"
    wait_for(lambda: provider.requests[0].hung_up, seconds=10)
    wait_for(lambda: outcomes(api) == [("SUCCESS", "cancelled")], seconds=10)
    [kind] = ok(api.get("/metrics/summary"))["by_kind"]
    assert kind["success_rate"] == 100
    assert stage.transcript(conversation) == []
    assert events(client.post(path, **request))[-1] == done("I see.")
    assert stage.transcript(conversation) == ["Hi", "I see."]


def test_erasure_during_a_stream_leaves_nothing_of_it(stage, api, provider, start_server):
    conversation, erased, client = stage.start("anna"), threading.Event(), api.at(start_server())
    provider.reply(Reply(pieces=["First", erased, " and last"]))
    request = {"json": {"text": "Hi", "stream": True}, "headers": ONCE}
    with client.stream("POST", f"/v2/conversations/{conversation}/respond", **request) as response:
        lines = response.iter_lines()
        assert next(lines) == "event: delta"
        ok(api.post("/privacy/erase", json={"end_user_id": "anna"}))
        erased.set()
        *_, last = filter(None, lines)
    assert json.loads(last.removeprefix("data: ")) == done("First and last", stored=False)[1]
    assert not Turn.objects.exists()
    assert list(Execution.objects.values_list("end_user", "conversation_id")) == [(None, None)]
    assert not IdempotencyKey.objects.exclude(reply=None).exists()
