"""The hand-written SQL of `respond`: what is read before the model, and the write after it."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from django.utils import timezone

from reliant.lib import sql

MAX_REPLAYED_MESSAGES = 100
MAX_UNLEARNED_MESSAGES = 200

_ITS_PEOPLE = """
FROM projects_enduser
WHERE id IN (SELECT end_user_id FROM pals_party WHERE conversation_id = %(conversation)s)
"""
_UNFINISHED = "learning.state IN ('open', 'pending', 'running', 'failed')"

# One row for each tag, or a single one if there are none.
_READ_SETTING = f"""
SELECT tag.id, tag.revision, tag.owner_id IS NULL,
       pal.system_prompt, pal.context, c.context, pal.model, pal.is_active, c.ended_at IS NOT NULL,
       c.end_user_id, (SELECT min(id) {_ITS_PEOPLE}), store.id, store.revision,
       EXISTS (SELECT 1 FROM pals_learning learning WHERE learning.store_id = store.id
               AND {_UNFINISHED} AND learning.conversation_id <> c.id)
FROM pals_conversation c
JOIN pals_pal pal ON pal.id = c.pal_id
LEFT JOIN pals_memorystore store ON store.id = c.store_id
LEFT JOIN pals_conversation_tags link ON link.conversation_id = c.id
LEFT JOIN pals_memorytag tag ON tag.id = link.memorytag_id
    AND (SELECT erased_at FROM projects_enduser WHERE id = tag.owner_id) IS NULL
WHERE c.id = %(conversation)s AND c.project_id = %(project)s AND c.hidden_at IS NULL
    AND NOT EXISTS (SELECT 1 {_ITS_PEOPLE} AND erased_at IS NOT NULL)
ORDER BY link.id
"""

_READ_TRANSCRIPT = f"""
SELECT role, substr(content, 1, %(chars)s) FROM pals_message
WHERE conversation_id = %(conversation)s
ORDER BY created_at DESC, id DESC LIMIT {MAX_REPLAYED_MESSAGES}
"""

# Only so does PostgreSQL stop early in a long conversation. SQLite does by itself.
_ITS_MESSAGES = (
    f"""LATERAL (SELECT * FROM pals_message WHERE conversation_id = learning.conversation_id
                 ORDER BY created_at DESC, id DESC LIMIT {MAX_UNLEARNED_MESSAGES})"""
    if sql.POSTGRESQL
    else "pals_message"
)
# Days are read as text, which both databases spell alike.
_READ_UNLEARNED = f"""
SELECT m.role, substr(m.content, 1, %(chars)s), substr(CAST(m.created_at AS text), 1, 10)
FROM pals_learning learning JOIN {_ITS_MESSAGES} m ON m.conversation_id = learning.conversation_id
WHERE learning.store_id = %(store)s AND {_UNFINISHED}
    AND learning.conversation_id <> %(conversation)s
    AND (learning.learned_until IS NULL
         OR (m.created_at, m.id) > (learning.learned_until, learning.learned_message))
ORDER BY m.created_at DESC, m.id DESC LIMIT {MAX_UNLEARNED_MESSAGES}
"""

_LOCK_PEOPLE = f"SELECT erased_at {_ITS_PEOPLE}" + (
    " ORDER BY id FOR NO KEY UPDATE" if sql.POSTGRESQL else ""
)
_STILL_ACTIVE = """
id = %(conversation)s AND ended_at IS NULL AND (SELECT count(erased_at) FROM people) = 0
"""
_COUNT_MESSAGES = f"""
UPDATE pals_conversation SET message_count = message_count + 2, last_active_at = %(now)s
WHERE {_STILL_ACTIVE}
"""
_STORE_MESSAGES = """
INSERT INTO pals_message (conversation_id, role, content, created_at)
SELECT active.id, said.role, said.content, %(arrived_at)s FROM active, (
    SELECT 1 AS place, 'user' AS role, %(said)s AS content
    UNION ALL SELECT 2, 'assistant', %(reply)s
) said ORDER BY said.place
RETURNING id
"""

if sql.POSTGRESQL:
    _WRITE = [
        f"WITH people AS ({_LOCK_PEOPLE}), active AS ({_COUNT_MESSAGES} RETURNING id) "
        f"{_STORE_MESSAGES}"
    ]
else:
    # SQLite cannot change rows inside WITH, so there the steps run one after another.
    _WRITE = [
        f"WITH people AS ({_LOCK_PEOPLE}), "
        f"active AS (SELECT id FROM pals_conversation WHERE {_STILL_ACTIVE}) {step}"
        for step in (_COUNT_MESSAGES, _STORE_MESSAGES)
    ]


class TagState(NamedTuple):
    id: str
    revision: int
    shared: bool


@dataclass(slots=True)
class Setting:
    """What a reply depends on, apart from the transcript."""

    project_id: int
    conversation_id: str
    # When it was asked for, which is the message's place in the transcript.
    arrived_at: datetime
    tags: list[TagState]
    system_prompt: str
    pal_context: str
    conversation_context: str
    model: str
    pal_is_active: bool
    ended: bool
    named_person: int | None
    # One of those whom the conversation is erased with.
    party: int | None
    store: str | None
    store_revision: int
    has_unlearned: bool


def read_setting(project_id: int, conversation_id: str) -> Setting | None:
    arrived_at = timezone.now()
    rows = sql.fetch(_READ_SETTING, {"project": project_id, "conversation": conversation_id})
    if not rows:
        return None
    tags = [TagState(*row[:3]) for row in rows if row[0]]
    return Setting(project_id, conversation_id, arrived_at, tags, *rows[0][3:])


def read_transcript(conversation_id: str, chars: int) -> list[sql.Row]:
    """The role and first `chars` characters of the latest messages, newest first."""
    return sql.fetch(_READ_TRANSCRIPT, {"conversation": conversation_id, "chars": chars})


def read_unlearned(store_id: str, conversation_id: str, chars: int) -> list[sql.Row]:
    """The same with the day, for what a store has yet to learn from its other conversations."""
    params = {"store": store_id, "conversation": conversation_id, "chars": chars}
    return sql.fetch(_READ_UNLEARNED, params)


def write_exchange(setting: Setting, said: str, reply: str) -> bool:
    """Store a message and its reply. False, and neither, if the conversation is over or gone."""
    params = {
        "conversation": setting.conversation_id,
        "said": said,
        "reply": reply,
        "arrived_at": setting.arrived_at,
        "now": timezone.now(),
    }
    return bool(sql.write(_WRITE, params))
