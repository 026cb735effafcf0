"""Real commands on a data folder that is read-only, full or damaged."""

import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest
from django.conf import settings

from reliant.lib import sql
from reliant.lib.sqlite import reading
from tests.privacy.scene import Scene
from tests.support.server import MANAGE, environment, free_port, manage, wait_for

on_sqlite = pytest.mark.skipif(sql.POSTGRESQL, reason="about SQLite's files")
on_postgresql = pytest.mark.skipif(not sql.POSTGRESQL, reason="needs PostgreSQL")
slow = pytest.mark.faults

# Root writes whatever a file's mode says, until it gives up these two powers.
UNPRIVILEGED = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)
WRITING_COMMANDS = [
    "serve",
    "demo",
    "worker",
    "migrate",
    "create_project other",
    "create_key",
    "erase_user anna --no-input",
    "replay_receipts -",
    "import_history -",
    "import_legacy_tags -",
    "migrate_legacy_tag notes",
    "createsuperuser --no-input --username sam --email sam@example.com",
]


@pytest.fixture
def folder(api, provider, tmp_path):
    """A stopped installation, where Anna has a turn and Bo was erased."""
    scene = Scene(api, provider)
    scene.call("anna", "My locker is 4471"), scene.call("bo"), scene.erase("bo")
    (folder := tmp_path / "data").mkdir()
    (folder / "secret_key").write_text("s" * 50)
    if not sql.POSTGRESQL:
        for name in ("reliant.sqlite3", "jobs.sqlite3"):
            with (
                closing(sqlite3.connect(settings.DATA_DIR / name)) as source,
                closing(sqlite3.connect(folder / name)) as copy,
            ):
                source.backup(copy)
    yield folder
    folder.chmod(0o700)


def make_read_only(folder):
    for file in folder.iterdir():
        file.chmod(0o400)
    folder.chmod(0o500)


def run(folder, command, *more, **variables):
    port = ["--port", free_port()] if command in ("serve", "demo") else []
    return subprocess.run(
        [*UNPRIVILEGED, *MANAGE, *command.split(), *map(str, [*more, *port])],
        env=environment(RELIANT_DATA_DIR=str(folder), **variables),
        input="",
        capture_output=True,
        text=True,
        timeout=120,
    )


def assert_refused(done, *words):
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    assert [word for word in map(str, words) if word not in done.stderr] == [], done.stderr


def assert_exports_work(folder, said="My locker is 4471", **variables):
    person = run(folder, "export_user anna", **variables)
    receipts = run(folder, "export_receipts", **variables)
    assert (person.returncode, receipts.returncode) == (0, 0), person.stderr + receipts.stderr
    document = json.loads(person.stdout)
    assert document["threads"][0]["turns"][0]["input"] == said
    assert document["receipt_id"] is None and "No receipt" in person.stderr
    assert json.loads(receipts.stdout)["action"] == "erase"


def assert_backup_works(folder, target, said="My locker is 4471"):
    done = run(folder, "backup", target)
    assert done.returncode == 0, done.stderr
    with closing(sqlite3.connect(target)) as copy:
        assert copy.execute("SELECT input FROM memory_turn").fetchall() == [(said,)]


def leave_a_commit_in_the_wal(folder, endings):
    """As a killed server does, or a snapshot of a running one."""
    live = shutil.copy(folder / "reliant.sqlite3", folder.parent / "live")
    with closing(sqlite3.connect(live)) as database:
        database.executescript("UPDATE memory_turn SET input = 'Only in the WAL'")
        for ending in endings:
            shutil.copy(f"{live}{ending}", folder / f"reliant.sqlite3{ending}")
    return "Only in the WAL"


@on_sqlite
@pytest.mark.parametrize(
    "command", ["serve", *(pytest.param(each, marks=slow) for each in WRITING_COMMANDS[1:])]
)
def test_a_read_only_folder_is_named_with_the_cure(folder, command):
    make_read_only(folder)

    assert_refused(run(folder, command), folder / "reliant.sqlite3", "give this user access")


@on_sqlite
@slow
@pytest.mark.parametrize("left", [(), ("-wal",), ("-wal", "-shm")])
def test_backup_and_exports_read_all_of_a_read_only_folder(folder, tmp_path, left):
    said = [leave_a_commit_in_the_wal(folder, left)] if left else []
    (folder / "secret_key").unlink()
    make_read_only(folder)

    assert_backup_works(folder, tmp_path / "backup", *said)
    assert_exports_work(folder, *said)


@on_sqlite
def test_a_read_without_locks_fails_if_a_writer_came_meanwhile(folder, monkeypatch):
    monkeypatch.setattr(reading, "_opens", lambda uri: False)

    with pytest.raises(reading.Changed), reading.read_only(folder / "reliant.sqlite3"):
        leave_a_commit_in_the_wal(folder, ["-wal"])


@on_sqlite
@slow
@pytest.mark.parametrize("in_wal", [False, True])
def test_a_full_disk_is_named_and_can_still_be_copied_from(folder, tmp_path, small_disk, in_wal):
    said = [leave_a_commit_in_the_wal(folder, ["-wal"])] if in_wal else []
    full = shutil.copytree(folder, small_disk.path / "data")
    small_disk.fill()

    for command in ("serve", "erase_user anna --no-input"):
        assert_refused(run(full, command), full / "reliant.sqlite3", "No space", "Free some space")
    assert_refused(run(folder, "backup", full / "copy"), full / "copy", "have room")
    assert_refused(run(full, "export_user anna -o", full / "anna"), full / "anna", "No space")
    assert_backup_works(full, tmp_path / "backup", *said)
    assert_exports_work(full, *said)
    small_disk.free()
    assert_backup_works(full, tmp_path / "later", *said)


@on_sqlite
@slow
@pytest.mark.parametrize("offset", [0, 4096], ids=["header", "pages"])
@pytest.mark.parametrize(
    ("name", "cure"), [("jobs.sqlite3", "delete the files"), ("reliant.sqlite3", "reliant restore")]
)
def test_a_damaged_file_is_named_with_the_cure(folder, tmp_path, name, cure, offset):
    whole = (folder / name).read_bytes()
    (folder / name).write_bytes(whole[:offset].ljust(len(whole), b"?"))

    for command in ("serve", "export_user anna"):
        assert_refused(run(folder, command), f"{folder / name} is damaged", cure)
    if name == "jobs.sqlite3":
        assert_backup_works(folder, tmp_path / "backup")
        (folder / name).unlink()
        assert run(folder, "export_user anna").returncode == 0
    else:
        assert_refused(run(folder, "backup", tmp_path / "backup"), "is damaged", cure)


@on_sqlite
@slow
def test_damage_while_serving_is_named_in_the_log(folder, start_server):
    server = start_server(RELIANT_DATA_DIR=str(folder))

    (folder / "jobs.sqlite3").write_bytes(b"?" * 8192)

    wait_for(lambda: "jobs.sqlite3 is damaged" in server.log)


@slow
@pytest.mark.parametrize("fault", ["unreadable", "not text"])
def test_an_unusable_secret_key_is_named_and_stops_no_backup(folder, tmp_path, fault):
    key = folder / "secret_key"
    key.chmod(0) if fault == "unreadable" else key.write_bytes(b"\xff\xfe")

    assert_refused(run(folder, "serve"), key, "set SECRET_KEY")
    assert run(folder, "create_key", SECRET_KEY="s" * 50).returncode == 0
    if not sql.POSTGRESQL:
        assert_backup_works(folder, tmp_path / "backup")


@on_postgresql
@slow
def test_a_replica_is_exported_from_and_not_served(folder):
    make_read_only(folder)
    replica = {"PGOPTIONS": "-c default_transaction_read_only=on"}

    assert_refused(run(folder, "serve", **replica), "read-only", "DATABASE_URL")
    assert_exports_work(folder, **replica)
    assert run(folder, "create_key").returncode == 0


def test_a_postgresql_that_does_not_answer_is_one_line(tmp_path):
    url = f"postgres://reliant:secret@/reliant?host={tmp_path}"

    done = manage("create_key", DATABASE_URL=url)

    assert_refused(done, "PostgreSQL failed", "DATABASE_URL")
    assert "secret" not in done.stderr
