import re

import pytest

from memory import chats
from memory import facts as editing
from memory.importing import Staging
from memory.models import ConversationThread, ImportMark, MemoryStore, StoreFact, Turn
from memory.stores import delete_store
from memory.threads import delete_thread, delete_turns
from reliant.projects.models import EndUser
from tests.importing.samples import MARCH, chat, day, edge, facts, memory, turns
from tests.privacy.scene import parrot
from tests.recall.notes import ANA, NOTE, turn
from tests.support.jobs import run_jobs, run_sweeps

CHATGPT = "--from chatgpt --end-user-id ana"
TALKS = [chat("b", "My locker is 5521", at=MARCH + 9999), chat("a", "I keep bees")]


def recalled(api, query):
    memory = chats.load_chat(chats.find_chat(api.project.pk, "ana"), query)
    return [each.turn.input for each in memory.recalled]


def test_deleted_turns_come_back_only_when_asked_for(run):
    run(CHATGPT, TALKS)
    delete_turns([Turn.objects.get(input="I keep bees").pk])
    assert "0 turns into 0 threads; 2 already there or deleted" in run(CHATGPT, TALKS)
    assert turns() == [("My locker is 5521", "Hello")]
    delete_thread(ConversationThread.objects.get().pk)
    run(CHATGPT, TALKS)
    assert not ConversationThread.objects.exists()
    for _ in range(2):
        run(f"{CHATGPT} --again", TALKS)
        assert len(turns()) == 2


def test_deleted_and_corrected_facts_stay_so(run):
    export = [memory("Likes tea"), memory("Lives in Riga", 2), memory("likes TEA.", 3)]
    assert run("--from mem0", export).startswith("Imported 2 facts; 1 already")
    editing.delete_fact(StoreFact.objects.get(text="Likes tea"))
    editing.correct_fact(StoreFact.objects.get(text="Lives in Riga"), "Lives in Tartu")
    run("--from mem0", [*export, memory("Keeps bees", 4)])
    assert facts() == ["Keeps bees", "Lives in Tartu"]
    run("--from mem0", [memory("Lives in Oslo", 2, updated_at=day(9))])
    run("--from mem0 --again", export)
    assert facts() == ["Likes tea", "Keeps bees", "Lives in Tartu"]
    delete_store(MemoryStore.objects.get())
    run("--from mem0", export)
    assert not MemoryStore.objects.exists()


def test_what_the_source_has_reworded_or_ended_becomes_history(run):
    old, new = memory("Lives in Riga"), memory("Lives in Oslo", updated_at=day(9))
    for export in ([old], [new], [old], [new, old]):
        run("--from mem0", export)
    assert (facts(), facts(retired=True)) == (["Lives in Oslo"], ["Lives in Riga"])
    assert StoreFact.objects.get(text="Lives in Riga").replaced_by.text == "Lives in Oslo"
    options = "--from zep --end-user-id bo"
    run(options, [edge("Is a nurse")])
    assert "1 facts became history" in run(options, [edge("Is a nurse", expired_at=day(5))])
    run(options, [edge("Is a nurse")])
    assert (facts("bo"), facts("bo", retired=True)) == ([], ["Is a nurse"])


def test_a_deleted_fact_is_not_recalled_from_imported_turns(api, run):
    run(CHATGPT, TALKS)
    run("--from mem0", [memory("Their locker is 5521")])
    assert recalled(api, "Which locker?")[0] == "My locker is 5521"
    editing.delete_fact(StoreFact.objects.get())
    run(CHATGPT, [chat("c", "Locker 5521 is stuck")])
    assert recalled(api, "Which locker, and which bees?") == ["I keep bees"]


def test_marks_are_counted_in_an_export_and_erased_with_their_person(api, run):
    run(CHATGPT, TALKS)
    assert api.post("/privacy/export", json={"end_user_id": "ana"}).json()["import_marks"] == 2
    assert api.post("/privacy/erase", json={"end_user_id": "ana"}).is_success
    assert not ImportMark.objects.exists() and not EndUser.objects.exists()


def test_a_person_erased_meanwhile_gets_no_fact(api, run, monkeypatch):
    run(CHATGPT, TALKS)
    seal, body = Staging.seal, {"end_user_id": "ana"}
    monkeypatch.setattr(
        Staging, "seal", lambda it: (api.post("/privacy/erase", json=body), seal(it))
    )
    assert "1 facts were left out" in run("--from mem0", [memory("Likes tea")])
    assert not EndUser.objects.exists()


def test_no_model_is_called_unless_asked_for(run, provider, settings):
    settings.CONVERSATION_IDLE_MINUTES = 0
    assert "recall only" in run(f"{CHATGPT} --dry-run", TALKS)
    assert not EndUser.objects.exists()
    assert "recall only" in run(CHATGPT, TALKS)
    run_sweeps()
    run_jobs()
    assert not provider.requests


def test_learning_says_beforehand_what_it_will_cost(run, provider, settings):
    settings.CONVERSATION_IDLE_MINUTES = 0
    provider.respond_with(parrot)
    talks = [chat(f"c{n}", f"I own bee number {n}", at=MARCH - n) for n in range(40)]
    assert "40 turns would take about 4 calls" in run(f"{CHATGPT} --learn --dry-run", talks)
    assert re.search("Queued 40 turns .* about 4 calls", run(f"{CHATGPT} --learn", talks))
    run_sweeps()
    run_jobs()
    assert len(provider.requests) == 4
    assert facts()[0] == "I own bee number 39"
    assert "Queued" not in run(f"{CHATGPT} --learn", talks)


@pytest.mark.parametrize(("options", "learned"), [("", True), ("--recall-only", False)])
def test_lines_for_a_schema_that_shares_the_profile(api, run, options, learned):
    api.create_schema("notes", NOTE, memory_enabled=True, memory_profile=True)
    assert ("Queued 1 turns" in run(options, {**ANA, **turn("Hi")})) is learned
    assert Turn.objects.get().for_profile is learned


def test_turns_that_retention_will_delete_are_counted(api, run):
    api.project.memory_retention_days = 30
    api.project.save()
    assert "2 turns are older than the project's 30 days" in run(f"{CHATGPT} --dry-run", TALKS)
