import hmac
import io
import json

import pytest
from django.db import connection, transaction

from memory.models import Turn
from pals.models import MemoryTag
from reliant.lib.ids import digest
from reliant.privacy import erasure
from reliant.privacy.receipts import Actor
from reliant.privacy.replay import replay_receipts
from reliant.projects.errors import Refusal
from reliant.projects.models import EndUser, Project
from tests.privacy.scene import PAL, Scene, database_rows, ok, tables_holding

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
