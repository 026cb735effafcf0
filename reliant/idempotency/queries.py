"""The hand-written SQL of a call with a key, where the ORM would cost more than the call itself."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from django.utils import timezone

from reliant.idempotency import leases
from reliant.lib import sql
from reliant.projects.people import locking_people

# An erasure holds from its start, before it has reached every key.
_READ = """
SELECT CASE WHEN person.erased_at IS NULL THEN fingerprint END, status, reply
FROM idempotency_idempotencykey held LEFT JOIN projects_enduser person ON person.id = end_user_id
WHERE held.project_id = %(project)s AND held.digest = %(digest)s AND expires_at > %(now)s
"""
_TAKE = """
INSERT INTO idempotency_idempotencykey AS held
    (id, project_id, digest, fingerprint, created_at, expires_at)
VALUES (%(id)s, %(project)s, %(digest)s, %(fingerprint)s, %(now)s, %(lease_end)s)
ON CONFLICT (project_id, digest) DO UPDATE
SET id = excluded.id, fingerprint = excluded.fingerprint, created_at = excluded.created_at,
    expires_at = excluded.expires_at, end_user_id = NULL, conversation_id = NULL, status = NULL,
    reply = NULL, answered_at = NULL
WHERE held.expires_at <= %(now)s
RETURNING 1
"""
_SAVE = f"""
WITH person AS ({locking_people("%(person)s")})
UPDATE idempotency_idempotencykey
SET end_user_id = %(person)s, conversation_id = %(conversation)s, status = %(status)s,
    reply = %(reply)s, created_at = coalesce(%(since)s, created_at), answered_at = %(answered_at)s,
    expires_at = %(expires_at)s
WHERE id = %(id)s AND status IS NULL AND fingerprint IS NOT NULL
    AND (NOT %(personal)s OR EXISTS (
        SELECT 1 FROM person WHERE erased_at IS NULL AND NOT (opted_out AND %(keeps_reply)s)))
RETURNING 1
"""


class Held(NamedTuple):
    # None if the key is forgotten, or its person is being erased.
    fingerprint: str | None
    status: int | None
    reply_json: str | None


def read(project_id: int, digest: str) -> Held | None:
    """None if the key is free."""
    rows = sql.fetch(_READ, {"project": project_id, "digest": digest, "now": timezone.now()})
    return Held(*rows[0]) if rows else None


def take(claim_id: str, project_id: int, digest: str, fingerprint: str) -> bool:
    """False if another request was first."""
    names = {"id": claim_id, "project": project_id, "digest": digest, "fingerprint": fingerprint}
    return bool(
        sql.write([_TAKE], {**names, "now": timezone.now(), "lease_end": leases.lease_end()})
    )


def save(params: Mapping[str, Any]) -> bool:
    """Update a running claim. False if it is not one any more, or its person may keep none."""
    return bool(sql.write([_SAVE], params))
