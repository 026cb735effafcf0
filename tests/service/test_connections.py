"""How threads share the database's connections."""

import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from django.db import connection, transaction
from psycopg_pool import ConnectionPool, PoolTimeout

from reliant.lib import sql
from reliant.lib.postgresql import pooling
from reliant.lib.sqlite.pooling import MAX_IDLE
from reliant.projects.models import EndUser
from reliant.projects.people import ensure_person
from tests.support.api import JOAO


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


@pytest.mark.skipif(not sql.POSTGRESQL, reason="nobody waits for SQLite's pool")
def test_after_one_wait_in_vain_callers_wait_less_until_a_connection_is_had(monkeypatch):
    monkeypatch.setattr(pooling, "WAIT_SECONDS", 0.2)
    monkeypatch.setattr(pooling, "WAIT_SECONDS_IN_AN_OUTAGE", 0.1)

    with ConnectionPool(kwargs=connection.get_connection_params(), min_size=1, open=True) as pool:
        pool.wait()
        for _ in range(2):
            only = pooling.borrow(pool)
            for seconds in ("0.20", "0.10", "0.10"):
                with pytest.raises(PoolTimeout, match=f"after {seconds} sec"):
                    pooling.borrow(pool)
            pool.putconn(only)
