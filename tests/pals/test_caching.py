"""A long conversation's prompt begins as the last one did, so that a provider can cache it."""

from itertools import pairwise

import pytest

from memory.models import MemoryStore
from tests.pals.stage import TOO_LONG, ok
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
    assert now.cache_marks == ["You are Charlie.", "I see."]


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
