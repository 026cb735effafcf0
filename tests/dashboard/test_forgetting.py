"""What the dashboard shows before a fact is deleted or corrected, and deleting a summary."""

import pytest

from memory.models import MemoryStore, PinnedMemory, TagMemory
from reliant.dashboard.base import url_of
from tests.pals.stage import CHARLIE
from tests.support.dashboard import Staff


@pytest.fixture
def ghent(stage, support):
    stage.talk("anna", "I live in Ghent")
    stage.talk("anna", "Any bars in Ghent?", "Thanks", learn=False)
    store = MemoryStore.objects.get()
    fact = store.facts.get()
    support.post(url_of(store, "pin_fact", fact.pk))
    stage.pin("anna", "Uses the Ghent depot")
    return fact


@pytest.mark.parametrize(
    ("name", "fields", "done"),
    [("delete_fact", None, "removed"), ("fact", {"memory": "Lives in Oslo"}, "corrected")],
)
def test_the_confirmation_shows_what_goes_with_a_fact(support, stage, ghent, name, fields, done):
    page = support.get(url_of(ghent.bucket, name, ghent.pk))
    page = support.submit(page, **fields) if fields else page
    assert f"Pins that are {done} with it Lives in Ghent" in page
    assert "Summaries that are removed They wrote 1 times." in page
    assert "Said: Any bars in Ghent?" in page and "2 turns of" in page
    assert "These may mention it, and stay Uses the Ghent depot" in page
    assert stage.known("anna") == ["Lives in Ghent"]
    support.submit(page)
    assert stage.known("anna") == list((fields or {}).values())
    assert stage.shown("anna").count("Ghent") == 1


def test_a_yes_does_not_cover_a_pin_that_was_added_since(support, stage, ghent):
    page = support.get(url_of(ghent.bucket, "delete_fact", ghent.pk))
    stage.pin("anna", "LIVES IN GHENT")
    assert "Nothing was done" in support.submit(page) and PinnedMemory.objects.count() == 3


def test_turns_are_only_counted_for_whoever_may_not_read_conversations(api, ghent):
    permissions = ["memory.view_memorystore", "memory.delete_memorystore"]
    clerk = Staff("clerk", permissions=permissions, projects=[api.project])
    page = clerk.get(url_of(ghent.bucket, "delete_fact", ghent.pk))
    assert "Turns withheld 2" in page and "Any bars" not in page


def test_a_correction_too_long_for_its_pin_stays_in_the_form(support, ghent):
    page = support.fill(url_of(ghent.bucket, "fact", ghent.pk), memory="x" * 501)
    assert "delete the pin first" in page and "x" * 501 in page


def test_a_pin_whose_fact_was_retired_is_pointed_out(support, stage, ghent):
    assert "no longer current" not in support.get(url_of(ghent.bucket))
    stage.talk("anna", "I moved to Tartu")
    assert "Lives in Ghent Its fact is no longer current" in support.get(url_of(ghent.bucket))


def test_a_migrated_copy_is_named_and_stays_until_it_is_deleted_in_its_store(support, stage):
    stage.talk(None, "I live in Ghent", tags=[f"anna-{CHARLIE}"])
    memory = TagMemory.objects.get()
    support.submit(support.fill(url_of(memory.bucket, "migrate")))
    page = support.get(url_of(memory.bucket, "delete_fact", memory.pk))
    assert "A migration made 1 copy of it" in page
    support.submit(page)
    assert "Lives in Ghent" in stage.shown("anna")
    store = MemoryStore.objects.get()
    support.fill(url_of(store, "delete_fact", store.facts.get().pk))
    assert stage.shown("anna") == "Hello"


def test_a_summary_is_deleted(support, viewer, stage):
    stage.talk("anna", "I'm a nurse")
    store = MemoryStore.objects.get()
    url = url_of(store, "delete_summary", store.timeline.get().pk)
    assert url in support.get(url_of(store)).links and viewer.get(url).status == 403
    assert "Deleted a summary" in support.fill(url)
    assert "They wrote" not in stage.shown("anna")
