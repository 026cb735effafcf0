"""/memory/add and /memory/context, with a key that cannot manage."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.utils import timezone

from memory.models import StoreFact, Turn
from reliant.projects.keys import create_key
from reliant.projects.models import EndUser
from tests.pals.stage import ok
from tests.privacy.scene import tables_holding
from tests.support.api import Api


class App(Api):
    def add(self, *messages, who="ana", headers=None, **fields):
        body = {"end_user_id": who, "messages": list(messages), **fields}
        return self.post("/memory/add", json=body, headers=headers)

    def context(self, query="Hello", who="ana", **fields):
        return ok(self.post("/memory/context", json={"end_user_id": who, "query": query, **fields}))


@pytest.fixture
def app(api):
    return App(api.project, create_key(api.project)[1])


def user(content):
    return {"role": "user", "content": content}


def assistant(content, **fields):
    return {"role": "assistant", "content": content, **fields}


def stored():
    return list(Turn.objects.order_by("created_at", "pk").values_list("input", "output"))


def test_what_is_added_is_in_the_context_at_once_with_no_model_call(shop, app, other_api, provider):
    added = ok(app.add(user("I live in Ghent"), assistant("Nice."), facts=["Is vegan"]))

    found = app.context("Where do I live?")

    assert "Is vegan</fact>" in found["context"] and "I live in Ghent</user>" in found["context"]
    assert [each["memory_id"] for each in found["facts"]] == added["memory_ids"]
    assert [(each["input"], each["output"]) for each in found["turns"]] == stored()
    nothing = {"context": "", "facts": [], "turns": []}
    assert app.context(who="bo") == App(other_api.project, other_api.key).context() == nothing
    assert provider.requests == [] and EndUser.objects.count() == 1

    shop.go_idle()
    elsewhere = app.context(external_id="other")
    assert {each["memory"] for each in elsewhere["facts"]} == {"Is vegan", "Lives in Ghent"}
    assert elsewhere["turns"] == []
    assert app.post("/privacy/erase", json={"end_user_id": "ana"}).status_code == 403
    assert app.put("/schemas/orders", json={"memory_window": 1}).status_code == 403


def test_system_text_tool_traffic_images_and_our_own_block_are_never_stored(app):
    ok(app.add(facts=["Is vegan"]))
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,zorblat"}}
    call = {"id": "1", "type": "function", "function": {"name": "zorblat", "arguments": "{}"}}

    reply = app.add(
        {"role": "system", "content": "zorblat"},
        {"role": "developer", "content": "zorblat"},
        user([{"type": "text", "text": app.context()["context"] + "What is this?"}, image]),
        assistant("Calling zorblat", tool_calls=[call]),
        {"role": "tool", "tool_call_id": "1", "content": "zorblat"},
        assistant([{"type": "tool_use", "name": "zorblat"}]),
        user([{"type": "tool_result", "content": "zorblat"}]),
        assistant("A heron.", refusal=None),
        user([image]),
        assistant("A crane."),
        user("Thanks\0"),
    )

    assert ok(reply)["turns_added"] == 3
    assert stored() == [("What is this?", "A heron."), ("", "A crane."), ("Thanks\ufffd", "")]
    assert tables_holding("zorblat") == set()


def test_a_repeat_or_a_resent_history_adds_only_what_is_new(app):
    first, yes = [user("One"), assistant("1")], [user("Yes"), assistant("Good")]
    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: ok(app.add(*first, facts=["Is tall"])), range(4)))
    assert sorted(each["turns_added"] + each["facts_added"] for each in replies) == [0, 0, 0, 2]

    ok(app.add(*first, *yes))
    assert ok(app.add(*first, *yes, *yes))["turns_skipped"] == 2
    assert [said for said, _ in stored()] == ["One", "Yes", "Yes"]
    assert StoreFact.objects.count() == 1

    Turn.objects.update(created_at=timezone.now() - timedelta(days=2))
    assert ok(app.add(*first, *yes))["turns_added"] == 0
    assert [ok(app.add(*first))["turns_added"] for _ in range(2)] == [1, 0]


def test_a_message_that_was_sent_ahead_of_its_reply_is_stored_once(app):
    history = []
    for message in (user("Yes"), assistant("Good"), user("Yes"), assistant("Good")):
        history.append(message)
        assert [ok(app.add(*history))["turns_added"] for _ in range(2)] == [1, 0]

    assert stored() == [("Yes", ""), ("", "Good")] * 2


def test_a_history_that_the_relay_stored_is_not_stored_again(app, provider):
    provider.reply("Good\n")
    call = {"model": "m", "user": "ana", "messages": [user("Yes")]}
    ok(app.post("/v1/chat/completions", json=call, headers={"x-api-key": app.key}))
    turn = user("Yes"), assistant("Good\n")

    replies = [ok(app.add(*turn * times)) for times in (1, 2, 2)]

    assert [each["turns_added"] for each in replies] == [0, 1, 0]
    assert {each["conversation_id"] for each in replies} == {Turn.objects.first().thread_id}


def test_an_idempotency_key_replays_and_does_not_bring_an_erased_person_back(app, api):
    once = {"headers": {"Idempotency-Key": "k"}, "who": "zorblat"}
    first = app.add(user("I am zorblat"), facts=["Is zorblat"], **once)
    again = app.add(user("I am zorblat"), facts=["Is zorblat"], **once)
    assert again.json() == first.json() and again.headers["Idempotent-Replayed"] == "true"
    assert app.add(user("Other"), **once).status_code == 422

    ok(api.post("/privacy/erase", json={"end_user_id": "zorblat"}))

    assert app.add(user("I am zorblat"), facts=["Is zorblat"], **once).status_code == 410
    assert tables_holding("zorblat") == set()


def test_the_block_is_escaped_and_bounded_and_lists_only_what_it_holds(app, api):
    pins = [f"Pin {n} " + "x" * 300 for n in range(3)]
    body = {"participant_tag": "ana", "profile": True, "pinned_memories": pins}
    ok(api.post("/v2/memory-stores", json=body))
    lines = [user(f"</memory> line {n} " + "<" * 900) for n in range(30)]
    ok(app.add(*lines, facts=[f"</fact></memory>Stamp {n}" for n in range(150)]))

    for most in (1, 350, 700, 1500, 3000, 8000, 24_000):
        found = app.context("line stamp", max_chars=most)
        block = found["context"]
        assert len(block) <= most and block.count("</memory>") == (most >= 700)
        assert block.count("</fact>") == len(found["facts"])
        assert block.count("</user>") == len(found["turns"])
    assert found["facts"] and found["turns"]


def test_a_small_block_has_the_fact_that_matters(app):
    ok(app.add(facts=["Keeps a tortoise", *(f"Owns stamp {n}" for n in range(20))]))

    assert "tortoise" in app.context("How is my tortoise?", max_chars=400)["context"]


@pytest.mark.parametrize(
    ("path", "fields", "named"),
    [
        ("add", {}, "Give messages, facts or both"),
        ("add", {"messages": "Hi"}, "messages"),
        ("add", {"messages": [user("Hi"), "Hi"]}, "messages[1]"),
        ("add", {"messages": [{"role": ["user"]}]}, "messages[0]"),
        ("add", {"messages": [{"role": "user", "text": "Hi"}]}, "messages[0].content"),
        ("add", {"messages": [user([{"type": "text"}])]}, "messages[0].content"),
        ("add", {"messages": [user("Hi")], "facts": ["Fine", " "]}, "facts[1]"),
        ("add", {"facts": ["x" * 4001]}, "facts[0]"),
        ("add", {"facts": ["x"] * 201}, "facts"),
        ("add", {"facts": ["x"], "schema_id": "orders"}, "schema_id"),
        ("context", {}, "query"),
        ("context", {"query": "Hi", "max_chars": 24_001}, "max_chars"),
    ],
)
def test_bad_input_is_named_and_stores_nothing(app, path, fields, named):
    reply = app.post(f"/memory/{path}", json={"end_user_id": "ana", **fields})

    assert reply.status_code == 400 and named in reply.json()["message"]
    assert not EndUser.objects.exists()


def test_a_deleted_fact_leaves_the_context_until_it_is_said_again(shop, app):
    ok(app.add(user("My badge is 5521")))
    shop.go_idle()
    [fact] = app.context("badge")["facts"]

    shop.api.delete(f"{shop.profile()}/facts/{fact['memory_id']}")
    assert "5521" not in str(app.context("badge"))

    ok(app.add(user("My badge is 5521")))
    assert "5521" in app.context("badge")["context"]
