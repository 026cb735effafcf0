from concurrent.futures import ThreadPoolExecutor

import pytest

from memory.models import MemoryStore, PinnedMemory, StoreFact, StoreSource
from memory.search.buckets import search_facts
from tests.pals.stage import CHARLIE, GLORIA, ok
from tests.support.jobs import run_jobs

ANNA = {"pal_id": CHARLIE, "participant_tag": "anna"}


def test_a_pal_and_a_participant_have_one_store_however_it_is_made(stage, api):
    made = ok(api.post("/v2/memory-stores/", json={**ANNA, "pinned_memories": ["Is vegan"]}))
    assert [pin["memory"] for pin in made["pinned_memories"]] == ["Is vegan"]
    assert made["learned"] == {"profile": {}, "timeline": {"recent_conversations": []}}
    assert ok(api.get(stage.store("anna"))) == made
    assert ok(stage.create("anna"))["memory_store_id"] == made["memory_store_id"]
    stage.start("ben")
    for who in ("anna", "ben"):
        assert (
            api.post("/v2/memory-stores", json={**ANNA, "participant_tag": who}).status_code == 409
        )


def test_stores_are_filtered_by_pal_participant_or_both(stage, api):
    for who, pal in (("anna", CHARLIE), ("anna", GLORIA), ("ben", CHARLIE)):
        stage.start(who, pal=pal)
    filters = [{}, {"persona_id": CHARLIE}, {"participant_tag": "anna"}, ANNA, {"pal_id": "p0"}]
    counts = [ok(api.get("/v2/memory-stores", params=each))["total_count"] for each in filters]
    assert counts == [3, 2, 2, 1, 0]
    assert api.get("/v2/memory-stores?participant_tag=").status_code == 400


def test_a_pin_is_added_changed_and_deleted_with_effect_at_once(stage, api):
    pin, conversation = stage.pin("anna", "Is vegan"), stage.start("anna")
    path = f"{stage.store('anna')}/pinned/{pin['memory_id']}"
    assert pin["memory_id"].startswith("pm") and "Is vegan" in stage.say(conversation).prompt
    assert ok(api.patch(path, json={"memory": "Eats\0fish"}))["memory_id"] == pin["memory_id"]
    assert "Eats\ufffdfish" in stage.say(conversation).prompt
    assert [api.delete(path).status_code for _ in range(2)] == [204, 404]
    assert stage.say(conversation).prompt == "Hello"


@pytest.mark.parametrize("text", ["", " ", "x" * 501, 7, None])
def test_a_pin_is_1_to_500_characters(stage, api, text):
    pins = f"{stage.store('anna')}/pinned"
    pin = stage.pin("anna", "é" * 500)
    for response in (
        api.post(pins, json={"memory": text}),
        api.patch(f"{pins}/{pin['memory_id']}", json={"memory": text}),
        api.post("/v2/memory-stores", json={**ANNA, "pal_id": GLORIA, "pinned_memories": [text]}),
    ):
        assert response.status_code == 400 and "memor" in response.json()["error"]
    assert MemoryStore.objects.count() == PinnedMemory.objects.count() == 1


def test_a_store_takes_30_pins_even_when_more_come_at_once(stage, api):
    pins = f"{stage.store('anna')}/pinned"
    with ThreadPoolExecutor(6) as pool:
        responses = list(pool.map(lambda n: api.post(pins, json={"memory": f"{n}"}), range(34)))
    refused = [each.json()["message"] for each in responses if each.status_code == 400]
    assert len(refused) == 4 and "at most 30" in refused[0]
    assert len(ok(api.get(pins))["pinned_memories"]) == 30


def test_a_pin_cannot_be_moved_or_reached_through_another_store(stage, api, other_api):
    pin, anna, ben = stage.pin("anna", "Locker 12"), stage.store("anna"), stage.store("ben")
    body = {**pin, "memory": "Locker 13"}
    moved = {**body, "memory_store_id": ben.rpartition("/")[2]}
    assert api.patch(f"{anna}/pinned/{pin['memory_id']}", json=moved).status_code == 400
    ok(api.patch(f"{anna}/pinned/{pin['memory_id']}", json=body))
    assert api.patch(f"{ben}/pinned/{pin['memory_id']}", json=body).status_code == 404
    assert other_api.get(anna).status_code == other_api.delete(anna).status_code == 404
    assert stage.shown("ben") == "Hello" and "Locker 13" in stage.shown("anna")


def test_participants_with_similar_tags_and_other_projects_are_kept_apart(stage, other_api):
    people = {"ines_k": "515", "ines-k": "626", "Ines_k": "737", "ines_k ": "848"}
    for who, locker in people.items():
        stage.extracts(f"My locker is {locker}", f"Has locker {locker}")
        stage.talk(who, f"My locker is {locker}")
    for who, locker in people.items():
        assert [each for each in people.values() if each in stage.shown(who)] == [locker]
    stage.add("class", "Ours")
    rival = type(stage)(other_api, stage.provider)
    assert rival.shown("ines_k") == rival.shown(tags=["class"]) == "Hello"


def test_learned_memory_is_shown_as_a_profile_and_a_timeline(stage, api):
    first, second = stage.talk("anna", "I'm a nurse"), stage.talk("anna", "Hi", "I live in Ghent")
    path = f"{stage.store('anna')}/learned"
    learned = ok(api.get(path))
    assert learned["profile"] == {"work": ["Is a nurse"], "other": ["Lives in Ghent"]}
    recent = learned["timeline"]["recent_conversations"]
    assert [each["conversation_id"] for each in recent] == [second, first]
    assert recent[0]["summary"] == "They wrote 2 times." and recent[0]["summary"] in stage.shown(
        "anna"
    )
    for part in ("profile", "timeline"):
        assert ok(api.get(path, params={"type": part})) == {part: learned[part]}
    assert api.get(path, params={"type": "dreams"}).status_code == 400


def test_a_deleted_store_starts_afresh_and_its_conversations_add_nothing_to_the_next(stage, api):
    stage.pin("anna", "Is vegan")
    stage.talk("anna", "I'm a nurse")
    stage.talk("anna", "I live in Ghent", learn=False)
    active, store = stage.start("anna"), stage.store("anna")
    assert [api.delete(store).status_code for _ in range(2)] == [204, 404]
    assert stage.store("anna") != store
    assert stage.say(active, "My badge is 5521").prompt == "My badge is 5521"
    stage.end(active)
    run_jobs()
    assert stage.shown("anna") == "Hello"
    assert not any(kind.objects.exists() for kind in (PinnedMemory, StoreFact, StoreSource))


def test_a_corrected_fact_keeps_its_id_and_its_old_wording_as_history(stage, api):
    stage.talk("anna", "I'm a nurse")
    [fact] = stage.facts("anna")
    facts = f"{stage.store('anna')}/facts"
    fixed = ok(api.patch(f"{facts}/{fact['memory_id']}", json={"memory": "Is a midwife"}))
    assert (fixed["memory_id"], fixed["origin"]) == (fact["memory_id"], "corrected")
    [old] = stage.facts("anna", "retired")
    assert (old["memory"], old["replaced_by"]) == ("Is a nurse", fact["memory_id"])
    assert "midwife" in stage.shown("anna") and "nurse" not in stage.shown("anna")
    assert api.patch(f"{facts}/{old['memory_id']}", json={"memory": "x"}).status_code == 409


def test_a_fact_is_pinned_once(stage, api):
    stage.talk("anna", "I'm a nurse")
    path = f"{stage.store('anna')}/facts/{stage.facts('anna')[0]['memory_id']}/pin"
    pin = ok(api.post(path))
    assert pin["memory"] == "Is a nurse" and ok(api.post(path)) == pin


def test_current_facts_can_be_searched(stage):
    stage.talk("anna", "I'm a nurse", "I live in Ghent")
    stage.talk("anna", "I moved to Tartu")
    found = search_facts(MemoryStore.objects.get(), "where does she live")
    assert [fact.text for fact in found] == ["Lives in Tartu"]
