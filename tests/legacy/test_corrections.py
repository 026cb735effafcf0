"""A memory that is corrected in its tag after it was migrated."""

import pytest
from django.core.management import CommandError
from django.utils import timezone

from memory import facts, stores
from memory.models import TagMemory
from pals.models import Pal
from tests.legacy.world import ANNA_MIGRATED, ANNAS, CHARLIE

CORRECTED = {("anna", CHARLIE): (["Allergic to peanuts"], ["Lives in Oslo"])}


@pytest.fixture(params=["one tag", "plan"])
def migrate(request, world):
    def migrate(*, delete=False):
        if request.param == "plan":
            return world.apply(world.plan(), *["--delete-tags"] * delete)
        return world.migrate(ANNAS, *["--delete-tag"] * delete)

    return migrate


@pytest.fixture
def migrated(world):
    memories = world.fill_annas()
    world.migrate(ANNAS)
    return memories


def correct_both(tartu, nuts):
    facts.correct_fact(tartu, "Lives in Oslo")
    facts.correct_fact(facts.correct_fact(nuts, "Allergic to peas"), "Allergic to peanuts")


def test_a_repeat_rewords_the_pin_and_the_fact_before_the_tag_goes(world, migrated, migrate):
    pin = world.store().pins.get()
    correct_both(*migrated)
    assert "Corrections brought over: 2" in migrate(delete=True)
    assert (world.contents(), world.tag(ANNAS)) == (CORRECTED, None)
    assert world.store().pins.get().pk == pin.pk
    [earlier] = facts.history(world.store().facts.get(retired_at=None))
    assert earlier.text == "Lives in Tartu"


def test_a_correction_is_brought_over_once(world, migrated, migrate):
    correct_both(*migrated)
    migrate()
    stores.delete_pin(world.store().pins.get())
    assert "Corrections" not in migrate()
    assert world.contents() == {("anna", CHARLIE): ([], ["Lives in Oslo"])}


def test_a_correction_of_letter_case_alone_is_brought_over(world, migrated, migrate):
    for memory in migrated:
        facts.correct_fact(memory, memory.text.upper())
    migrate()
    assert world.contents() == {("anna", CHARLIE): (["ALLERGIC TO NUTS"], ["LIVES IN TARTU"])}


@pytest.mark.parametrize("gone", ["the copy", "the old wording"])
def test_a_correction_with_no_copy_to_reword_is_added(world, migrated, migrate, gone):
    corrected = facts.correct_fact(migrated[0], "Lives in Oslo")
    old = world.store().facts if gone == "the copy" else corrected.replaces
    facts.delete_fact(old.get())
    assert "no older wording is left" in migrate(delete=True)
    assert "Lives in Oslo" in world.contents()["anna", CHARLIE][1]


def test_being_said_again_is_no_correction(world, migrated, migrate):
    tartu, nuts = migrated
    stores.change_pin(world.store().pins.get(), "Allergic to peanuts")
    now = timezone.now()
    TagMemory.objects.filter(pk=nuts.pk).update(said_at=now)
    nuts.sources.create(thread=tartu.sources.get().thread, quote="Nuts", said_at=now)
    migrate()
    assert world.contents() == {("anna", CHARLIE): (["Allergic to peanuts"], ["Lives in Tartu"])}


def test_a_correction_that_outgrows_its_pin_needs_a_decision(world, migrated):
    nuts = facts.correct_fact(migrated[1], "x" * 501)
    for flags in ([], ["--pin", nuts.public_id]):
        with pytest.raises(CommandError, match="learned"):
            world.migrate(ANNAS, *flags)
    world.migrate(ANNAS, "--learn", nuts.public_id)
    assert world.contents() == {("anna", CHARLIE): ([], ["Lives in Tartu", "x" * 501])}


def test_a_plan_that_skips_a_corrected_memory_as_migrated_applies_and_keeps_the_tag(
    world, migrated
):
    correct_both(*migrated)
    rows = [row | {"action": "skip", "note": "Already migrated."} for row in world.plan()]
    assert "is not deleted: 2 of its memories were corrected" in world.apply(rows, "--delete-tags")
    assert world.contents() == ANNA_MIGRATED
    assert world.tag(ANNAS)


def test_a_plan_from_before_a_correction_cannot_delete_it(world):
    memories = world.fill_annas()
    world.apply(world.plan())
    correct_both(*memories)
    with pytest.raises(CommandError, match="changed or retired"):
        world.apply(None, "--delete-tags")


def test_a_shared_tag_stays_until_every_copy_has_the_correction(world):
    exams = world.add("class", "Exams are in May")
    for person in ("anna", "ben"):
        world.migrate("class", "--pin", exams.public_id, to=person)
    world.migrate("class", "--context", exams.public_id)
    facts.correct_fact(exams, "Exams are in June")
    with pytest.raises(CommandError, match="still has the old wording"):
        world.migrate("class", "--delete-tag")

    rows = [row for row in world.plan() if row["kind"] != "retired"]
    proposed = [(row["participant"], row["action"]) for row in rows]
    assert proposed == [("", ""), ("anna", "pinned"), ("ben", "pinned")]
    world.apply([rows[0] | {"action": "context"}, *rows[1:]], "--delete-tags")

    assert list(world.contents().values()) == [(["Exams are in June"], [])] * 2
    assert Pal.objects.get(public_id=CHARLIE).context == "Exams are in June"
    assert world.tag("class") is None


def test_another_speakers_correction_is_not_handed_over_by_default(world):
    memory = world.learn("class", "The trip is on Friday", by="ben")
    out = world.migrate("class", "--learn", memory.public_id)
    assert "To copy, of ben: 1" in out and "whose memory it is not: 1" in out
    facts.correct_fact(memory, "Is in hospital on Friday")
    with pytest.raises(CommandError, match="somebody else's"):
        world.migrate("class")
    world.apply(world.plan())
    assert world.contents() == {("anna", CHARLIE): ([], ["The trip is on Friday"])}
