"""Past a small budget, a prompt gets only the facts that bear on the message and the latest."""

import pytest

from memory.models import MemoryStore, StoreFact, StoreVector, TagVector
from memory.search.buckets import SMALL_BUDGET
from pals.legacy.tags import ensure_tags
from tests.pals.stage import ok
from tests.pals.test_prompt import books, stock
from tests.support.jobs import run_jobs

pytestmark = pytest.mark.usefixtures("embeddings")

FEAR = "Is afraid of birds"


@pytest.fixture
def store(stage):
    stage.start("anna")
    stock(MemoryStore.objects.get(), [FEAR, *books(259)])
    run_jobs()


def test_hi_does_not_bring_all_260_facts(stage, store):
    prompt = stage.shown("anna", "hi")
    facts = [line for line in prompt.splitlines() if line.startswith("<fact")]
    assert 0 < len("".join(facts)) <= SMALL_BUDGET
    assert "book 258." in prompt and FEAR not in prompt


def test_an_old_fact_in_other_words_comes_with_the_first_message(stage, store):
    assert FEAR in stage.shown("anna", "a good pet for my apartment?")


def test_a_tags_facts_come_by_meaning_too(stage, api):
    stock(*ensure_tags(api.project.pk, ["big"]), [FEAR, *books(259)])
    stage.start(tags=["big"])
    run_jobs()
    assert FEAR in stage.shown(text="a good pet?", tags=["big"])
    assert TagVector.objects.count() == 260


def test_a_reply_with_no_subject_keeps_the_facts_of_the_one_before(stage, store):
    conversation = stage.start("anna")
    stage.say(conversation, "I may get a pet")
    assert FEAR in stage.say(conversation, "Yes, please").prompt


def test_a_few_facts_are_all_shown_and_never_embedded(stage, provider):
    stage.start("anna")
    stock(MemoryStore.objects.get(), [FEAR, *books(10)])
    assert FEAR in stage.shown("anna", "hi")
    run_jobs()
    assert provider.embedded == []


def correct(stage, text):
    fact = StoreFact.objects.get(text=FEAR)
    ok(stage.api.patch(f"{stage.store('anna')}/facts/{fact.public_id}", json={"memory": text}))
    return fact


def test_a_corrected_fact_gets_a_new_vector(stage, store):
    fact = correct(stage, "Gets seasick")
    assert not StoreVector.objects.filter(of=fact).exists()
    stock(fact.bucket, books(100))
    stage.start("anna")
    run_jobs()
    assert "seasick" in stage.shown("anna", "Book a cruise")
    assert "seasick" not in stage.shown("anna", "a good pet?")


def test_a_fact_corrected_while_it_is_embedded_does_not_get_the_old_vector(stage, provider):
    stage.start("anna")
    stock(MemoryStore.objects.get(), [FEAR, *books(25)])
    provider.embed_with(lambda texts: correct(stage, "Gets seasick") and None)
    run_jobs()
    assert StoreVector.objects.count() == 25
    assert not StoreVector.objects.filter(of__text="Gets seasick").exists()
