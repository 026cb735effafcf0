"""Fill Reliant's PostgreSQL tables with SQL, far faster than calls could.

Seeded rows are copies of rows that a real call wrote, changed only where they must differ. So
they have a real row's size, and a new column needs nothing here.
"""

from typing import Any

import psycopg

from benchmarks.workload import END_USER, PROMPT

PEOPLE = "projects_enduser"
THREADS = "memory_conversationthread"
TURNS = "memory_turn"
EXECUTIONS = "schemas_execution"

USERS = "generate_series(1, %(users)s) AS u"
IDENTIFIER = "format(%(end_user)s::text, u)"
# Users take turns, as they do in life, so a thread's rows lie far apart on disk.
CALLS = """
    generate_series(0, %(calls)s - 1) AS n,
    LATERAL (SELECT mod(n, %(users)s) + 1 AS u, n / %(users)s AS turn) AS call
"""
CALLED_AT = "now() - (%(calls)s - n) * interval '10 milliseconds'"
PERSON_ID = "(original.end_user_id + u)"


def seed_threads(database_url: str, users: int, turns_each: int) -> None:
    """Give users 1 to `users` a thread each. User 0, and nobody else, must have called already."""
    parameters = {
        "users": users,
        "turns_each": turns_each,
        "calls": users * turns_each,
        "end_user": END_USER,
        "prompt": PROMPT,
    }
    thread_id, execution_id = _token("u"), _token("n")
    with psycopg.connect(database_url, autocommit=True) as connection:

        def copy(table: str, source: str, **changes: str | None) -> None:
            connection.execute(_copy_statement(connection, table, source, changes), parameters)

        copy(
            PEOPLE,
            USERS,
            id="original.id + u",
            identifier=IDENTIFIER,
            digest=f"encode(sha256(convert_to({IDENTIFIER}, 'UTF8')), 'hex')",
        )
        connection.execute(
            f"SELECT setval(pg_get_serial_sequence('{PEOPLE}', 'id'), max(id)) FROM {PEOPLE}"
        )
        copy(THREADS, USERS, id=thread_id, end_user_id=PERSON_ID, turn_count="%(turns_each)s")
        copy(
            TURNS,
            CALLS,
            id=None,
            thread_id=thread_id,
            input="format(%(prompt)s::text, u, turn)",
            execution_id=execution_id,
            created_at=CALLED_AT,
        )
        copy(
            EXECUTIONS,
            CALLS,
            id=execution_id,
            end_user_id=PERSON_ID,
            conversation_id=thread_id,
            created_at=CALLED_AT,
        )
        # A database that grew over time would have no such work pending.
        connection.execute("VACUUM ANALYZE")
        connection.execute("CHECKPOINT")


def _token(number: str) -> str:
    """As long as Reliant's own ids, and earlier in their order."""
    return f"'c' || lpad(to_hex({number}), 27, '0')"


def _copy_statement(
    connection: psycopg.Connection[Any], table: str, source: str, changes: dict[str, str | None]
) -> str:
    """Copy a table's newest row once for each row of `source`. None leaves a column its default."""
    columns = connection.execute(f"SELECT * FROM {table} LIMIT 0").description or []
    copied = {column.name: f'original."{column.name}"' for column in columns}
    values = {f'"{name}"': value for name, value in (copied | changes).items() if value}
    return f"""
        INSERT INTO {table} ({", ".join(values)}) SELECT {", ".join(values.values())}
        FROM (SELECT * FROM {table} ORDER BY created_at DESC LIMIT 1) AS original, {source}
    """
