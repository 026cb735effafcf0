import pytest
from django.core.management import CommandError

from memory import facts, stores
from memory.models import MAX_PINS, MemoryStore, MemoryTag
from pals.legacy import tags
from pals.models import Pal
from reliant.lib.rows import BATCH
from tests.legacy.world import ANNA_MIGRATED, ANNAS, CHARLIE, GLORIA, run
from tests.support.server import manage


def proposed(rows):
    return [(row["memory"], row["action"], row["pal"], row["participant"]) for row in rows]


def test_a_plan_proposes_from_names_and_conversations_and_leaves_shared_tags_open(world):
    world.fill_annas()
    world.learn("classroom-1", "Plays chess", by="anna")
    world.learn("classroom-1", "Plays go", by="ben", pal=GLORIA)
    world.add("classroom-1", "Exams are in May")
    world.talk("session-7", by="cleo", pal=GLORIA)
    world.add("session-7", "Likes tea")
    assert proposed(world.plan()) == [
        ("Lives in Ghent", "skip", CHARLIE, "anna"),
        ("Lives in Tartu", "learned", CHARLIE, "anna"),
        ("Allergic to nuts", "pinned", CHARLIE, "anna"),
        ("Plays chess", "", CHARLIE, "anna"),
        ("Plays go", "", GLORIA, "ben"),
        ("Exams are in May", "", "", ""),
        ("Likes tea", "", GLORIA, "cleo"),
    ]
    assert world.path.stat().st_mode & 0o777 == 0o600
    assert "Left in their tags, undecided: 4" in world.apply()
    assert world.contents() == ANNA_MIGRATED
    assert len(world.plan("--match", "classroom")) == 3


def test_applying_shows_progress_and_a_summary(world):
    world.fill_annas()
    world.plan()
    done = manage("migrate_legacy_tags", "--apply", world.path)
    assert "100%" in done.stderr
    assert done.stdout.startswith("Tags: 1\nStores created: 1\nPinned: 1\nLearned: 1\nSkipped: 1")


def test_a_plan_is_never_written_over_a_file(world):
    world.plan()
    world.path.write_text("my edits")
    with pytest.raises(CommandError, match="exists"):
        run("migrate_legacy_tags", "--plan", world.path)
    assert world.path.read_text() == "my edits"


def test_a_copied_row_sends_one_memory_to_several_stores_and_a_repeat_adds_nothing(world):
    world.add("classroom-1", "In group B")
    world.add("classroom-1", "Exams are in May")
    group, exams = world.plan()
    rows = [
        {**group, "action": "pinned", "pal": CHARLIE, "participant": "anna"},
        {**exams, "action": "context", "pal": GLORIA},
        {**group, "action": "learned", "pal": GLORIA, "participant": "ben"},
        {**exams, "action": "context", "pal": GLORIA},
    ]
    world.apply(rows, "--dry-run")
    assert world.contents() == {}
    world.apply(rows)
    stores.delete_pin(world.store().pins.get())
    assert "Already there: 4" in world.apply(rows)
    assert world.contents() == {("anna", CHARLIE): ([], []), ("ben", GLORIA): ([], ["In group B"])}
    assert Pal.objects.get(public_id=GLORIA).context == "Exams are in May"
    assert world.owner("classroom-1") is None
    assert [row["note"] for row in world.plan()] == ["Already migrated."] * 2


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"action": "keep"}, "action: 'keep' is none of"),
        ({"action": ""}, "action: Empty"),
        ({"pal": "p0"}, "no PAL 'p0'"),
        ({"pal": ""}, "pal: Needed"),
        ({"participant": ""}, "participant: Needed"),
        ({"participant": "[%00]"}, "NUL"),
        ({"participant": "ben"}, "anna's, not ben's"),
        ({"participant": "Anna"}, "anna's, not Anna's"),
        ({"ref": "1.2E+10"}, "ref: Missing or changed"),
        ({"memory": "Allergic to cats"}, "memory: Not the text"),
        ({"reassign": "maybe"}, "reassign: Write yes"),
    ],
)
def test_a_wrong_row_names_its_line_and_nothing_is_applied(world, edit, message):
    world.fill_annas()
    rows = world.plan()
    rows[2] |= edit
    with pytest.raises(CommandError, match=f"Line 4: .*{message}"):
        world.apply(rows)
    assert world.contents() == {}


def test_a_wrong_row_in_the_last_batch_undoes_the_first(world):
    for number in range(BATCH + 1):
        world.add(f"pupil{number}-{CHARLIE}", "Likes chess")
    rows = world.plan()
    with pytest.raises(CommandError, match=f"Line {BATCH + 2}: pal"):
        world.apply([*rows[:-1], {**rows[-1], "pal": "p0"}])
    assert not MemoryStore.objects.exists()
    world.apply(rows)
    assert MemoryStore.objects.filter(pins__text="Likes chess").count() == BATCH + 1


def test_one_memory_cannot_be_both_pinned_and_learned_in_a_store(world):
    world.add(ANNAS, "Likes chess")
    [row] = world.plan()
    with pytest.raises(CommandError, match="Line 3: Line 2 already sends"):
        world.apply([row, {**row, "action": "learned"}])


def test_a_persons_memory_goes_to_another_only_when_the_row_says_reassign(world):
    world.add(ANNAS, "Likes chess")
    world.apply([{**world.plan()[0], "participant": "[42]", "reassign": "Yes"}])
    assert world.contents() == {("42", CHARLIE): (["Likes chess"], [])}
    assert world.owner(ANNAS) == "anna"


def test_two_tags_cannot_overfill_one_store(world):
    for number in range(MAX_PINS + 1):
        world.add(f"anna{'-_'[number % 2]}{CHARLIE}", f"Fact {number}")
    rows = world.plan()
    with pytest.raises(CommandError, match=r"Line \d+: A store holds 30 pins.*Choose learned"):
        world.apply(rows)
    assert world.contents() == {}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda world, memory: facts.delete_fact(memory), "was deleted after"),
        (lambda world, memory: facts.correct_fact(memory, "Lives in Oslo"), "changed or retired"),
        (lambda world, memory: world.talk(ANNAS, by="ben"), "has become shared"),
        (lambda world, memory: tags.delete_tag(memory.bucket), "no such tag"),
    ],
)
def test_a_plan_that_later_changes_made_stale_is_refused(world, change, message):
    memory = world.learn(ANNAS, "Lives in Tartu")
    world.plan()
    change(world, memory)
    with pytest.raises(CommandError, match=f"Line 2: .*{message}"):
        world.apply()
    assert world.contents() == {}


def test_another_projects_plan_is_refused(world, other_api):
    tags.add_memory(other_api.project.pk, "theirs", "A secret")
    assert world.plan() == []
    world.path.unlink()
    manage("migrate_legacy_tags", "--project", "rival", "--plan", world.path)
    text = world.path.read_text().replace('"","","",""', f'"pinned","{CHARLIE}","anna",""')
    world.path.write_text(text)
    with pytest.raises(CommandError, match="no such tag"):
        world.apply()


def test_deleting_spares_tags_with_a_memory_that_is_new_or_undecided_and_can_be_repeated(world):
    world.fill_annas()
    world.add(f"ben-{CHARLIE}", "Likes go")
    world.add("classroom-1", "Exams are in May")
    world.plan()
    world.add(f"ben-{CHARLIE}", "Added after the plan")
    for _ in range(2):
        assert f"ben-{CHARLIE} is not deleted" in world.apply(None, "--delete-tags")
    assert {tag.name for tag in MemoryTag.objects.all()} == {f"ben-{CHARLIE}", "classroom-1"}
    assert world.contents() == {**ANNA_MIGRATED, ("ben", CHARLIE): (["Likes go"], [])}


def test_a_plan_as_earlier_releases_wrote_it_applies(world):
    memory = world.add(ANNAS, "Likes chess")
    memory.bucket.facts.update(public_id="m1")
    world.path = world.folder / "earlier.csv"
    world.path.write_text(
        '"tag","memory","kind","date","action","pal","participant","reassign","note","ref"\r\n'
        f'"{ANNAS}","Likes chess","added","2025-04-01","pinned","{CHARLIE}","anna","","",'
        f'"{memory.bucket_id}_{memory.pk}_ebaea2cco"\r\n',
        encoding="utf-8-sig",
    )
    assert "Tags deleted: 1" in world.apply(None, "--delete-tags")
    assert world.contents() == {("anna", CHARLIE): (["Likes chess"], [])}
