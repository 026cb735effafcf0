"""The conditions of SQLite's WAL-reset bug never arise, and the WAL still stays short."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from django.conf import settings
from django.db import connection

from reliant.lib import jobs, sql
from reliant.lib.sqlite import wal
from reliant.projects.models import Project
from tests.support.server import wait_for

pytestmark = pytest.mark.skipif(sql.POSTGRESQL, reason="about SQLite's files")
DATABASE = Path(settings.DATABASES["default"]["NAME"])


def times_reset():
    """The first salt in a WAL's header goes up by one with each reset."""
    with open(f"{DATABASE}-wal", "rb") as log:
        return log.read(20)[16:]


def test_no_connection_makes_checkpoints_by_itself():
    assert connection.cursor().execute("PRAGMA wal_autocheckpoint").fetchone() == (0,)
    assert sql.write(["PRAGMA wal_autocheckpoint"], {}) == [(0,)]


def test_the_job_queue_has_no_wal():
    jobs.housekeeping.pending_count()
    with closing(sqlite3.connect(settings.DATA_DIR / "jobs.sqlite3")) as queue:
        assert queue.execute("PRAGMA journal_mode").fetchone() != ("wal",)


@pytest.mark.parametrize("mode", ["PASSIVE", "RESTART", "TRUNCATE"])
def test_a_writer_cannot_reset_the_wal_as_a_checkpoint_starts(monkeypatch, mode):
    connect, seen = sqlite3.connect, []

    def write_at_the_worst_moment(statement):
        if "wal_checkpoint" in statement:
            seen.append(times_reset())
            Project.objects.create(name="during")
            seen.append(times_reset())

    def traced(*arguments, **options):
        opened = connect(*arguments, **options)
        opened.set_trace_callback(write_at_the_worst_moment)
        return opened

    Project.objects.create(name="before")
    assert wal.checkpoint(DATABASE, "PASSIVE")
    monkeypatch.setattr(sqlite3, "connect", traced)

    assert wal.checkpoint(DATABASE, mode)

    before, after = seen
    assert before == after


def test_checkpoints_of_two_processes_take_turns():
    hold = "import filelock, sys; lock = filelock.FileLock(sys.argv[1]); lock.acquire(); input('!')"
    command = [sys.executable, "-c", hold, f"{DATABASE}.checkpoint.lock"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.read(1)
        assert not wal.checkpoint(DATABASE, "PASSIVE")
        other.communicate(b"\n")
    assert wal.checkpoint(DATABASE, "PASSIVE")


def test_a_long_wal_is_cut_back_in_the_background():
    Project.objects.create(name="x" * (wal.LIMIT_BYTES // 2))

    wait_for(lambda: Path(f"{DATABASE}-wal").stat().st_size == wal.LIMIT_BYTES)

    Project.objects.all().delete()
    # Or every later test would search and rebuild these pages.
    connection.cursor().execute("VACUUM")
    wait_for(lambda: wal.checkpoint(DATABASE, "TRUNCATE"))
