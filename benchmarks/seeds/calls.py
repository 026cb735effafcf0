"""Fill Reliant's tables with SQL, far faster than calls could.

`seed_threads` (PostgreSQL) copies rows that a real call wrote, changed only where they must
differ, so they have a real row's size. `seed_project` (either database) makes up a varied history.
"""

import json
from dataclasses import dataclass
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


SLUGS = ("contact", "ticket", "invoice", "review", "itinerary")
MODELS = {"openai": "gpt-6-luna", "anthropic": "claude-sonnet-4-5", "gemini": "gemini-2.5-flash"}
QUESTION = "Where is my order? I placed it last week and have heard nothing since."
ANSWER = {"summary": "The order has shipped, and should arrive on Thursday."}
# The outcomes of the attempts of a call that made one, two or three.
OUTCOMES = (["valid"], ["invalid", "valid"], ["invalid"] * 3)


def seed_project(project_id: int, people: int, calls: int, days: float, turns: bool = True) -> None:
    """Give an empty project, in Django's database, schemas and calls spread over the last days.

    Each person, from `user-0` up, has one thread. Calls vary in version, model and outcome, and
    each that succeeded left a turn, unless `turns` is off.
    """
    # Imported late, because `seed_threads` is used where Django is not set up.
    from django.db import connection, transaction

    from schemas.metrics import rollups
    from schemas.versions import create_schema

    common = {"definition": {"type": "object"}, "memory_enabled": True}
    fallbacks = {SLUGS[0]: {"fallback_providers": ["groq:llama-3.3-70b-versatile"]}}
    versions = [
        create_schema(
            project_id, {"name": slug.title(), "slug": slug, **common, **fallbacks.get(slug, {})}
        )
        for slug in SLUGS * 2
    ]
    history = _History(project_id, people, calls, days, connection.vendor == "postgresql")
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(history.insert_people())
        cursor.execute(f"SELECT min(id) FROM {PEOPLE} WHERE project_id = {project_id}")
        [first] = cursor.fetchone()
        cursor.execute(history.insert_threads(first, [each.schema_id for each in versions]))
        cursor.execute(history.insert_executions(first, [each.pk for each in versions]))
        for statement in history.insert_turns() if turns else []:
            cursor.execute(statement)
    if history.postgresql:
        connection.cursor().execute("VACUUM ANALYZE")
    rollups.roll_up()
    rollups.audit()


def _pick(number: str, values: list[Any]) -> str:
    cases = " ".join(f"WHEN {at} THEN {value!r}" for at, value in enumerate(values))
    return f"CASE ({number}) % {len(values)} {cases} END"


def _attempt_log(outcomes: list[str]) -> str:
    counts = {"input_tokens": 400, "output_tokens": 60, "latency_ms": 700, "quality_score": None}
    return json.dumps(
        [{"provider": "@p", "model": "@m", "outcome": outcome, **counts} for outcome in outcomes]
    )


def _content(outcomes: list[str]) -> str:
    answered = outcomes[-1] == "valid"
    content = {
        "prompt": QUESTION,
        "output": ANSWER if answered else None,
        "reason": None if answered else "No valid output in 3 attempts.",
        "errors": [[] if each == "valid" else ["summary is required"] for each in outcomes],
        "replies": [None if each == "valid" else "{}" for each in outcomes],
    }
    return json.dumps(content)


@dataclass
class _History:
    """The statements of `seed_project`."""

    project: int
    people: int
    calls: int
    days: float
    postgresql: bool

    def numbers(self, count: int) -> str:
        counting = f"SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {count}"
        series = f"SELECT generate_series(0::bigint, {count - 1})"
        return f"WITH RECURSIVE numbers(n) AS ({series if self.postgresql else counting})"

    def digest(self, text: str) -> str:
        if self.postgresql:
            return f"encode(sha256(convert_to({text}, 'UTF8')), 'hex')"
        return f"SHA256({text})"

    def token(self, number: str) -> str:
        return f"'c{self.project:08}' || (1000000000000000000 + {number})"

    def time_of(self, call: str) -> str:
        ago = f"(({self.calls} - ({call})) * {self.days * 86400 / self.calls:.9f})"
        if self.postgresql:
            return f"now() - {ago} * interval '1 second'"
        return f"strftime('%Y-%m-%d %H:%M:%f', 'now', -{ago} || ' seconds') || '001'"

    def insert_people(self) -> str:
        identifier = "'user-' || n"
        return f"""
            {self.numbers(self.people)}
            INSERT INTO {PEOPLE} (project_id, identifier, digest, created_at)
            SELECT {self.project}, {identifier}, {self.digest(identifier)}, {self.time_of("0")}
            FROM numbers ORDER BY n
        """

    def insert_threads(self, first_person: int, schemas: list[int]) -> str:
        return f"""
            {self.numbers(self.people)}
            INSERT INTO {THREADS} (id, project_id, schema_id, end_user_id, external_id,
                external_digest, turn_count, revision, created_at, last_active_at)
            SELECT {self.token("n")}, {self.project}, {_pick("n", schemas)}, {first_person} + n, '',
                {self.digest("''")}, 0, 0, {self.time_of("0")},
                {self.time_of(f"{self.calls - self.people} + n")}
            FROM numbers
        """

    def insert_executions(self, first_person: int, versions: list[str]) -> str:
        """Of 101 calls, 2 fail, 1 falls back and 8 need a second attempt."""
        attempt_log = _pick("attempts - 1", [_attempt_log(each) for each in OUTCOMES])
        return f"""
            {self.numbers(self.calls)}, calls AS (
                SELECT n, n % {self.people} AS person, n % 101 AS luck,
                    CASE WHEN n % 101 < 3 THEN 3 WHEN n % 101 < 11 THEN 2 ELSE 1 END AS attempts,
                    {_pick("n", list(MODELS))} AS provider,
                    {_pick("n", list(MODELS.values()))} AS model
                FROM numbers
            )
            INSERT INTO {EXECUTIONS} (id, project_id, version_id, end_user_id, conversation_id,
                status, provider, model, attempts, latency_ms, input_tokens, output_tokens,
                attempt_log, content, memory, created_at)
            SELECT {self.token("n")}, {self.project},
                {_pick(f"person + {len(SLUGS)} * (n / 7)", versions)},
                {first_person} + person, {self.token("person")},
                CASE WHEN luck < 2 THEN 'FAILED' WHEN luck < 3 THEN 'FALLBACK' ELSE 'SUCCESS' END,
                provider, model, attempts, 700 * attempts + n % 400, 400 * attempts, 60 * attempts,
                replace(replace({attempt_log}, '@p', provider), '@m', model),
                {_pick("attempts - 1", [_content(each) for each in OUTCOMES])},
                '{{"injected":[],"recalled":[],"omitted":0}}', {self.time_of("n")}
            FROM calls
        """

    def insert_turns(self) -> list[str]:
        turns = f"""
            INSERT INTO {TURNS} (thread_id, input, output, truncated, output_truncated,
                execution_id, created_at)
            SELECT conversation_id, '{QUESTION}', '{json.dumps(ANSWER)}', false, false, id,
                created_at
            FROM {EXECUTIONS} WHERE project_id = {self.project} AND status = 'SUCCESS'
        """
        counts = f"""
            UPDATE {THREADS}
            SET turn_count = (SELECT count(*) FROM {TURNS} WHERE thread_id = {THREADS}.id)
            WHERE project_id = {self.project}
        """
        return [turns, counts]
