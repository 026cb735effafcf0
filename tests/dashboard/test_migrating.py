import pytest

from memory.facts import correct_fact, delete_fact
from memory.models import (
    MemoryStore,
    MemoryTag,
    PinnedMemory,
    StoreFact,
    StoreSource,
    TagMemory,
)
from memory.threads import delete_turns
from pals.models import Pal
from reliant.dashboard.base import url_of
from tests.pals.stage import CHARLIE
from tests.support.transcripts import pal_turns


def migrate(staff, page, **choices):
    question = staff.submit(page, **choices)
    assert "Whose memories are copied" in question
    return staff.submit(question)


def page_for(staff, participant):
    url = url_of(MemoryTag.objects.get(), "migrate")
    return staff.fill(url, participant=participant, pal=Pal.objects.get(public_id=CHARLIE).pk)


def pick(text, action):
    return {f"memory-{TagMemory.objects.get(text=text).pk}": action}


@pytest.fixture
def classroom(stage):
    stage.talk("ben", "I live in Ghent", tags=["class"])
    stage.talk("anna", "I'm a nurse", tags=["class"])
    stage.add("class", "Exams are in June")


def test_an_owned_tag_migrates_with_its_defaults(support, stage):
    stage.add(f"anna-{CHARLIE}", "Likes tea")
    stage.talk("anna", "I'm a nurse", tags=[f"anna-{CHARLIE}"])
    question = support.fill(url_of(MemoryTag.objects.get(), "migrate"), delete_tag="on")
    assert "copied anna 2" in question and "The tag is then deleted" in question
    assert not MemoryStore.objects.exists()
    page = support.submit(question)
    assert '"participant_tags": ["anna"]' in page
    assert (PinnedMemory.objects.get().text, stage.known("anna")) == ("Likes tea", ["Is a nurse"])
    assert not MemoryTag.objects.exists()


def test_a_shared_tag_migrates_only_with_a_decision_for_each_memory(support, developer, stage):
    stage.talk("anna", "I'm a nurse", tags=["classroom-1"])
    stage.talk("ben", "I live in Ghent", tags=["classroom-1"])
    stage.add("classroom-1", "Exams are in June")
    stage.add(f"anna-{CHARLIE}", "Likes tea")
    shared = support.get("/admin/memory/memorytag/", sharing="shared").response.context["cl"]
    [tag] = shared.result_list
    field = {memory.text: f"memory-{memory.pk}" for memory in TagMemory.objects.all()}
    url = url_of(tag, "migrate")
    hers = support.fill(url, participant="anna")
    assert "Nothing was migrated" in hers
    assert "you left 2 memories undecided" in support.submit(hers)
    decisions = {field["Is a nurse"]: "learned", field["Exams are in June"]: "context"}
    refused = support.submit(hers, others="skip", **decisions)
    assert "needs permission to edit PALs" in refused
    assert not MemoryStore.objects.exists()
    migrate(developer, developer.fill(url, participant="anna"), others="skip", **decisions)
    assert stage.known("anna") == ["Is a nurse"]
    assert "Exams are in June" in Pal.objects.get(public_id=CHARLIE).context


def test_a_tag_that_changed_since_it_was_shown_is_not_migrated(support, stage):
    stage.add(f"anna-{CHARLIE}", "Likes tea")
    page = support.get(url_of(MemoryTag.objects.get(), "migrate"))
    stage.add(f"anna-{CHARLIE}", "Owes money")
    assert "The tag has changed" in support.submit(page)
    assert not PinnedMemory.objects.exists()


def test_a_large_tag_lists_what_is_undecided_and_one_choice_covers_the_rest(
    support, stage, monkeypatch
):
    monkeypatch.setattr("reliant.dashboard.tag_migration.MAX_LISTED", 2)
    stage.talk("anna", "I'm a nurse", "I live in Ghent", tags=[f"anna-{CHARLIE}"])
    stage.talk("anna", "I moved to Tartu", tags=[f"anna-{CHARLIE}"])
    stage.add(f"anna-{CHARLIE}", "Long " * 200)

    page = support.get(url_of(MemoryTag.objects.get(), "migrate"))

    listed = [memory.text[:4] for memory, _ in page.response.context["memories"]]
    assert listed == ["Long", "Is a"]
    assert "2 more are not listed" in page
    migrate(support, page, others="skip")
    assert stage.known("anna") == ["Is a nurse", "Lives in Tartu"]


def test_a_large_shared_tag_lists_the_next_memories_once_the_first_are_migrated(
    support, stage, monkeypatch
):
    monkeypatch.setattr("reliant.dashboard.tag_migration.MAX_LISTED", 2)
    stage.talk("anna", tags=["class"])
    for text in "abcde":
        stage.add("class", text)
    url = url_of(MemoryTag.objects.get(), "migrate")
    first = {f"memory-{each.pk}": "learned" for each in TagMemory.objects.filter(text__lt="c")}

    migrate(support, support.get(url), others="skip", **first)

    assert [each.text for each, _ in support.get(url).response.context["memories"]] == ["c", "d"]


@pytest.mark.parametrize("change", [delete_fact, lambda fact: correct_fact(fact, "Likes milk")])
def test_a_change_to_a_memory_that_is_not_listed_also_stops_a_migration(
    support, stage, monkeypatch, change
):
    monkeypatch.setattr("reliant.dashboard.tag_migration.MAX_LISTED", 1)
    for text in ("Likes tea", "Likes coffee", "Likes water"):
        stage.add(f"anna-{CHARLIE}", text)
    page = support.get(url_of(MemoryTag.objects.get(), "migrate"))

    change(TagMemory.objects.get(text="Likes coffee"))

    assert "The tag has changed" in support.submit(page)


def test_one_choice_for_the_undecided_leaves_what_another_said(support, stage, classroom):
    page = page_for(support, "anna")
    assert "Said by ben Leave it: another person's" in page
    question = support.submit(page, others="learned")
    assert "copied anna 1 Nobody named 1 What would happen" in question
    support.submit(question)
    assert stage.known("anna") == ["Exams are in June", "Is a nurse"]
    assert "cannot be deleted yet" in support.submit(page, others="learned", delete_tag="on")


def test_anothers_memory_that_is_picked_is_counted_as_theirs(support, classroom):
    picked = pick("Lives in Ghent", "learned")
    question = support.submit(page_for(support, "anna"), others="skip", **picked)
    assert "ben Another person 1" in question
    support.submit(question)
    assert StoreFact.objects.get().text == "Lives in Ghent"


def test_one_choice_gives_nobody_another_participants_tag(support, stage):
    stage.add(f"anna-{CHARLIE}", "Likes tea")
    page = page_for(support, "ben")
    assert "This tag is anna's, not ben's" in page
    migrate(support, page, others="pinned")
    assert not PinnedMemory.objects.exists()


def test_migrated_rows_say_so_and_one_choice_does_not_pass_them_on(support, stage, classroom):
    migrate(support, page_for(support, "anna"), others="learned")
    hers = page_for(support, "anna")
    assert hers.text.count("Migrated to anna Already migrated") == 2

    his = support.submit(hers, participant="ben", others="learned")
    assert "The list below is now for ben" in his
    migrate(support, his)

    assert stage.known("ben") == ["Lives in Ghent"]


def test_one_choice_copies_no_unlisted_memory_that_may_be_anothers(
    support, stage, classroom, monkeypatch
):
    monkeypatch.setattr("reliant.dashboard.tag_migration.MAX_LISTED", 1)
    page = page_for(support, "anna")
    assert "Is a nurse" in page and "2 more are not listed" in page
    migrate(support, page, others="learned")
    assert stage.known("anna") == ["Is a nurse"]


def test_unlisted_memories_of_their_own_tag_are_not_skipped_unasked(support, stage, monkeypatch):
    monkeypatch.setattr("reliant.dashboard.tag_migration.MAX_LISTED", 1)
    for letter in "ab":
        stage.add(f"anna-{CHARLIE}", letter * 501)
    url = url_of(MemoryTag.objects.get(), "migrate")
    page = support.fill(url, delete_tag="on", **pick("a" * 501, "learned"))
    assert "you left 1 memory undecided" in page


def test_a_confirmation_whose_counts_have_changed_is_asked_again(support, stage):
    stage.add(f"anna-{CHARLIE}", "Likes tea")
    question = support.fill(url_of(MemoryTag.objects.get(), "migrate"), delete_tag="on")
    stage.pin("anna", "Likes tea")
    assert "Already there: 1" in support.submit(question)
    assert MemoryTag.objects.exists()


def test_a_correction_reaches_the_store_before_the_tag_is_deleted(support, stage):
    stage.add(f"anna-{CHARLIE}", "Allergic to nuts")
    tag, memory = MemoryTag.objects.get(), TagMemory.objects.get()
    migrate(support, support.get(url_of(tag, "migrate")))
    support.fill(url_of(tag, "fact", memory.pk), memory="Allergic to peanuts")

    page = support.get(url_of(tag, "migrate"))
    assert "Corrected since it was migrated" in page
    assert "Corrections brought over: 1" in migrate(support, page, delete_tag="on")

    assert PinnedMemory.objects.get().text == "Allergic to peanuts"
    assert not MemoryTag.objects.exists()


def test_a_migrated_fact_gives_the_true_reason_for_its_missing_quote(support, classroom):
    def page_of(text):
        fact = StoreFact.objects.get(text=text)
        return support.get(url_of(fact.bucket, "fact", fact.pk))

    picked = pick("Lives in Ghent", "learned")
    migrate(support, page_for(support, "anna"), others="learned", **picked)
    his = page_of("Lives in Ghent")
    assert "not known to be this person's" in his and "retention" not in his

    # What retention does to a transcript and its quotes.
    delete_turns(list(pal_turns().values_list("pk", flat=True)))
    StoreSource.objects.update(quote="")
    assert "retention has cleared this quote" in page_of("Is a nurse")
    assert "retention" not in page_of("Lives in Ghent")
