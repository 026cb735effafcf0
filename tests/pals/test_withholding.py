"""A deleted or corrected fact reaches no prompt of another conversation."""

import pytest

from memory.models import ConversationThread, Learning, LearningState, Turn
from memory.threads import delete_turns
from tests.pals.stage import GLORIA, is_extraction, numbered, ok
from tests.pals.test_forgetting import everything_stored, meanwhile
from tests.support.jobs import run_jobs


@pytest.fixture
def stage(stage):
    """Its PAL gives the replies in `replies`, and a summary repeats the whole passage."""
    stage.extracts("I moved to Bruges", "Lives in Bruges", replaces="Lives in Ghent")
    stage.extracts("Home is the Venice of the North", "Lives in Venice", repeats="Lives in Bruges")
    stage.replies, usual = {}, stage.model

    def model(request):
        answer = usual(request)
        if is_extraction(request):
            said = numbered("participant", request).values()
            return answer | {"summary": "They said: " + " ".join(said)}
        asked = (reply for said, reply in stage.replies.items() if request.prompt.endswith(said))
        return next(asked, answer)

    stage.model = model
    stage.provider.respond_with(model)
    return stage


def path_of(stage, text):
    [fact] = [each for each in stage.facts("anna", "all") if each["memory"] == text]
    return f"{stage.store('anna')}/facts/{fact['memory_id']}"


def delete(stage, text="Lives in Bruges"):
    assert stage.api.delete(path_of(stage, text)).status_code == 204


def correct(stage, text="Lives in Bruges", to="Lives in Oslo"):
    ok(stage.api.patch(path_of(stage, text), json={"memory": to}))


def pin(stage, text="Lives in Bruges"):
    return ok(stage.api.post(f"{path_of(stage, text)}/pin"))


def pins(stage):
    listed = ok(stage.api.get(f"{stage.store('anna')}/pinned"))["pinned_memories"]
    return [each["memory"] for each in listed]


def summaries(stage):
    timeline = ok(stage.api.get(f"{stage.store('anna')}/learned"))["timeline"]
    return [each["summary"] for each in timeline["recent_conversations"]]


either_change = pytest.mark.parametrize("change", [delete, correct])


def test_a_pin_is_corrected_and_deleted_with_its_fact(stage):
    stage.talk("anna", "I moved to Bruges")
    stage.pin("anna", "Is vegan")
    pinned = pin(stage)
    correct(stage)
    assert pins(stage) == ["Is vegan", "Lives in Oslo"] and "Bruges" not in stage.shown("anna")
    assert pin(stage, "Lives in Oslo")["memory_id"] == pinned["memory_id"]
    correct(stage, "Lives in Oslo", "Lives in OSLO")
    assert pins(stage) == ["Is vegan", "Lives in OSLO"]
    delete(stage, "Lives in OSLO")
    assert pins(stage) == ["Is vegan"] and "oslo" not in stage.shown("anna").lower()


def test_a_pin_that_an_earlier_release_left_at_an_old_wording_follows_too(stage):
    stage.talk("anna", "I moved to Bruges")
    correct(stage)
    stage.pin("anna", "lives in Bruges.")
    correct(stage, "Lives in Oslo", "Lives in Bergen")
    assert pins(stage) == ["Lives in Bergen"]


def test_an_edited_pin_is_the_developers_own_and_the_preview_names_it(stage, api):
    stage.talk("anna", "I moved to Bruges")
    edited = {"memory": "Deliver to the Bruges depot"}
    ok(api.patch(f"{stage.store('anna')}/pinned/{pin(stage)['memory_id']}", json=edited))
    preview = ok(api.post(f"{path_of(stage, 'Lives in Bruges')}/preview", json={}))
    delete(stage)
    assert preview["mentions"] == pins(stage) == [edited["memory"]]


def test_a_correction_too_long_for_its_pin_is_refused_and_changes_nothing(stage, api):
    stage.talk("anna", "I moved to Bruges")
    pin(stage)
    before = everything_stored()
    refused = api.patch(path_of(stage, "Lives in Bruges"), json={"memory": "x" * 501})
    assert refused.status_code == 400 and "delete the pin first" in refused.text
    assert everything_stored() == before


def test_learning_leaves_a_pin_with_the_fact_that_it_retires(stage, api):
    stage.talk("anna", "I live in Ghent")
    pin(stage, "Lives in Ghent")
    stage.talk("anna", "I moved to Bruges")
    assert api.post(f"{path_of(stage, 'Lives in Ghent')}/pin").status_code == 409
    delete(stage)
    assert pins(stage) == ["Lives in Ghent"]
    delete(stage, "Lives in Ghent")
    assert pins(stage) == []


def test_deleting_history_that_is_true_again_leaves_the_pin(stage, api):
    for said in ("I live in Ghent", "I moved to Tartu", "I live in Ghent"):
        stage.talk("anna", said)
    stage.pin("anna", "Lives in Ghent")
    before = summaries(stage)
    [old] = [each for each in stage.facts("anna", "retired") if "Ghent" in each["memory"]]
    assert api.delete(f"{stage.store('anna')}/facts/{old['memory_id']}").status_code == 204
    assert pins(stage) == ["Lives in Ghent"] and set(summaries(stage)) == set(before) != set()


def test_a_pin_goes_when_its_fact_goes_with_its_conversations(stage):
    first, second = (stage.talk("anna", "I moved to Bruges") for _ in range(2))
    pin(stage)
    stage.delete(first)
    assert pins(stage) == ["Lives in Bruges"]
    stage.delete(second)
    assert "Bruges" not in everything_stored()


def test_a_pin_that_was_there_before_its_fact_outlives_the_conversation(stage):
    stage.talk("anna", "I live in Ghent")
    stage.pin("anna", "Lives in Bruges")
    stage.delete(stage.talk("anna", "I moved to Bruges"))
    assert pins(stage) == ["Lives in Bruges"]


@either_change
@pytest.mark.parametrize("state", ["open", "pending", "failed"])
def test_unlearned_transcripts_are_withheld_and_still_teach_the_rest(stage, api, change, state):
    stage.talk("anna", "I moved to Bruges")
    other = stage.start("anna")
    said = ["I moved to Bruges. My badge is 5521", "Home is the Venice of the North"]
    for text in said:
        stage.say(other, text)
    if state != "open":
        stage.end(other)
        Learning.objects.filter(thread=other).update(state=LearningState(state))
    assert "Venice" in stage.shown("anna")
    change(stage)
    assert not any(word in stage.shown("anna") for word in ("Bruges", "Venice"))
    assert stage.transcript(other)[::2] == said

    stage.end(other)
    api.post(f"/v2/conversations/{other}/retry-learning")
    run_jobs()
    shown = stage.shown("anna")
    assert "Has badge 5521" in shown and "Bruges" not in shown and "Venice" not in shown
    stage.talk("anna", "I moved to Bruges")
    assert "Lives in Bruges" in stage.known("anna")


@either_change
def test_a_conversation_keeps_its_own_transcript_and_does_not_pass_the_fact_on(stage, change):
    stage.replies["Where do I live?"] = "In Bruges."
    stage.talk("anna", "I moved to Bruges")
    going_on = stage.start("anna")
    stage.say(going_on, "Where do I live?")
    change(stage)
    assert "In Bruges." in str(stage.say(going_on, "Where do I live?").messages)
    stage.say(going_on, "My badge is 5521")
    shown = stage.shown("anna")
    assert "5521" in shown and "Bruges" not in shown
    stage.replies["Bruges after all"] = "Bruges it is."
    stage.say(going_on, "It is Bruges after all")
    assert "Bruges it is." in stage.shown("anna")


def test_a_reply_that_was_under_way_is_withheld(stage):
    stage.replies["Where do I live?"] = "In Bruges."
    stage.talk("anna", "I moved to Bruges")
    going_on = stage.start("anna")
    meanwhile(stage, lambda: delete(stage))
    stage.say(going_on, "Where do I live?")
    assert stage.transcript(going_on)[-1] == "In Bruges." and stage.shown("anna") == "Hello"


@either_change
def test_summaries_that_say_it_or_what_it_replaced_go_and_others_stay(stage, change):
    for said in ("I live in Ghent", "I moved to Bruges", "Any bars in Bruges?", "I'm a nurse"):
        stage.talk("anna", said)
    stage.talk("anna", "Is Ghent far?")
    change(stage)
    assert summaries(stage) == ["They said: I'm a nurse"]
    assert not any(word in stage.shown("anna") for word in ("Bruges", "Ghent"))


@either_change
def test_a_summary_that_is_written_later_does_not_say_it(stage, change):
    stage.talk("anna", "I moved to Bruges")
    for said in ("Any bars in Bruges?", "I'm a nurse"):
        stage.talk("anna", said, learn=False)
    change(stage)
    run_jobs()
    assert summaries(stage) == ["They said: I'm a nurse"]


def test_other_people_and_other_pals_are_left_alone(stage):
    for who, fields in (("anna", {}), ("ben", {}), ("anna", {"pal": GLORIA})):
        stage.talk(who, "I moved to Bruges", **fields)
        stage.say(stage.start(who, **fields), "Any bars in Bruges?")
    delete(stage)
    assert "Bruges" not in stage.shown("anna")
    for shown in (stage.shown("ben"), stage.shown("anna", pal=GLORIA)):
        assert shown.count("Bruges") == 3


def test_what_is_kept_to_check_replies_goes_with_the_turns_that_say_it(stage):
    stage.talk("anna", "I moved to Bruges")
    going_on = stage.start("anna")
    for said in ("Any bars in Bruges?", "Thanks"):
        stage.say(going_on, said)
    delete(stage)
    assert ConversationThread.objects.get(pk=going_on).withheld_clues
    delete_turns(list(Turn.objects.filter(input__contains="Bruges").values_list("pk", flat=True)))
    assert "brug" not in everything_stored().lower()


@pytest.mark.parametrize("body", [{}, {"memory": "Lives in Oslo"}])
def test_a_preview_shows_what_goes_and_changes_nothing(stage, api, body):
    stage.replies["Where do I live?"] = "In Bruges."
    source = stage.talk("anna", "I moved to Bruges")
    stage.talk("anna", "I'm a nurse")
    waiting = stage.talk("anna", "Where do I live?", "Thanks", learn=False)
    pinned, before = pin(stage), everything_stored()
    preview = ok(api.post(f"{path_of(stage, 'Lives in Bruges')}/preview", json=body))
    assert everything_stored() == before
    assert preview["pinned_memories"] == [pinned] and preview["unlearned"] == {waiting: 2}
    assert [each["conversation_id"] for each in preview["summaries"]] == [source]
    assert [turn["reply"] for turn in preview["turns"]] == ["I see.", "In Bruges."]
    assert preview["turn_count"] == 2


def test_a_summary_is_deleted_only_through_its_own_store(stage, api):
    conversation = stage.talk("anna", "I'm a nurse")
    stores = [stage.store(who) for who in ("ben", "anna", "anna")]
    replies = [api.delete(f"{store}/summaries/{conversation}") for store in stores]
    assert [reply.status_code for reply in replies] == [404, 204, 404]
    assert "They said" not in stage.shown("anna") and stage.known("anna") == ["Is a nurse"]


def test_a_deleted_summary_is_not_written_again(stage, api, provider):
    said = ["I'm a nurse", "blah " * 2397, "blah " * 2397, "My badge is 5521"]
    conversation, deleted = stage.talk("anna", *said, learn=False), []

    def delete_the_first_summary(request):
        if not deleted and summaries(stage):
            deleted.append(api.delete(f"{stage.store('anna')}/summaries/{conversation}"))
        return stage.model(request)

    provider.respond_with(delete_the_first_summary)
    run_jobs()
    assert deleted[0].status_code == 204 and summaries(stage) == []
    assert stage.known("anna") == ["Has badge 5521", "Is a nurse"]
