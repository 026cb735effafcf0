"""Deleting facts and conversations, and what writers do about a person who is being erased."""

import pytest
from django.apps import apps
from django.utils import timezone

from memory.models import StoreFact, TagMemory
from memory.threads import delete_turns
from pals.models import Conversation
from reliant.projects.models import EndUser
from tests.pals.stage import CHARLIE, ok
from tests.support.jobs import run_jobs, run_sweeps
from tests.support.learning import is_extraction
from tests.support.transcripts import messages, pal_turns

ANNAS = f"anna-{CHARLIE}"
EVERY_KIND = [("anna", {}), (None, {"tags": [ANNAS]}), ("anna", {"tags": ["class"]})]


def delete_fact(stage, text):
    [fact] = [each for each in stage.facts("anna", "all") if each["memory"] == text]
    assert stage.api.delete(f"{stage.store('anna')}/facts/{fact['memory_id']}").status_code == 204


MODELS = [each for app in ("pals", "memory") for each in apps.get_app_config(app).get_models()]


def meanwhile(stage, action):
    """Do something while the model is answering its next call."""

    def answer(request):
        stage.provider.respond_with(stage.model)
        action()
        return stage.model(request)

    stage.provider.respond_with(answer)


def begin_erasing(who):
    EndUser.objects.filter(identifier=who).update(erased_at=timezone.now(), digest=None)


def everything_stored():
    return str([list(model.objects.values()) for model in MODELS])


def test_a_deleted_conversation_is_hidden_and_its_facts_stay(stage, api):
    conversation = stage.start("anna")
    stage.say(conversation, "I'm a nurse")
    stage.delete(conversation, hard="false")
    run_jobs()
    assert api.get(f"/v2/conversations/{conversation}").status_code == 400
    assert ok(api.get("/v2/conversations"))["data"] == []
    assert stage.known("anna") == ["Is a nurse"]
    stage.delete(conversation)
    assert stage.known("anna") == []


@pytest.mark.parametrize(("who", "fields"), EVERY_KIND)
def test_a_hard_delete_takes_what_only_that_conversation_supports(stage, who, fields):
    stage.talk(who, "I'm a nurse", **fields)
    doomed = stage.talk(who, "Yes, I'm a nurse", "My badge is 5521", **fields)
    assert "5521" in stage.shown(who, **fields)
    stage.delete(doomed)
    shown = stage.shown(who, **fields)
    assert "Is a nurse" in shown and "badge" not in shown
    assert not any(text in everything_stored() for text in ("badge", "wrote 2 times", doomed))


def test_what_a_deleted_conversation_retired_is_current_again_unless_it_changed_since(stage):
    stage.talk("anna", "I live in Ghent")
    tartu, porto = stage.talk("anna", "I moved to Tartu"), stage.talk("anna", "I moved to Porto")
    stage.delete(tartu)
    assert stage.known("anna") == ["Lives in Porto"]
    stage.delete(porto)
    assert stage.known("anna") == stage.known("anna", "all") == ["Lives in Ghent"]


def test_it_stays_retired_if_the_change_was_also_said_elsewhere(stage):
    stage.talk("anna", "I live in Ghent")
    first, second = stage.talk("anna", "I moved to Tartu"), stage.talk("anna", "I live in Tartu")
    stage.delete(first)
    assert stage.known("anna") == ["Lives in Tartu"]
    stage.delete(second)
    assert stage.known("anna") == ["Lives in Ghent"]


def test_a_memory_that_was_there_before_a_conversation_repeated_it_stays(stage):
    stage.add(ANNAS, "Is a nurse")
    stage.delete(stage.talk(None, "I'm a nurse", tags=[ANNAS]))
    assert stage.in_tag(ANNAS) == ["Is a nurse"]


def test_a_correction_goes_with_the_conversation_that_it_rests_on(stage, api):
    conversation = stage.talk("anna", "I'm a nurse")
    path = f"{stage.store('anna')}/facts/{stage.facts('anna')[0]['memory_id']}"
    ok(api.patch(path, json={"memory": "Is a night nurse"}))
    stage.delete(conversation)
    assert "nurse" not in everything_stored()


def test_a_conversation_deleted_while_it_is_learned_leaves_nothing(stage):
    conversation = stage.talk("anna", "I'm a nurse", learn=False)
    stage.talk("anna", "My badge is 5521", learn=False)
    meanwhile(stage, lambda: stage.delete(conversation))
    run_sweeps()
    assert stage.known("anna") == ["Has badge 5521"] and "nurse" not in everything_stored()


def test_a_deleted_fact_is_not_learned_again_unless_it_is_said_again(stage):
    stage.talk("anna", "I'm a nurse")
    stage.talk("anna", "I'm a nurse, as I said", learn=False)
    still_open = stage.start("anna")
    stage.say(still_open, "I'm a nurse")
    delete_fact(stage, "Is a nurse")
    stage.end(still_open)
    run_sweeps()
    assert stage.shown("anna") == "Hello"
    stage.talk("anna", "I'm a nurse")
    assert [len(fact["sources"]) for fact in stage.facts("anna")] == [1]


def delete_first_fact(stage, who, fields):
    """And return the path that lists the others."""
    path = f"/v2/memories/{fields['tags'][0]}" if fields else f"{stage.store(who)}/facts"
    [fact] = ok(stage.api.get(path))["data"]
    assert stage.api.delete(f"{path}/{fact['memory_id']}").status_code == 204
    return path


@pytest.mark.parametrize(("who", "fields"), EVERY_KIND)
def test_other_words_said_before_the_deletion_do_not_bring_a_fact_back(stage, api, who, fields):
    stage.extracts("Nursing is my job", "Nursing is their job", repeats="Is a nurse")
    stage.talk(who, "I'm a nurse", **fields)
    stage.talk(who, "Nursing is my job", "My badge is 5521", learn=False, **fields)
    path = delete_first_fact(stage, who, fields)
    run_jobs()
    assert [fact["memory"] for fact in ok(api.get(path))["data"]] == ["Has badge 5521"]
    assert "Is a nurse" not in everything_stored()


@pytest.mark.parametrize(("who", "fields"), EVERY_KIND)
def test_a_deleted_facts_text_does_not_outlive_its_conversation(stage, who, fields):
    source = stage.talk(who, "I'm a nurse", **fields)
    stage.talk(who, "My badge is 5521", learn=False, **fields)
    delete_first_fact(stage, who, fields)
    stage.delete(source)
    assert "nurse" not in everything_stored()


@pytest.mark.parametrize("during", ["blah", "badge"])
def test_a_fact_deleted_while_its_conversation_is_learned_stays_deleted(stage, provider, during):
    stage.extracts("Nursing is my job", "Nursing is their job", repeats="Is a nurse")
    said = ["I'm a nurse", "blah " * 2397, "Nursing is my job", "I'm a nurse", "My badge is 5521"]
    stage.talk("anna", *said, learn=False)

    def delete_during_a_later_passage(request):
        if during in request.prompt and is_extraction(request):
            delete_fact(stage, "Is a nurse")
        return stage.model(request)

    provider.respond_with(delete_during_a_later_passage)
    run_jobs()
    assert stage.known("anna") == ["Has badge 5521"] and Conversation.objects.get().summary == ""


def test_deleting_one_pupils_memory_does_not_silence_another(stage, api):
    stage.talk("ines", "I'm a nurse", tags=["class"])
    for who in ("ines", "omar"):
        stage.talk(who, "I'm a nurse", tags=["class"], learn=False)
    api.delete(f"/v2/memories/class/{stage.memories('class')[0]['memory_id']}")
    run_jobs()
    assert [each["speaker"] for each in stage.memories("class")] == ["omar"]


def test_deleting_a_fact_does_not_bring_back_the_one_before(stage):
    stage.talk("anna", "I live in Ghent")
    stage.talk("anna", "I moved to Tartu")
    delete_fact(stage, "Lives in Tartu")
    assert (stage.known("anna"), stage.known("anna", "retired")) == ([], ["Lives in Ghent"])


def test_facts_outlive_a_transcript_that_retention_cleared(stage):
    conversation = stage.talk("anna", "I'm a nurse")
    stage.talk("anna", "My badge is 5521", learn=False)
    meanwhile(stage, lambda: delete_turns(list(pal_turns().values_list("pk", flat=True))))
    run_jobs()
    assert stage.facts("anna")[0]["sources"][0]["message_id"] is None
    assert stage.known("anna") == ["Is a nurse"]
    stage.delete(conversation)
    assert stage.known("anna") == []


@pytest.mark.parametrize(("who", "fields"), EVERY_KIND)
def test_nothing_is_stored_for_a_person_erased_while_the_model_replies(stage, who, fields):
    conversation = stage.start(who, **fields)
    meanwhile(stage, lambda: begin_erasing("anna"))
    assert ok(stage.respond(conversation))["stored"] is False
    assert not messages()
    assert stage.respond(conversation).json()["error"] == "Invalid conversation_id"


@pytest.mark.parametrize(("who", "fields"), EVERY_KIND)
def test_nothing_is_learned_of_a_person_erased_while_learning_runs(stage, who, fields):
    stage.talk(who, "I'm a nurse", learn=False, **fields)
    stage.talk(who, "My badge is 5521", learn=False, **fields)
    meanwhile(stage, lambda: begin_erasing("anna"))
    run_sweeps()
    assert not StoreFact.objects.exists() and not TagMemory.objects.exists()
    assert len(stage.extractions) == 1


@pytest.mark.parametrize(("who", "fields"), EVERY_KIND[:2])
def test_someone_who_returns_during_their_erasure_starts_afresh(stage, who, fields):
    stage.talk(who, "I'm a nurse", **fields)
    assert "nurse" in stage.shown(who, **fields)
    begin_erasing("anna")
    assert stage.shown(who, **fields) == "Hello"


def test_no_row_names_itself_with_personal_text(stage):
    stage.pin("anna", "Anna is a nurse")
    stage.talk("anna", "I'm a nurse", conversation_name="anna")
    stage.talk(None, "I'm a nurse", tags=[ANNAS])
    names = " ".join(str(row) for model in MODELS for row in model.objects.all()).lower()
    assert "anna" not in names and "nurse" not in names
