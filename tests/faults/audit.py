"""Checks a database against a load's ledger.

A call that was refused or cut off may have been stored, but only whole and only once.
"""

import json
from collections import Counter

from tests.faults.doors import PART, PARTS, UNKEPT
from tests.support.server import wait_for

_LONG_AGO = "'2001-01-01 00:00:00'"

# Each turn with its reply, and each fact that was stated and not learned.
_STORED = """
SELECT input, output FROM memory_turn
WHERE thread_id IN (SELECT id FROM memory_conversationthread WHERE {whose})
UNION ALL SELECT text, NULL FROM memory_storefact
WHERE origin = 'added' AND bucket_id IN (SELECT id FROM memory_memorystore WHERE {whose})
"""
STORED_FOR_ONE = _STORED.format(
    whose="end_user_id = "
    "(SELECT id FROM projects_enduser WHERE project_id = %(project)s AND digest = %(digest)s)"
)
VECTORS_WITHOUT_TEXT = " UNION ALL ".join(
    f"SELECT '{vectors}', of_id FROM memory_{vectors} "
    f"WHERE NOT EXISTS (SELECT 1 FROM memory_{texts} WHERE id = of_id)"
    for vectors, texts in (
        ("turnvector", "turn"),
        ("storevector", "storefact"),
        ("tagvector", "tagmemory"),
    )
)


def flaws_in(stored, acknowledged):
    """Yields what is wrong, and with which text."""
    times = Counter(text for text, _ in stored)
    parts = Counter(text.partition(PART)[0] for text in times if PART in text)
    yield from (("lost", text) for text in acknowledged if text not in times)
    yield from (("doubled", text) for text, count in times.items() if count > 1)
    for text, reply in stored:
        is_whole = PART not in text or parts[text.partition(PART)[0]] == PARTS
        if not is_whole or (reply is not None and not _echoes(reply, text)):
            yield "half stored", text


def _echoes(reply, text):
    try:
        return json.loads(reply) == {"said": text}
    except ValueError:
        return False


def audit(installation, load, receiver):
    _finish_background_work(installation)
    _check_turns(installation, load)
    _check_facts(installation, load)
    check_counts(installation)
    assert installation.query(VECTORS_WITHOUT_TEXT) == []
    delivered = {each.json["execution_id"] for each in receiver.received}
    logged = {
        row[0]
        for row in installation.query("SELECT id FROM schemas_execution WHERE kind = 'execute'")
    }
    assert load.announced <= delivered <= logged


def _finish_background_work(installation):
    unsent = "state != 'delivered'"
    unlearned = "state NOT IN ('open', 'done')"
    for_profile = "added_at IS NOT NULL AND state != 'done'"
    # As if the leases of interrupted work, and the pauses before retries and learning, had run out.
    installation.query(f"UPDATE webhooks_delivery SET next_attempt_at = {_LONG_AGO} WHERE {unsent}")
    installation.query(f"UPDATE memory_learning SET due_at = {_LONG_AGO} WHERE {unlearned}")
    installation.query(f"UPDATE memory_learning SET added_at = {_LONG_AGO} WHERE {for_profile}")
    owed = (
        f"SELECT state FROM webhooks_delivery WHERE {unsent} "
        f"UNION SELECT state FROM memory_learning WHERE {unlearned} OR {for_profile}"
    )
    wait_for(lambda: not installation.query(owed), seconds=120)


def _check_turns(installation, load):
    stored = installation.query(_STORED.format(whose="true"))
    assert all(load.acknowledged.values())
    acknowledged = [text for texts in load.acknowledged.values() for text in texts]
    assert list(flaws_in(stored, acknowledged)) == []
    assert UNKEPT not in str(stored)

    turns = installation.query("SELECT input, execution_id, output_is_text FROM memory_turn")
    answered = [turn[1:] for turn in turns if PART not in turn[0]]
    calls = dict(installation.query("SELECT id, kind FROM schemas_execution"))
    assert [call for call, _ in answered if call not in calls] == []
    executions = [call for call, kind in calls.items() if kind == "execute"]
    assert sorted(executions) == sorted(call for call, is_text in answered if not is_text)


def _check_facts(installation, load):
    # A row for each source, so a passage learned twice would show.
    sourced = installation.query(
        "SELECT f.text, b.pal_id IS NULL FROM memory_storefact f "
        "JOIN memory_memorystore b ON b.id = f.bucket_id "
        "LEFT JOIN memory_storesource s ON s.fact_id = f.id WHERE f.origin = 'learned'"
    )
    assert set(Counter(sourced).values()) == {1}
    in_stores = {text for text, in_profile in sourced if not in_profile}
    assert [text for text in load.said_in_ended_conversations if text not in in_stores] == []
    shared = installation.query("SELECT input FROM memory_turn WHERE for_profile")
    assert {text for text, in_profile in sourced if in_profile} == {text for (text,) in shared}


def check_counts(installation):
    assert not installation.query(
        "SELECT id FROM memory_conversationthread t "
        "WHERE turn_count != (SELECT count(*) FROM memory_turn WHERE thread_id = t.id)"
    )
    if not installation.url:
        assert installation.query("PRAGMA integrity_check") == [("ok",)]
        assert installation.query("PRAGMA foreign_key_check") == []


def logged_errors(*servers):
    lines = (line for server in servers for line in server.log.splitlines())
    return [line for line in lines if '"ERROR"' in line or "Traceback" in line]
