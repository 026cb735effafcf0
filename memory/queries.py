"""The hand-written SQL that finds a schema's thread and its latest turns, and opens a thread."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.utils import timezone

from memory import profiles
from memory.prompt import PastTurn
from memory.search.buckets import BucketState
from memory.search.turns import ThreadState
from reliant.lib import sql
from reliant.lib.ids import digest, new_id
from reliant.projects.errors import NotFound
from reliant.projects.people import locking_people

_FOUND = """
WITH found AS (
    SELECT version.id AS version_pk, s.id AS schema_pk, s.memory_enabled, s.memory_window,
           s.memory_recall, s.memory_profile, project.execution_retention_days,
           project.webhook_events, project.allowed_models, project.masked_kinds,
           coalesce(person.opted_out, false) AS opted_out,
           person.id AS person, thread.id AS thread, thread.revision, thread.turn_count
    FROM schemas_schemaversion version
    JOIN schemas_schema s ON s.id = version.schema_id
    JOIN projects_project project ON project.id = %(project)s
    LEFT JOIN projects_enduser person
        ON person.project_id = %(project)s AND person.digest = %(person)s
    LEFT JOIN memory_conversationthread thread
        ON thread.end_user_id = person.id AND thread.schema_id = s.id
        AND thread.external_digest = %(external)s AND coalesce(%(memory)s, s.memory_enabled)
        AND NOT person.opted_out
    WHERE version.id = coalesce(
        (SELECT v.id FROM schemas_schemaversion v JOIN schemas_schema s ON s.id = v.schema_id
         WHERE v.project_id = %(project)s AND v.public_id = %(schema)s AND s.is_active),
        (SELECT latest_id FROM schemas_schema
         WHERE project_id = %(project)s AND slug = %(schema)s AND is_active)
    )
)
"""
_FIND_THREAD = f"{_FOUND} SELECT thread, revision, turn_count FROM found"
_READ = f"""{_FOUND}
SELECT turn.id, turn.input, turn.output, substr(CAST(turn.created_at AS text), 1, 10),
       {profiles.columns("found.thread")},
       version_pk, schema_pk, memory_enabled, memory_recall, memory_profile,
       execution_retention_days > 0 AND NOT opted_out, webhook_events, allowed_models,
       masked_kinds, opted_out, person, thread,
       coalesce(found.revision, 0), coalesce(turn_count, 0)
FROM found {profiles.join("CASE WHEN memory_profile AND NOT opted_out THEN person END")}
LEFT JOIN (
    SELECT id, input, output, created_at FROM memory_turn
    WHERE thread_id = (SELECT thread FROM found)
    ORDER BY created_at DESC, id DESC LIMIT coalesce((SELECT memory_window FROM found), 0)
) turn ON true
ORDER BY turn.created_at, turn.id
"""

# The update changes nothing: it makes an existing row come back too.
_OPEN = f"""
WITH person AS ({locking_people("%(person)s")})
INSERT INTO memory_conversationthread (id, project_id, kind, schema_id, end_user_id, external_id,
    external_digest, turn_count, revision, created_at, last_active_at)
SELECT %(id)s, %(project)s, %(kind)s, CAST(%(schema)s AS bigint), id, %(external_id)s,
    %(external)s, 0, 0, %(at)s, %(at)s
FROM person WHERE erased_at IS NULL AND NOT opted_out
ON CONFLICT {{}} DO UPDATE SET external_id = excluded.external_id
RETURNING id, revision, turn_count
"""
_OPEN_BY_KIND = {
    "execute": _OPEN.format("(end_user_id, schema_id, external_digest, project_id)"),
    "chat": _OPEN.format("(end_user_id, external_digest, project_id) WHERE kind = 'chat'"),
}


@dataclass(slots=True)
class Scope:
    """What a call runs against. `person` and `thread` are None until their rows exist."""

    window: list[PastTurn]
    # The person's profile, if the schema shares it and they have one.
    buckets: list[BucketState]
    version_pk: str
    schema_pk: int
    memory_enabled: bool
    memory_recall: bool
    memory_profile: bool
    logs_content: bool
    # Separated by spaces.
    webhook_events: str
    allowed_models: str
    masked_kinds: str
    # Then no thread or profile is found, and no content is logged.
    opted_out: bool
    person: int | None
    thread: str | None
    revision: int
    turn_count: int


def read_scope(
    project_id: int, schema_id: str, end_user_id: str | None, external_id: str, memory: bool | None
) -> Scope | None:
    """None if there is no such schema. The thread is read only where memory is active."""
    rows = sql.fetch(_READ, _names(project_id, schema_id, end_user_id, external_id, memory))
    if not rows:
        return None
    window = [PastTurn(*row[:4]) for row in rows if row[0] is not None]
    return Scope(window, profiles.states(*rows[0][4:7]), *rows[0][7:])


def find_thread(
    project_id: int, schema_id: str, end_user_id: str, external_id: str
) -> ThreadState | None:
    """The thread if there is one, whether or not its schema has memory on."""
    rows = sql.fetch(_FIND_THREAD, _names(project_id, schema_id, end_user_id, external_id, True))
    if not rows:
        raise NotFound("Schema")
    return ThreadState(*rows[0]) if rows[0][0] else None


def _names(
    project_id: int, schema_id: str, end_user_id: str | None, external_id: str, memory: bool | None
) -> dict[str, Any]:
    return {
        "project": project_id,
        "schema": schema_id,
        "person": None if end_user_id is None else digest(end_user_id),
        "external": digest(external_id),
        "memory": memory,
    }


def open_thread(
    project_id: int,
    person: int,
    external_id: str,
    schema_pk: int | None = None,
    at: datetime | None = None,
) -> ThreadState | None:
    """Made if need be, and a chat if there is no schema. None if they are erased or opted out."""
    kind = "execute" if schema_pk else "chat"
    params = {
        "id": new_id(),
        "project": project_id,
        "kind": kind,
        "schema": schema_pk,
        "person": person,
        "external_id": external_id,
        "external": digest(external_id),
        "at": at or timezone.now(),
    }
    rows = sql.write([_OPEN_BY_KIND[kind]], params)
    return ThreadState(*rows[0]) if rows else None
