"""The procedures in docs/deployment.md, with real commands."""

import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.harness.postgres import program
from memory.models import Turn
from reliant.lib import sql
from tests.support.api import JOAO
from tests.support.database import new_database
from tests.support.installation import Installation
from tests.support.server import manage, wait_for

pytestmark = pytest.mark.slow

on_sqlite = pytest.mark.skipif(sql.POSTGRESQL, reason="PostgreSQL has its own programs")


@pytest.fixture
def old():
    return Installation.of_this_test()


@pytest.fixture
def new(tmp_path):
    with new_database("restored") as url:
        yield Installation(url, tmp_path / "new")


def back_up(installation, file):
    if not sql.POSTGRESQL:
        installation.manage("backup", file)
        return
    dump = [program("pg_dump"), "--format=custom", "--file", file, installation.url]
    subprocess.run(dump, check=True, umask=0o077)


def restore(installation, file):
    if not sql.POSTGRESQL:
        installation.manage("restore", file)
        return
    options = ["--single-transaction", "--no-owner", "--dbname", installation.url]
    subprocess.run([program("pg_restore"), *options, file], check=True)


def test_a_backup_taken_under_load_continues_elsewhere_without_the_people_erased_since(
    api, provider, start_server, old, new, tmp_path
):
    api.create_schema(memory_enabled=True)
    provider.respond_with(lambda request: JOAO)
    before = api.execute("My locker is 4471", end_user_id="ines").json()
    api.execute("My badge is 9902", end_user_id="wen")
    receipts = tmp_path / "receipts.jsonl"
    file, taken = tmp_path / "a 100% #1 backup?", threading.Event()

    def keep_writing():
        for _ in range(5000):
            if taken.is_set():
                break
            assert api.execute(end_user_id="busy").status_code == 200

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(keep_writing)
        try:
            wait_for(lambda: Turn.objects.count() > 5)
            back_up(old, file)
        finally:
            taken.set()
    writing.result()
    assert api.post("/privacy/erase", json={"end_user_id": "wen"}).is_success
    old.manage("export_receipts", "--output", receipts)

    restore(new, file)
    badge = "SELECT 1 FROM memory_turn WHERE input LIKE '%badge%'"
    assert new.query(badge)
    new.manage("replay_receipts", receipts)
    assert not new.query(badge)
    restored = api.at(start_server(**new.environ))
    after = restored.execute("Which is my locker?", end_user_id="ines").json()

    assert file.stat().st_mode & 0o077 == 0
    assert after["conversation_id"] == before["conversation_id"]
    assert "My locker is 4471" in provider.requests[-1].prompt
    assert len(restored.turns(after["conversation_id"])) == 2
    assert len(api.turns(after["conversation_id"])) == 1
    [counts] = new.query(
        "SELECT (SELECT count(*) FROM memory_turn), (SELECT count(*) FROM schemas_execution), "
        "sum(turn_count) FROM memory_conversationthread"
    )
    assert counts[0] == counts[1] == counts[2] > 6


@on_sqlite
def test_nothing_is_overwritten_and_no_partial_copy_is_left(old, new, tmp_path):
    good, cut, other = tmp_path / "good", tmp_path / "cut", tmp_path / "other"
    back_up(old, good)
    whole = good.read_bytes()
    cut.write_bytes(whole[: len(whole) // 2])
    other.touch()

    for installation, command, file, complaint in [
        (old, "backup", good, "exists"),
        (old, "backup", tmp_path / "no" / "folder", "No such file"),
        (new, "backup", tmp_path / "unmade", "no database"),
        (old, "restore", good, "never overwrites"),
        (new, "restore", cut, "malformed"),
        (new, "restore", other, "not a Reliant database"),
    ]:
        run = manage(command, file, **installation.environ)
        assert (run.returncode, complaint in run.stderr) == (1, True), run.stderr
        assert "Traceback" not in run.stderr

    assert good.read_bytes() == whole
    left = {path.name for path in tmp_path.rglob("*") if "secret_key" not in path.name}
    assert left == {"good", "cut", "other", "new"}


@pytest.mark.skipif(not sql.POSTGRESQL, reason="needs PostgreSQL")
def test_on_postgresql_the_command_names_the_right_program(tmp_path):
    run = manage("backup", tmp_path / "file")

    assert (run.returncode, "pg_dump" in run.stderr) == (1, True)
