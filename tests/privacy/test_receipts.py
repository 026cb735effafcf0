import hmac
import io
import json

import pytest
from django.core.management import CommandError, call_command
from django.db import connection, transaction

from memory.models import MemoryTag, TagMemory, Turn
from pals.legacy.tags import delete_tag
from reliant.lib.ids import digest
from reliant.privacy import erasure
from reliant.privacy.models import Receipt
from reliant.privacy.receipts import Actor
from reliant.privacy.replay import replay_receipts
from reliant.projects.errors import Refusal
from reliant.projects.models import EndUser, Project
from tests.privacy.scene import PAL, Scene, database_rows, files_holding, ok, tables_holding

COMMAND = Actor.command("replay_receipts")


def look_up(api, person):
    return ok(api.post("/privacy/receipts/lookup", json={"end_user_id": person}))["receipts"]


def test_a_receipt_says_who_when_and_how_many_but_not_whom(scene, word):
    scene.call(word)

    receipt = scene.erase(word)

    assert (receipt["actor_kind"], receipt["actor"]) == ("key", scene.api.key[:8])
    assert receipt["created_at"] <= receipt["completed_at"]
    assert receipt["counts"]["turns"] == 1
    key = scene.project.receipt_key.encode()
    assert receipt["subject_hash"] == hmac.new(key, word.encode(), "sha256").hexdigest()
    assert tables_holding(digest(word)) == tables_holding(word) == set()
    assert ok(scene.api.get(f"/privacy/receipts/{receipt['receipt_id']}")) == receipt


def test_receipts_are_found_by_the_exact_id_and_only_in_their_project(scene, other_api):
    rival = Scene(other_api, scene.provider)
    for where, person in [(scene, "anna"), (scene, "bo"), (rival, "anna")]:
        where.call(person), where.export(person), where.erase(person)

    ours, theirs = look_up(scene.api, "anna"), look_up(other_api, "anna")

    assert [receipt["action"] for receipt in ours] == ["erase", "export"]
    assert ours[0]["subject_hash"] != theirs[0]["subject_hash"]
    assert look_up(scene.api, "Anna") == []
    assert other_api.get(f"/privacy/receipts/{ours[0]['receipt_id']}").status_code == 404
    assert ok(scene.api.get("/privacy/receipts"))["pagination"]["total"] == 4
    assert len(other_api.get("/privacy/receipts/export").text.splitlines()) == 2
    assert scene.api.get("/privacy/receipts?end_user_id=anna").status_code == 400


def restore(backup):
    with transaction.atomic(), connection.cursor() as cursor:
        for table, rows in backup.items():
            cursor.execute(f'DELETE FROM "{table}"')
            for row in rows:
                cursor.execute(
                    f'INSERT INTO "{table}" VALUES ({", ".join(["%s"] * len(row))})', row
                )


def receipts_file(scene):
    return scene.api.get("/privacy/receipts/export").content


def replay(file, **options):
    return replay_receipts(io.BytesIO(file), COMMAND, **options)


def test_a_replay_erases_whom_the_backup_brought_back_and_can_be_repeated(scene, word, receiver):
    person = scene.plant(word, receiver)
    MemoryTag.objects.create(project=scene.project, name=f"cy-{PAL}", digest=digest(f"cy-{PAL}"))
    scene.call("bo", "I stay")
    backup = database_rows()
    scene.export("bo")
    original = scene.erase(person)
    scene.erase("cy")
    file = receipts_file(scene)
    assert word.encode() not in file
    restore(backup)

    assert replay(file, dry_run=True).people == 2
    assert database_rows() == backup
    result = replay(file)

    assert (result.people, result.restored) == (2, 3)
    assert tables_holding(word) == tables_holding(f"cy-{PAL}") == set()
    assert Turn.objects.get().input == "I stay"
    again, restored = look_up(scene.api, person)
    assert restored == {**original, "vacuum_owed": False}
    assert (again["actor"], again["status"]) == ("replay_receipts", "complete")
    scene.call(person)
    before = database_rows()
    assert replay(file).already_here == 3
    assert database_rows() == before


def test_someone_who_came_back_after_the_receipt_stays(scene):
    backup = database_rows()
    scene.call("anna"), scene.erase("anna")
    file = receipts_file(scene)
    restore(backup)
    scene.call("anna", "I am back")

    result = replay(file)

    assert (result.people, result.came_back, result.restored) == (0, 1, 1)
    assert Turn.objects.get().input == "I am back"


def test_someone_who_came_back_and_was_erased_again_goes(scene):
    scene.call("anna"), scene.erase("anna"), scene.call("anna")
    backup = database_rows()
    scene.erase("anna")
    file = receipts_file(scene)
    restore(backup)

    assert replay(file * 2).people == 1
    assert not EndUser.objects.exists()


def test_a_replay_finishes_an_erasure_that_the_backup_caught_half_way(scene, word):
    scene.call("anna", word)
    erasure.begin_erasure(scene.project.pk, "anna", COMMAND)

    replay(receipts_file(scene))

    assert tables_holding(word) == set()


@pytest.fixture
def lost_receipt(scene):
    """The line of Anna's erasure, which a restored backup has undone."""
    scene.call("anna")
    backup = database_rows()
    scene.erase("anna")
    line = json.loads(receipts_file(scene))
    restore(backup)
    return line


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"subject_hash": "anna"}, "subject_hash: Must be 64"),
        ({"action": "forget"}, "action"),
        ({"created_at": "01/02/2025"}, "day or the month"),
        ({"created_at": "2999-01-01"}, "in the future"),
        ({"counts": {"turns": -1}}, "counts.turns"),
        ({"key_id": "0" * 16}, "another receipt key"),
    ],
)
def test_a_faulty_line_is_named_and_nothing_is_changed(lost_receipt, change, cause):
    file = f"{json.dumps(lost_receipt)}\n{json.dumps(lost_receipt | change)}\n".encode()

    with pytest.raises(Refusal, match=f"Line 2: .*{cause}.*Nothing was changed"):
        replay(file)
    assert Turn.objects.exists()


def test_an_empty_file_is_not_taken_for_a_replay_done():
    with pytest.raises(Refusal, match="no receipts"):
        replay(b"")


def test_a_file_saved_on_windows_replays_into_a_renamed_project(lost_receipt):
    Project.objects.update(name="store")
    elsewhere = lost_receipt | {"project": "newer", "key_id": "0" * 16}
    file = f"\ufeff{json.dumps(lost_receipt)}\r\n\r\n{json.dumps(elsewhere)}".encode()

    result = replay(file)

    assert (result.people, result.unknown_projects) == (1, {"newer": 1})


def migrate_to(person, tag, *options):
    ids = TagMemory.objects.filter(bucket__name=tag, text__contains=person)
    pins = [part for each in ids for part in ("--pin", each.public_id)]
    target = ["--pal", PAL, "--participant", person, "--no-input"]
    call_command("migrate_legacy_tag", tag, *target, *pins, *options, stdout=io.StringIO())


def restore_and_replay(scene, backup, folder, before_replay=lambda: None):
    (file := folder / "receipts.jsonl").write_bytes(receipts_file(scene))
    restore(backup)
    before_replay()
    call_command("replay_receipts", file, stdout=(said := io.StringIO()))
    return said.getvalue()


@pytest.mark.parametrize("known_before", [True, False])
@pytest.mark.parametrize("tag_deleted", [True, False])
def test_a_tag_that_was_migrated_after_the_backup_is_erased_again(
    scene, word, tmp_path, known_before, tag_deleted
):
    scene.converse(f"I am anna {word}", memory_stores=["session-7"])
    scene.post("/v2/memories/session-7", memory=f"anna has badge {word}")
    scene.converse("I stay", memory_stores=["session-8"])
    if known_before:
        scene.call("anna")
    backup = database_rows()
    migrate_to("anna", "session-7")
    if tag_deleted:
        delete_tag(MemoryTag.objects.get(name="session-7"))
    scene.erase("anna")

    said = restore_and_replay(scene, backup, tmp_path)

    assert "People erased again: 1" in said
    assert tables_holding(word) == set() and files_holding(word) == []
    assert scene.memories("session-8") == {"I stay"}
    assert [each["status"] for each in look_up(scene.api, "anna")] == ["complete"] * 2
    assert not EndUser.objects.exists()


def test_so_is_one_whose_pal_came_later_though_its_person_is_back(scene, word, tmp_path):
    scene.post("/v2/memories/anna-gloria", memory=word)
    backup = database_rows()
    scene.create_pal("gloria")
    scene.erase("anna")

    restore_and_replay(scene, backup, tmp_path, lambda: scene.call("anna", "I am back"))

    assert tables_holding(word) == set()
    assert Turn.objects.get().input == "I am back"


def test_and_a_conversation_that_stayed_theirs_when_its_tag_was_shared_again(scene, word, tmp_path):
    scene.converse(f"I am anna {word}", memory_stores=["notes"])
    backup = database_rows()
    migrate_to("anna", "notes")
    scene.converse("I ski", memory_stores=["notes"], end_user_id="bo")
    scene.erase("anna")

    restore_and_replay(scene, backup, tmp_path)

    assert tables_holding(word) == set()
    assert scene.memories("notes") == set()


@pytest.mark.parametrize("tag_deleted", [True, False])
def test_a_replay_lists_a_shared_tag_that_was_migrated_in_part(scene, tmp_path, tag_deleted):
    for memory in ("anna has the key", "We meet on Fridays"):
        scene.post("/v2/memories/club", memory=memory)
    backup = database_rows()
    migrate_to("anna", "club", "--skip-rest")
    if tag_deleted:
        delete_tag(MemoryTag.objects.get())
    scene.erase("anna")

    assert "'club', memories: 2" in restore_and_replay(scene, backup, tmp_path)
    assert len(scene.memories("club")) == 2


def test_a_receipt_of_an_earlier_release_replays_and_says_what_it_cannot(lost_receipt, tmp_path):
    del lost_receipt["ties"]
    lost_receipt["counts"]["tags"] = 1
    (file := tmp_path / "old.jsonl").write_text(json.dumps(lost_receipt))

    call_command("replay_receipts", file, stdout=(said := io.StringIO()))

    assert not Turn.objects.exists()
    assert "does not say which legacy tags" in said.getvalue()


def test_one_of_a_later_release_erases_and_is_left_for_that_release(lost_receipt, tmp_path):
    lost_receipt["files"] = lost_receipt["ties"]["files"] = ["f1"]
    (file := tmp_path / "new.jsonl").write_text(json.dumps(lost_receipt))

    with pytest.raises(CommandError, match=r"does not know: 1, with 'files', 'ties\.files'"):
        call_command("replay_receipts", file, stdout=io.StringIO())

    assert not Turn.objects.exists()
    assert not Receipt.objects.filter(pk=lost_receipt["receipt_id"]).exists()
