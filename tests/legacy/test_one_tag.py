from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.core.management import CommandError
from django.utils import timezone

from memory import facts, stores
from memory.models import MAX_PINS, MemoryStore, Party, TagMemory
from memory.search.buckets import search_facts
from memory.threads import delete_thread
from pals import definitions
from pals.legacy.ownership import give_whole_tags
from pals.legacy.single import migrate_tag, propose_tag
from pals.models import Pal
from reliant.projects.errors import Conflict, Refusal
from reliant.projects.models import EndUser
from tests.legacy.world import ANNA_MIGRATED, ANNAS, CHARLIE, GLORIA, SPRING, run
from tests.support.server import manage


def test_added_memories_are_pinned_learned_ones_keep_their_date_and_retired_ones_stay_behind(world):
    world.fill_annas()
    out = world.migrate(ANNAS)
    assert world.contents() == ANNA_MIGRATED
    fact = world.store().facts.get()
    assert (fact.said_at, fact.sources.get().quote) == (SPRING, "Lives in Tartu")
    assert world.tag(ANNAS).facts.count() == 3
    assert world.store().pk in out
    assert "Lives in Ghent" in out
    assert f'{{"pal_id": "{CHARLIE}", "participant_tags": ["anna"]}}' in out


def test_the_pal_and_participant_can_come_from_the_tags_name(world):
    world.fill_annas()
    run("migrate_legacy_tag", ANNAS, "--no-input")
    assert world.contents() == ANNA_MIGRATED


def test_a_dry_run_reports_and_changes_nothing(world):
    world.fill_annas()
    assert "Pinned: 1\nLearned: 1" in world.migrate(ANNAS, "--dry-run", "--delete-tag")
    assert world.contents() == {}
    assert world.tag(ANNAS).facts.count() == 3


def test_flags_override_the_defaults(world):
    tartu, nuts = world.fill_annas()
    world.migrate(ANNAS, "--pin", tartu.public_id, "--skip", nuts.public_id)
    assert world.contents() == {("anna", CHARLIE): (["Lives in Tartu"], [])}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nobody"], "no legacy tag 'nobody'"),
        ([ANNAS, "--pal", "p0"], "no such PAL"),
        ([ANNAS, "--participant", ""], "participant: Give 1 to"),
        ([ANNAS, "--pin", "m0"], "no memory 'm0'"),
        ([ANNAS, "--pin", "m0", "--skip", "m0"], "both --pin and --skip"),
        (["classroom-1"], "Give --pal and --participant"),
    ],
)
def test_a_wrong_argument_is_named_and_nothing_changes(world, arguments, message):
    world.fill_annas()
    world.add("classroom-1", "Exams are in May")
    with pytest.raises(CommandError, match=message):
        run("migrate_legacy_tag", *arguments, "--no-input")
    assert world.contents() == {}


def test_another_projects_pal_is_refused(world, other_api):
    world.fill_annas()
    foreign = definitions.create_pal(
        other_api.project.pk, {"public_id": CHARLIE, "system_prompt": "Hi"}
    )
    with pytest.raises(Refusal):
        migrate_tag(world.tag(ANNAS), foreign, "anna")
    assert world.contents() == {}


def test_an_existing_store_is_reused_and_gains_no_duplicates(world):
    world.fill_annas()
    store = stores.create_store(
        world.project_id, world.pals[CHARLIE].pk, "anna", ["allergic to nuts!"]
    )
    assert "Already there: 1" in world.migrate(ANNAS)
    assert world.contents() == {("anna", CHARLIE): (["allergic to nuts!"], ["Lives in Tartu"])}
    assert MemoryStore.objects.get().revision > store.revision


def test_a_store_that_is_in_use_serves_the_copies_at_once(world):
    world.fill_annas()
    store = stores.create_store(world.project_id, world.pals[CHARLIE].pk, "anna")
    assert search_facts(store, "Tartu") == []
    world.migrate(ANNAS)
    assert [fact.text for fact in search_facts(world.store(), "Tartu")] == ["Lives in Tartu"]


def test_a_repeat_does_not_undo_what_the_operator_did_to_the_copies(world):
    tartu, nuts = world.fill_annas()
    world.migrate(ANNAS)
    stores.change_pin(world.store().pins.get(), "Allergic to peanuts")
    facts.delete_fact(world.store().facts.get())
    world.migrate(ANNAS)
    world.migrate(ANNAS, "--pin", nuts.public_id, tartu.public_id)
    assert world.contents() == {("anna", CHARLIE): (["Allergic to peanuts"], [])}


def test_a_repeat_brings_over_what_the_tag_has_learned_since(world):
    tartu, _ = world.fill_annas()
    world.migrate(ANNAS)
    oslo = world.learn(ANNAS, "Lives in Oslo", said_at=SPRING + timedelta(days=9))
    TagMemory.objects.filter(pk=tartu.pk).update(retired_at=timezone.now(), replaced_by=oslo)
    world.migrate(ANNAS)
    assert world.contents() == {("anna", CHARLIE): (["Allergic to nuts"], ["Lives in Oslo"])}
    [earlier] = facts.history(world.store().facts.get(retired_at=None))
    assert earlier.text == "Lives in Tartu"


def test_runs_at_the_same_time_copy_each_memory_once(world):
    world.fill_annas()
    with ThreadPoolExecutor(3) as pool:
        runs = list(pool.map(lambda _: manage("migrate_legacy_tag", ANNAS, "--no-input"), range(3)))
    assert [each.returncode for each in runs] == [0, 0, 0], runs
    assert sum("Pinned: 1" in each.stdout for each in runs) == 1
    assert world.contents() == ANNA_MIGRATED


@pytest.mark.parametrize("name", ["classroom-1", f"ben-{CHARLIE}", f"Anna-{CHARLIE}"])
def test_a_tag_that_is_not_shown_to_be_theirs_needs_a_decision_for_each_memory(world, name):
    first, second = world.add(name, "Likes chess"), world.add(name, "Likes tea")
    with pytest.raises(CommandError, match=f"Memory {second.public_id}: The tag"):
        world.migrate(name, "--pin", first.public_id)
    assert world.contents() == {}
    assert not EndUser.objects.filter(identifier="anna").exists()
    world.migrate(name, "--pin", first.public_id, "--skip-rest")
    assert world.contents() == {("anna", CHARLIE): (["Likes chess"], [])}
    assert world.owner(name) != "anna"


@pytest.mark.parametrize("use", [{"by": "ben"}, {"pal": GLORIA}])
def test_her_name_on_a_tag_is_not_enough_once_others_have_used_it(world, use):
    world.add(ANNAS, "Allergic to nuts")
    world.learn(ANNAS, "Plays the oboe", **use)
    with pytest.raises(CommandError, match="may be shared"):
        world.migrate(ANNAS)


def test_a_tag_that_goes_whole_to_one_person_is_theirs_until_it_also_goes_to_another(world):
    memory = world.learn("session-7", "Likes chess")
    assert "erased with them" in world.migrate("session-7", "--learn", memory.public_id)
    assert world.owner("session-7") == "anna"
    assert world.store().facts.get().sources.get().quote == "Likes chess"
    world.migrate("session-7", "--learn", memory.public_id, to="ben")
    assert world.owner("session-7") is None
    assert not Party.objects.exists()


def test_a_tag_stays_shared_on_request_or_when_someone_else_has_used_it(world):
    world.migrate("club", "--pin", world.add("club", "Meets on Monday").public_id, "--keep-shared")
    world.talk("choir", by="ben")
    world.migrate("choir", "--pin", world.add("choir", "Sings Bach").public_id)
    assert (world.owner("club"), world.owner("choir")) == (None, None)


def test_a_copy_of_anothers_memory_leaves_out_their_words_and_goes_with_their_conversation(world):
    memory = world.learn("classroom-1", "The trip is on Friday", by="ben")
    world.migrate("classroom-1", "--learn", memory.public_id)
    source = world.store().facts.get().sources.get()
    assert (source.quote, source.turn) == ("", None)
    delete_thread(source.thread_id)
    assert world.contents() == {("anna", CHARLIE): ([], [])}


def test_context_is_added_once_and_only_on_request(world):
    definitions.update_pal(world.pals[CHARLIE], {"context": "You teach maths."})
    for name in ("classroom-1", "classroom-2"):
        memory = world.add(name, "Exams are in May")
        world.migrate(name, "--context", memory.public_id)
        world.migrate(name, "--context", memory.public_id)
    assert Pal.objects.get(public_id=CHARLIE).context == "You teach maths.\nExams are in May"
    assert world.contents() == {("anna", CHARLIE): ([], [])}
    assert world.owner("classroom-1") is None


def test_what_cannot_be_pinned_is_reported_and_can_be_kept_whole_as_learned(world):
    stores.create_store(
        world.project_id, world.pals[CHARLIE].pk, "anna", [f"Pin {n}" for n in range(MAX_PINS - 1)]
    )
    long, fits, extra = (world.add(ANNAS, text) for text in ("x" * 501, "Fits", "One too many"))
    for flags in ([], ["--pin", long.public_id, extra.public_id]):
        with pytest.raises(CommandError) as refusal:
            world.migrate(ANNAS, *flags)
        named = [each for each in (long, fits, extra) if each.public_id in str(refusal.value)]
        assert named == [long, extra]
        assert str(refusal.value).count("Choose learned") == 2
    assert world.store().pins.count() == MAX_PINS - 1
    world.migrate(ANNAS, "--learn-overflow")
    pins, learned = world.contents()["anna", CHARLIE]
    assert (pins[-1], learned) == ("Fits", ["One too many", "x" * 501])


def test_the_tag_is_deleted_on_request(world):
    world.fill_annas()
    world.migrate(ANNAS, "--delete-tag")
    assert world.tag(ANNAS) is None
    assert world.contents() == ANNA_MIGRATED


def test_a_shared_tag_is_deleted_only_once_every_memory_has_gone_somewhere(world):
    hers = world.learn("classroom-1", "Lives in Ghent", by="anna")
    his = world.learn("classroom-1", "Lives in Tartu", by="ben")
    with pytest.raises(CommandError, match="1 of its memories"):
        world.migrate("classroom-1", "--learn", hers.public_id, "--skip-rest", "--delete-tag")
    assert world.contents() == {}
    world.migrate("classroom-1", "--learn", hers.public_id, "--skip-rest")
    world.migrate("classroom-1", "--learn", his.public_id, "--skip-rest", "--delete-tag", to="ben")
    assert world.tag("classroom-1") is None


def test_a_tag_that_is_still_learning_is_not_deleted(world):
    world.fill_annas()
    world.talk(ANNAS)
    with pytest.raises(CommandError, match="still open"):
        world.migrate(ANNAS, "--delete-tag")
    assert "has more to migrate" in world.migrate(ANNAS)


def test_a_tag_that_changed_after_it_was_shown_is_refused(world):
    world.fill_annas()
    shown = propose_tag(world.tag(ANNAS))
    world.add(ANNAS, "Never shown")
    with pytest.raises(Conflict):
        migrate_tag(shown.tag, shown.pal, shown.participant, version=shown.version)
    assert world.contents() == {}


def test_memory_text_cannot_steer_the_terminal(world):
    text = "Hi\x1b]0;owned\x07\r\n  -> skip\x9b2J\u202e"
    world.add(ANNAS, text)
    assert r"Hi\x1b]0;owned\x07\r\n  -> skip\x9b2J\u202e" in world.migrate(ANNAS)
    assert world.store().pins.get().text == text


def test_what_another_said_in_a_persons_own_tag_has_no_default(world):
    world.learn("class", "Has asthma", by="ben")
    anna = world.learn("class", "Plays chess", by="anna").speaker_id
    give_whole_tags({world.tag("class"): anna})
    with pytest.raises(CommandError, match="Somebody else said it"):
        world.migrate("class")
    with pytest.raises(CommandError, match="cannot be deleted yet"):
        world.migrate("class", "--skip-rest", "--delete-tag")
    assert [(row["participant"], row["action"]) for row in world.plan()] == [
        ("ben", ""),
        ("anna", "learned"),
    ]
