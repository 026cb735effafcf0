import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from django.db import connection, transaction

from reliant.lib import sql
from reliant.lib.sqlite.pooling import MAX_IDLE
from reliant.projects.models import EndUser
from reliant.projects.people import ensure_person
from tests.support.api import JOAO
from tests.support.statements import statements


@pytest.mark.parametrize("fields", [{"end_user_id": "ana"}, {}])
def test_a_call_on_a_busy_key_is_two_round_trips(api, provider, fields):
    api.create_schema(memory_enabled=True)
    provider.respond_with(lambda request: JOAO)
    for _ in range(12):
        api.execute(**fields)

    with statements() as seen:
        assert api.execute(**fields).status_code == 200

    # The read and the write; SQLite's write is three steps between BEGIN and COMMIT.
    assert len(seen) == (2 if sql.POSTGRESQL else 6), "\n".join(seen)


@pytest.mark.skipif(not sql.POSTGRESQL, reason="SQLite has no pool")
def test_no_connection_is_held_while_the_model_thinks(api, provider):
    api.create_schema(memory_enabled=True)
    held = []

    def answer(request):
        stats = connection.pool.get_stats()
        held.append(stats["pool_size"] - stats["pool_available"])
        return JOAO

    provider.respond_with(answer)
    for _ in range(2):
        api.execute(end_user_id="ana")

    assert held == [0, 0]


@pytest.mark.skipif(not sql.POSTGRESQL, reason="only PostgreSQL prepares statements")
@pytest.mark.parametrize("pgbouncer", [False, True])
def test_statements_are_prepared_except_behind_pgbouncer(settings, pgbouncer):
    settings.BEHIND_PGBOUNCER = pgbouncer
    statement = (
        f"SELECT count(*) FROM pg_prepared_statements WHERE statement LIKE %(own)s -- {pgbouncer}"
    )

    assert sql.fetch(statement, {"own": f"%-- {pgbouncer}"}) == [(0 if pgbouncer else 1,)]


def test_a_hand_written_statement_joins_the_transaction_that_it_opens(api):
    with pytest.raises(ZeroDivisionError), transaction.atomic():
        ensure_person(api.project.pk, "ana") / 0

    assert not EndUser.objects.exists()


@pytest.mark.skipif(sql.POSTGRESQL, reason="PostgreSQL's pool has a fixed size")
def test_calls_that_wait_for_a_model_hold_no_sqlite_connection(api, provider):
    api.create_schema(memory_enabled=True)
    callers, files = 2 * MAX_IDLE + 20, []

    def count_files():
        opened = psutil.Process().open_files()
        files.append(sum(file.path.endswith("reliant.sqlite3-wal") for file in opened))

    all_waiting = threading.Barrier(callers, count_files, timeout=60)

    def answer(request):
        all_waiting.wait()
        return JOAO

    def call(number):
        headers = {"Idempotency-Key": str(number)}
        body = {"schema_id": "contact", "provider": "openai", "model": "m", "prompt": "Hello"}
        return api.post("/execute", json={**body, "end_user_id": number}, headers=headers)

    provider.respond_with(answer)
    with ThreadPoolExecutor(callers) as pool:
        assert {each.status_code for each in pool.map(call, range(callers))} == {200}
    assert files[0] < 2 * MAX_IDLE


def test_a_half_read_query_does_not_hide_later_writes_from_the_next_borrower(api):
    for name in "abc":
        ensure_person(api.project.pk, name)
    half_read = connection.cursor().execute("SELECT id FROM projects_enduser")
    half_read.fetchone()
    sql.release_connection()

    ensure_person(api.project.pk, "d")

    assert EndUser.objects.count() == 4


def test_a_connection_cannot_be_released_inside_a_transaction():
    with pytest.raises(transaction.TransactionManagementError), transaction.atomic():
        sql.release_connection()
