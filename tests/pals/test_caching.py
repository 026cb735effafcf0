"""A long conversation's prompt begins as the last one did, so that a provider can cache it."""

from itertools import pairwise

import pytest

from memory.caching import CHANGING_ROOM
from memory.context import CLOSING, OPENING
from memory.models import MemoryStore, StoreFact
from tests.pals.stage import CHARLIE, TOO_LONG, ok
from tests.pals.test_prompt import books, stock

LONG = "blah " * 900


@pytest.mark.parametrize(("chars", "turns", "most"), [(1100, 40, 21), (10, 70, 50)])
def test_the_transcript_drops_in_large_steps_and_keeps_half_its_room(stage, chars, turns, most):
    conversation = stage.start()
    sent = [stage.say(conversation, f"{n} ".ljust(chars, "x")).messages for n in range(turns)]

    drops = sum(now[: len(before)] != before for before, now in pairwise(sent))
    assert 1 <= drops <= 3
    replayed = [len(messages) // 2 for messages in sent]
    assert max(replayed) == most and min(replayed[most:]) >= most / 2


@pytest.fixture
def conversation(stage, settings):
    settings.DEFAULT_MODEL = "anthropic:test-model"
    stage.talk("anna", "I live in Ghent")
    stage.pin("anna", "Is vegan")
    stock(MemoryStore.objects.get(), books(300))
    conversation = stage.start("anna")
    assert "Is vegan" in stage.say(conversation, LONG).prompt
    return conversation


def test_stable_memory_goes_before_a_long_transcript_and_the_rest_after(stage, conversation):
    before, now = stage.say(conversation, "Hello"), stage.say(conversation, "Ghent?")

    first = now.messages[0]["content"]
    assert first == before.messages[0]["content"] and first.endswith(f"</memory>\n\n{LONG}")
    for stable in ("Is vegan", "book 299.", "They wrote 1 times."):
        assert stable in first and now.text.count(stable) == 1
    assert "Lives in Ghent" in now.prompt and "Lives in Ghent" not in before.text
    assert now.cache_marks == ["You are Charlie.", first.removesuffix(LONG), "Ghent?"]
    assert now.prompt.startswith(f"Ghent?\n\n{OPENING}")


@pytest.mark.parametrize("model", ["anthropic:test-model", "openai:gpt-6-luna"])
def test_the_stable_part_is_cached_from_the_first_message(stage, settings, model):
    settings.DEFAULT_MODEL = model
    stage.pin("anna", "Is vegan")
    stock(MemoryStore.objects.get(), books(300))
    conversation = stage.start("anna")

    marks = [stage.say(conversation, f"Book {n}?").cache_marks for n in range(5)]

    [stable] = {each[1] for each in marks}
    assert "Is vegan" in stable and "book 299." in stable and stable.endswith(CLOSING)
    again = ["Book 3?"] if "gpt" in model else []
    assert marks[-1] == ["You are Charlie.", stable, *again, "Book 4?"]


def test_long_turns_drop_in_steps_too_where_the_cache_is_paid_for(stage, settings):
    settings.DEFAULT_MODEL = "anthropic:test-model"
    conversation = stage.start()
    sent = [stage.say(conversation, f"{n} {LONG}").messages for n in range(14)]

    assert sum(now[: len(before)] != before for before, now in pairwise(sent)) <= 4
    assert min(len(messages) // 2 for messages in sent[5:]) == 3


def test_a_message_that_will_be_replayed_cut_is_not_cached(stage, conversation):
    assert stage.say(conversation, LONG * 2).cache_marks[2:] == ["I see."]


def test_a_new_fact_is_shown_at_once_and_is_cached_when_the_transcript_drops(stage, conversation):
    before = stage.say(conversation)
    stock(MemoryStore.objects.get(), ["Keeps bees"])

    now = stage.say(conversation)
    assert now.messages[0] == before.messages[0] and "Keeps bees" in now.prompt

    later = [stage.say(conversation, LONG) for _ in range(9)][-1]
    assert "Keeps bees" in later.messages[0]["content"] and "Keeps bees" not in later.prompt


def test_a_deleted_fact_leaves_the_stable_part_at_once(stage, api, conversation):
    fact = StoreFact.objects.get(text="Has read book 299.")
    assert fact.text in stage.say(conversation).text
    api.delete(f"{stage.store('anna')}/facts/{fact.public_id}")
    assert fact.text not in stage.say(conversation).text


def test_what_is_not_learned_yet_is_not_cut_for_the_cache(stage, conversation):
    said = [f"{n} {'blah ' * 500}end" for n in range(5)]
    stage.talk("anna", *said, learn=False)
    prompt = stage.say(conversation).prompt
    assert all(text in prompt for text in said)


def test_recall_is_bounded_but_its_best_match_is_whole(stage, settings, api):
    settings.DEFAULT_MODEL = "anthropic:test-model"
    ok(
        api.patch(
            f"/v2/pals/{CHARLIE}", json=[{"op": "add", "path": "/memory_recall", "value": True}]
        )
    )
    plan = f"My marathon plan: {'run far, ' * 300}then rest."
    stage.talk("anna", plan, *(f"Plan {n}: {'blah ' * 300}" for n in range(15)))

    changing = stage.shown("anna", "Which marathon plan?").split(CLOSING)[-2]

    assert plan in changing and changing.count("<turn ") > 2
    assert len(changing) < CHANGING_ROOM + len(plan)


def test_a_change_to_the_stable_part_shows_at_once(stage, conversation):
    stage.say(conversation)
    stage.pin("anna", "Is left-handed")
    assert "Is left-handed" in stage.say(conversation).text


def test_the_stable_part_shrinks_when_the_context_is_too_long(stage, provider, conversation):
    provider.respond_with(lambda request: TOO_LONG if len(request.text) > 1200 else "Fits.")
    assert ok(stage.respond(conversation))["text"] == "Fits."
    assert "Is vegan" in provider.requests[-1].prompt


def test_a_shared_tags_facts_keep_their_heading(stage, settings):
    settings.DEFAULT_MODEL = "anthropic:test-model"
    stage.talk("ines", "I'm a nurse", tags=["class"])
    conversation = stage.start("omar", tags=["class"])
    stage.say(conversation, LONG)
    first = stage.say(conversation).messages[0]["content"]
    assert first.index("about that speaker alone") < first.index("nurse")
