"""A PAL with memory_recall recalls its own earlier conversations with the same participant."""

import pytest

from memory.models import TurnVector
from tests.pals.stage import CHARLIE, GLORIA
from tests.recall.notes import small_talk
from tests.support.jobs import run_jobs

PLAN, ASKED = "Your plan: squats on Monday, rowing on Friday.", "What plan did you give me?"


@pytest.fixture
def earlier(shop):
    """A conversation that is learned, in which only the PAL's reply has the plan."""
    for pal in (CHARLIE, GLORIA):
        shop.set_pal(pal, memory_profile=False, memory_recall=True)
    shop.answer = PLAN
    conversation = shop.talk("ana", "Help me get fit")
    shop.answer = "I see."
    shop.talk("ana", "The weather is nice")
    return conversation


def test_it_recalls_its_own_reply_for_that_participant_only(shop, earlier):
    prompt = shop.shown("ana", ASKED)

    assert f"<user>Help me get fit</user><assistant>{PLAN}</assistant>" in prompt
    for others in (
        {"who": "bo"},
        {"who": "ana", "pal": GLORIA},
        {"who": "ana", "tags": ["gym"]},
        {},
    ):
        assert "squats" not in shop.shown(text=ASKED, **others)
    shop.set_pal(memory_recall=False)
    assert "squats" not in shop.shown("ana", ASKED)


@pytest.mark.parametrize("gone", ["hard", "hidden", "store", "erased"])
def test_what_was_deleted_is_not_recalled(shop, earlier, gone):
    conversation = shop.start("ana")
    assert "squats" in shop.say(conversation, ASKED).prompt

    if gone == "store":
        assert shop.api.delete(shop.store("ana")).status_code == 204
    elif gone == "erased":
        assert shop.api.post("/privacy/erase", json={"end_user_id": "ana"}).is_success
    else:
        shop.delete(earlier, hard=str(gone == "hard").lower())

    assert "squats" not in shop.shown("ana", ASKED)


def test_it_keeps_up_after_a_deletion_and_shows_a_turn_once(shop, earlier):
    conversation = shop.start("ana")
    shop.say(conversation, ASKED)
    shop.delete(earlier)
    shop.answer = "A new plan: swimming."
    shop.talk("ana", "Another plan, please", learn=False)

    sent = shop.say(conversation, "Which plan again?")

    assert sent.prompt.count("swimming") == 1 and "<turn date" in sent.prompt
    assert ASKED not in sent.prompt


def test_it_recalls_what_has_left_the_conversations_own_transcript(shop, earlier):
    conversation = shop.start("ana")
    shop.say(conversation, "My locker code is 4417")
    for _ in range(4):
        shop.say(conversation, "filler " * 1100)

    sent = shop.say(conversation, "What is my locker code?")

    assert sent.text.count("4417") == sent.prompt.count("4417") == 1


def test_a_very_long_reply_is_recalled_cut_and_leaves_room_for_facts(shop, earlier):
    shop.answer = "The marathon plan. " + "Run far. " * 4000
    for _ in range(6):
        shop.talk("ana", "I'm a nurse. Which marathon plan?")

    prompt = shop.shown("ana", "Which marathon plan was it?")

    assert "The marathon plan." in prompt and "Is a nurse" in prompt
    assert len(prompt) < 24_100


def test_a_deleted_fact_is_not_recalled(shop, earlier):
    shop.talk("ana", "My badge is 5521")
    assert "My badge is 5521" in shop.shown("ana", "Which badge?")
    [fact] = shop.facts("ana")

    shop.api.delete(f"{shop.store('ana')}/facts/{fact['memory_id']}")

    assert "5521" not in shop.shown("ana", "Which badge?")


def test_conversations_from_before_it_was_turned_on_are_recalled_by_meaning(shop, embeddings):
    shop.set_pal(memory_profile=False)
    shop.talk("ana", "I have a phobia of birds")
    shop.talk("ana", *small_talk(15))
    assert not TurnVector.objects.exists()
    shop.set_pal(memory_recall=True)

    conversation = shop.start("ana")
    run_jobs()

    assert "phobia of birds" in shop.say(conversation, "a good pet for my apartment?").prompt
