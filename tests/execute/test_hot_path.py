import pytest
from django.db import connection, transaction

from reliant.lib import sql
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
