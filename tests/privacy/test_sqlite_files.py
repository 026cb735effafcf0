import sqlite3
import threading
import time
from contextlib import closing, contextmanager
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.conf import settings
from django.contrib.auth.models import Group
from django.core.management import CommandError, call_command
from django.db import connection
from django.db.models import F

from reliant.lib import sql
from reliant.privacy import sqlite_files
from reliant.privacy.erasure import begin_erasure, erase_person, finish_erasures
from reliant.privacy.models import Receipt
from reliant.privacy.receipts import Actor
from tests.privacy.scene import files_holding, tables_holding
from tests.support.jobs import run_sweeps
from tests.support.statements import statements

pytestmark = pytest.mark.usefixtures("sqlite_only")


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(sqlite_files.checkpoint, "__defaults__", (0,))


@pytest.fixture
def large(monkeypatch):
    """A file that takes too long to rebuild during a request, and waits minutes for that."""
    monkeypatch.setattr(sqlite_files, "QUICK_VACUUM_BYTES", 0)
    monkeypatch.setattr(sqlite_files, "_BYTES_A_SECOND_OF_DELAY", 1000)


def leave_a_fragment(word):
    """A copy outside any row, such as moving rows between pages leaves now and then."""
    with sql.sqlite_pragmas(secure_delete="OFF"):
        Group.objects.bulk_create(Group(name=f"{word} {n}") for n in range(300))
        Group.objects.filter(name__startswith=word).delete()


@contextmanager
def long_reader():
    with closing(sqlite3.connect(settings.DATABASES["default"]["NAME"])) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM memory_turn").fetchall()
        yield


def let_time_pass():
    Receipt.objects.update(created_at=F("created_at") - timedelta(hours=1))


def vacuums_in_a_sweep():
    with statements() as seen:
        run_sweeps()
    return seen.count("VACUUM")


def test_an_erasure_is_not_complete_while_a_reader_keeps_the_old_pages(scene, word):
    scene.call("anna", word)

    with long_reader():
        response = scene.api.post("/privacy/erase", json={"end_user_id": "anna"})
        run_sweeps()
        assert (response.status_code, Receipt.objects.get().status) == (202, "in_progress")
        assert tables_holding(word) == set()
        assert files_holding(word)
        scene.call("bo")
    run_sweeps()

    assert Receipt.objects.get().status == "complete"
    assert files_holding(word) == []


def test_complete_means_that_not_even_a_fragment_is_left(scene, word):
    scene.call("anna", word)
    leave_a_fragment(word)

    response = scene.api.post("/privacy/erase", json={"end_user_id": "anna"})

    assert (response.status_code, response.json()["status"]) == (200, "complete")
    assert files_holding(word) == []


def test_in_a_large_file_an_erasure_is_in_progress_until_the_vacuum(scene, word, large):
    scene.call("anna", word)
    leave_a_fragment(word)

    response = scene.api.post("/privacy/erase", json={"end_user_id": "anna"})
    receipt = f"/privacy/receipts/{response.json()['receipt_id']}"
    run_sweeps()

    assert (response.status_code, scene.api.get(receipt).json()["status"]) == (202, "in_progress")
    assert files_holding(word)
    let_time_pass()
    run_sweeps()
    assert scene.api.get(receipt).json()["status"] == "complete"
    assert files_holding(word) == []


def test_the_command_says_erased_only_of_a_rebuilt_file(scene, word, large, capsys):
    scene.call("anna", word), scene.call("bo")
    leave_a_fragment(word)

    call_command("erase_user", "anna", "--no-input")
    said = capsys.readouterr().out
    assert "In progress" in said and "Erased" not in said

    call_command("erase_user", "bo", "--no-input", "--vacuum")
    assert "Erased" in capsys.readouterr().out
    assert [each.status for each in Receipt.objects.all()] == ["complete"] * 2
    assert files_holding(word) == []


def test_erasures_that_are_finished_together_share_one_vacuum(scene):
    people = ("anna", "bo", "cy")
    for person in people:
        scene.call(person)
    begun = [begin_erasure(scene.project.pk, person, Actor.staff("sam")) for person in people]

    with statements() as seen:
        finished = finish_erasures(begun, patience=60)

    assert (seen.count("VACUUM"), {each.status for each in finished}) == (1, {"complete"})


def test_what_an_earlier_release_called_complete_too_soon_is_reopened(scene, large):
    scene.call("anna"), scene.erase("anna")
    Receipt.objects.update(completed_at=F("created_at"))

    call_command("migrate", "privacy", "0001", verbosity=0)
    call_command("migrate", verbosity=0)

    assert Receipt.objects.get().status == "in_progress"


def test_nearby_erasures_share_one_vacuum(scene, large):
    for person in ("anna", "bo", "cy"):
        scene.call(person)
        assert scene.erase(person)["vacuum_owed"] is True

    assert vacuums_in_a_sweep() == 0
    let_time_pass()
    assert vacuums_in_a_sweep() == 1
    assert not Receipt.objects.filter(vacuum_owed=True).exists()
    assert vacuums_in_a_sweep() == 0


def test_a_vacuum_stays_owed_until_it_could_be_done(scene, large):
    scene.call("anna"), scene.erase("anna")

    with long_reader():
        let_time_pass()
        assert vacuums_in_a_sweep() == 0
        assert Receipt.objects.get().vacuum_owed
    assert vacuums_in_a_sweep() == 1


def test_a_reader_that_begins_during_a_vacuum_does_not_make_it_run_again(scene, large):
    scene.call("anna"), scene.erase("anna")
    reading = threading.Event()

    def read_for_a_while():
        with long_reader():
            reading.set()
            time.sleep(0.5)

    reader = threading.Thread(target=read_for_a_while)

    def start_the_reader(execute, statement, *rest):
        if statement == "VACUUM":
            reader.start()
            assert reading.wait(60)
        return execute(statement, *rest)

    with connection.execute_wrapper(start_the_reader):
        assert sqlite_files.vacuum()
    reader.join()
    assert not Receipt.objects.get().vacuum_owed


def test_a_vacuum_is_not_tried_on_a_disk_that_it_would_fill(scene, large, monkeypatch, caplog):
    scene.call("anna"), scene.erase("anna")
    let_time_pass()

    with monkeypatch.context() as full:
        full.setattr("shutil.disk_usage", lambda path: SimpleNamespace(free=1000))
        assert vacuums_in_a_sweep() == 0
    assert "no room for VACUUM" in caplog.text
    assert vacuums_in_a_sweep() == 1


def test_an_erasure_leaves_the_connections_settings_as_they_were(scene, small_batches):
    def pragmas():
        names = ("cache_size", "wal_autocheckpoint", "synchronous", "busy_timeout")
        return [connection.cursor().execute(f"PRAGMA {name}").fetchone() for name in names]

    scene.import_turns("anna", *[None] * 20)
    before = pragmas()

    erase_person(scene.project.pk, "anna", Actor.staff("sam"))

    assert pragmas() == before


def test_deleting_a_person_reads_no_rows_of_the_others():
    plan = connection.cursor().execute(
        "EXPLAIN QUERY PLAN DELETE FROM projects_enduser WHERE id = 1"
    )

    steps = [step for *_, step in plan.fetchall()]
    assert len(steps) > 10
    assert [step for step in steps if "SCAN" in step or "(project_id=?)" in step] == []


def test_the_command_says_when_it_could_not_vacuum(scene, monkeypatch, capsys):
    scene.call("anna")
    monkeypatch.setattr(sqlite_files.shutil, "disk_usage", lambda path: SimpleNamespace(free=0))

    with pytest.raises(CommandError, match=r"not complete.*was not rebuilt"):
        call_command("erase_user", "anna", "--vacuum", "--no-input")

    assert "Erased" not in capsys.readouterr().out
    assert Receipt.objects.get().vacuum_owed
