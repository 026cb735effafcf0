import json

import pytest
from django.core.management import CommandError

from memory import facts
from memory.models import MemoryTag, TagMemory
from reliant.lib.rows import BATCH
from tests.legacy.world import ANNA_MIGRATED, ANNAS, CHARLIE, SPRING, run
from tests.support.server import manage

EXPORT = [
    {
        "tag": ANNAS,
        "memories": [
            {"memory_id": "m1", "memory": "Lives in Tartu", "created_at": "2025-04-01T09:30:00Z"},
            {"memory": "Allergic to nuts", "origin": "Added "},
        ],
    },
    {"tag": "classroom-1", "memory": "Plays go", "end_user_id": "ben"},
    {"tag": "classroom-1", "memory": "Plays go", "end_user_id": "cleo"},
    {"Tag": "classroom-1", "Memories": ["Exams are in May"], "total_count": 1},
    {"tag": "empty", "memories": []},
]


def lines(records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


@pytest.fixture
def bring(world):
    def bring(records, *flags):
        (world.folder / "tags.jsonl").write_text(lines(records))
        return run("import_legacy_tags", world.folder / "tags.jsonl", *flags)

    return bring


def test_imported_tags_keep_ids_dates_and_speakers_and_can_be_migrated(world, bring):
    assert bring(EXPORT) == "New tags: 3\nNew memories: 5\nAlready there: 0\n"
    assert facts.find_fact(world.tag(ANNAS), "m1").said_at == SPRING
    speakers = world.tag("classroom-1").facts.order_by("pk").values_list("speaker__identifier")
    assert list(speakers) == [("ben",), ("cleo",), (None,)]
    world.migrate(ANNAS)
    assert world.contents() == ANNA_MIGRATED


def test_a_second_import_adds_nothing_even_after_a_correction(world, bring):
    bring(EXPORT)
    facts.correct_fact(facts.find_fact(world.tag(ANNAS), "m1"), "Lives in Oslo")
    assert bring(EXPORT) == "New tags: 0\nNew memories: 0\nAlready there: 5\n"


def test_the_origin_can_be_given_for_the_whole_file_which_can_come_from_a_pipe(world):
    piped = lines([{"tag": ANNAS, "memory": "Likes chess"}])
    assert manage("import_legacy_tags", "-", "--origin", "added", stdin=piped).returncode == 0
    world.migrate(ANNAS)
    assert world.contents() == {("anna", CHARLIE): (["Likes chess"], [])}


def test_someone_elses_memory_makes_a_named_tag_shared(world, bring):
    bring([{"tag": ANNAS, "memory": "Plays go", "end_user_id": "ben"}])
    assert world.owner(ANNAS) is None


def test_an_empty_file_is_refused(bring):
    with pytest.raises(CommandError, match="empty"):
        bring([])


def test_a_dry_run_adds_nothing(bring):
    assert "New memories: 5" in bring(EXPORT, "--dry-run")
    assert not MemoryTag.objects.exists()


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"memory": "Hi"}, "tag: This field is required"),
        ({"tag": "a", "text": "Hi"}, 'either "memory"'),
        ({"tag": "a", "memories": "Hi"}, "Must be a list"),
        ({"tag": "a", "memories": [7]}, "memory: Must be a string"),
        ({"tag": "a", "memory": " "}, "blank"),
        ({"tag": "a", "memory": "x" * 4001}, "4000"),
        ({"tag": "a", "memory": "Hi", "created_at": "01/02/2024"}, "day or the month"),
        ({"tag": "a", "memory": "Hi", "created_at": "2999-01-01"}, "future"),
        ({"tag": "a", "memory": "Hi", "origin": "pinned"}, "origin"),
        ({"tag": "a", "memory": "Hi", "memory_id": "m0"}, "Another memory"),
        ({"tag": "a", "memory": "Hi", "user_id": "ana"}, "user_id: .* nearest is end_user_id"),
        ({"tag": "a", "memories": [{"memory": "Hi", "userId": 7}]}, "nearest is end_user_id"),
        ({"tag": "a", "memories": ["Hi"], "endUserId": "ana"}, "Name this field end_user_id"),
        ({"tag": "a", "memories": ["Hi"], "created_at": "2025-01-01"}, "on each of the memories"),
        (["a"], "Not an object"),
    ],
)
def test_a_bad_line_is_named_and_nothing_is_imported(bring, record, message):
    good = [{"tag": "a", "memory": f"Fact {n}", "memory_id": f"m{n}"} for n in range(BATCH + 1)]
    with pytest.raises(CommandError, match=f"Line {BATCH + 2}: .*{message}"):
        bring([*good, record])
    assert not MemoryTag.objects.exists()
    assert not TagMemory.objects.exists()
