"""Who is shown a profile, and what goes into it."""

import pytest

from memory.models import MAX_PINS, Learning, MemoryStore
from reliant.lib import sql
from tests.pals.stage import CHARLIE, GLORIA, ok
from tests.support.api import JOAO
from tests.support.statements import statements


def test_what_one_schema_is_told_reaches_the_others_at_once_and_as_a_fact_later(shop):
    shop.call("orders", "I live in Ghent")

    assert "I live in Ghent</user>" in shop.sent("returns")
    assert "I live in Ghent</user>" in shop.sent("orders", external_id="another")
    assert "I live in Ghent</user>" in shop.shown("ana")
    assert shop.extractions == []

    shop.go_idle()

    for prompt in (shop.sent("returns"), shop.shown("ana")):
        assert "Lives in Ghent</fact>" in prompt
        assert "I live in Ghent" not in prompt


def test_a_pal_teaches_the_profile_and_its_own_store_and_shows_each_thing_once(shop):
    conversation = shop.start("ana")
    shop.say(conversation, "I'm a nurse")
    assert "I'm a nurse" in shop.sent("orders")
    assert "I'm a nurse" in shop.shown("ana", pal=GLORIA)
    assert shop.shown("ana").count("I'm a nurse") == 1

    shop.go_idle()

    assert shop.known("ana") == list(shop.profile_facts()) == ["Is a nurse"]
    assert shop.shown("ana").count("Is a nurse") == 1
    assert shop.learning(conversation)["state"] == "done"
    assert (
        shop.api.post("/privacy/export", json={"end_user_id": "ana"}).json()["conversations"][0][
            "summary"
        ]
        == "They wrote 1 times."
    )


def test_it_is_off_by_default_and_then_nothing_is_shared(shop, api):
    assert api.get("/schemas/surveys").json()["memory_profile"] is False
    pal = ok(api.post("/v2/pals", json={"system_prompt": "Be kind."}))
    assert (pal["memory_profile"], pal["memory_recall"]) == (False, False)
    shop.call("surveys", "My badge is 5521")
    shop.talk("ana", "I'm a nurse", pal=pal["pal_id"])
    shop.go_idle()
    assert shop.profile() is None

    assert shop.sent("orders", "I live in Ghent") == "I live in Ghent"
    for _ in ("unlearned", "learned"):
        assert "Ghent" not in shop.sent("surveys") + shop.shown("ana", pal=pal["pal_id"])
        shop.go_idle()


def test_a_profile_is_one_persons_in_one_project(shop, other_api, provider):
    other_api.create_schema("orders", memory_enabled=True, memory_profile=True)
    shop.call("orders", "I live in Ghent")
    for _ in ("unlearned", "learned"):
        other_api.execute("Hello", "orders", end_user_id="ana")
        elsewhere = provider.requests[-1].prompt
        assert "Ghent" not in elsewhere + shop.sent("returns", who="bo") + shop.shown("bo")
        assert shop.shown() == "Hello"
        shop.go_idle()
    assert other_api.get(shop.profile()).status_code == 404


def test_it_applies_only_where_the_calls_memory_is_active(shop):
    shop.call("orders", "I live in Ghent")
    assert shop.sent("returns", "I'm a nurse", options={"memory": False}) == "I'm a nurse"
    shop.set_schema("returns", memory_enabled=False)
    assert shop.sent("returns", "I'm a nurse") == "I'm a nurse"
    assert "Ghent" in shop.sent("returns", "My badge is 5521", options={"memory": True})

    shop.go_idle()

    assert set(shop.profile_facts()) == {"Lives in Ghent", "Has badge 5521"}


@pytest.mark.parametrize("door", ["schema", "pal"])
def test_nothing_said_while_it_was_off_is_shown_or_learned(shop, door):
    conversation, version = shop.start("ana", tags=[]), shop.api.get("/schemas/orders").json()["id"]
    lines = [
        "Secret one",
        "I live in Ghent",
        "Secret two: My badge is 5521",
        "I'm a nurse",
        "Secret",
    ]
    for line in lines:
        on = "Secret" not in line
        # A reply may repeat what its own thread said earlier.
        shop.answer = "Secret, you said."
        if door == "schema":
            shop.api.put("/schemas/orders", json={"memory_profile": on})
            shop.call("orders", line)
        else:
            shop.api.patch(
                f"/v2/pals/{CHARLIE}", json=[{"op": "add", "path": "/memory_profile", "value": on}]
            )
            shop.say(conversation, line)

    prompt = shop.sent("returns")
    assert "Ghent" in prompt and "nurse" in prompt and "Secret" not in prompt
    shop.go_idle()
    assert set(shop.profile_facts()) == {"Lives in Ghent", "Is a nurse"}
    read = "".join(request.text for request in shop.extractions)
    assert "Secret one" not in read and "Secret two" not in read
    assert shop.api.get("/schemas/orders").json()["id"] == version


def test_failed_and_fallback_calls_teach_nothing(shop, provider):
    for fallback, status in ((None, "FAILED"), (JOAO, "FALLBACK")):
        shop.set_schema("orders", safe_fallback=fallback)
        provider.respond_with(lambda request: "Not JSON")
        reply = shop.api.execute("I live in Ghent", "orders", end_user_id="ana")
        assert reply.json()["status"] == status
    provider.respond_with(shop.model)

    shop.go_idle()

    assert not Learning.objects.exists()
    assert shop.sent("returns") == "Hello"


def test_imported_history_goes_in_only_if_its_schema_shares(shop):
    for slug, text in (("orders", "I live in Ghent"), ("surveys", "I'm a nurse")):
        turns = [{"input": text, "output": JOAO, "created_at": "2024-03-01T10:00:00Z"}]
        body = {"schema_id": slug, "end_user_id": "ana", "turns": turns}
        assert shop.api.post("/memory/import", json=body).is_success
    shop.set_schema("surveys", memory_profile=True)
    shop.call("surveys")

    prompt = shop.sent("returns")
    assert '<user date="2024-03-01">I live in Ghent' in prompt and "nurse" not in prompt
    shop.go_idle()
    assert list(shop.profile_facts()) == ["Lives in Ghent"]


def test_a_reply_that_repeats_the_profile_is_never_learned_into_a_tag(shop):
    shop.call("orders", "I live in Ghent")
    shop.go_idle()
    shop.answer = "Are you still in Ghent?"
    conversation = shop.start("ana", tags=["class"])
    assert "Lives in Ghent" in shop.say(conversation, "I'm a nurse").prompt
    shop.set_pal(memory_profile=False)
    shop.say(conversation, "Yes")
    Learning.objects.filter(thread=conversation, tag=None).delete()
    shop.provider.requests.clear()

    shop.go_idle()

    assert shop.in_tag("class") == ["Is a nurse"]
    assert "Ghent" not in "".join(request.prompt for request in shop.provider.requests)
    shop.set_pal(memory_profile=True)
    assert "Ghent" not in shop.shown("bo", tags=["class"]) + shop.shown(tags=["class"])


def test_a_tag_that_is_theirs_by_name_does_not_open_their_profile(shop):
    shop.call("orders", "I live in Ghent")
    shop.talk(None, "I'm a nurse", tags=[f"ana-{CHARLIE}"])

    assert "Ghent" not in shop.shown(tags=[f"ana-{CHARLIE}"])
    assert "nurse" not in shop.sent("returns")


def test_a_full_window_leaves_room_for_the_profile(shop):
    shop.call("returns", "I live in Ghent")
    shop.go_idle()
    for number in range(10):
        shop.call("orders", f"{number} " + "filler " * 400)

    prompt = shop.sent("orders")

    assert "Lives in Ghent" in prompt and "9 filler" in prompt
    assert len(prompt) <= 24_000 + len("Hello")


def test_full_pins_in_both_the_store_and_the_profile_are_all_shown(shop):
    pins = [f"{number:03} " + "x" * 490 for number in range(2 * MAX_PINS)]
    for whose, its in (({"pal_id": CHARLIE}, pins[::2]), ({"profile": True}, pins[1::2])):
        body = {"participant_tag": "ana", "pinned_memories": its, **whose}
        ok(shop.api.post("/v2/memory-stores", json=body))

    prompt = shop.shown("ana")

    assert [pin for pin in pins if pin not in prompt] == []


def test_a_learned_profile_adds_no_statement_to_the_read(shop):
    shop.call("returns", "I live in Ghent")
    shop.go_idle()
    shop.call("orders")

    with statements() as seen:
        assert "Lives in Ghent" in shop.sent("orders")

    # A plain call's, and the write that opens the learning.
    plain = 2 if sql.POSTGRESQL else 6
    assert len(seen) == plain + 1, "\n".join(seen)


def test_the_store_routes_read_correct_and_delete_a_profile(shop, api):
    body = {"participant_tag": "ana", "profile": True, "pinned_memories": ["Prefers email"]}
    made = ok(api.post("/v2/memory-stores", json=body))
    assert (made["pal_id"], made["participant_tag"]) == (None, "ana")
    assert made["memory_store_id"] in api.post("/v2/memory-stores", json=body).json()["message"]
    assert api.post("/v2/memory-stores", json=body | {"pal_id": CHARLIE}).status_code == 400
    assert api.get(f"/v2/memory-stores?profile=true&pal_id={CHARLIE}").status_code == 400
    shop.call("orders", "I live in Ghent and I'm a nurse")
    shop.go_idle()
    path, facts = shop.profile(), shop.profile_facts()

    ghent, nurse = (
        f"{path}/facts/{facts[t]['memory_id']}" for t in ("Lives in Ghent", "Is a nurse")
    )
    ok(api.patch(ghent, json={"memory": "Lives in Bruges"}))
    assert api.delete(nurse).status_code == 204

    prompt = shop.sent("returns")
    assert "Prefers email</pinned>" in prompt and "Lives in Bruges" in prompt
    assert "Ghent" not in prompt and "nurse" not in prompt
    assert MemoryStore.objects.count() == 1
    for params in ({}, {"participant_tag": "ana"}):
        assert ok(api.get("/v2/memory-stores", params=params)) == {"data": [], "total_count": 0}


@pytest.mark.parametrize("field", ["memory_profile", "memory_recall"])
def test_a_switch_is_true_or_false(shop, api, field):
    assert api.put("/schemas/orders", json={field: "yes"}).status_code == 400
    assert api.post("/v2/pals", json={"system_prompt": "Hi", field: "yes"}).status_code == 400
    pal = ok(api.post("/v2/pals", json={"system_prompt": "Hi", field: True}))
    assert shop.set_pal(pal["pal_id"], greeting="Hello")[field] is True
