"""Checks a database against a load's ledger.

A call that was refused or cut off may have been stored, but only whole and only once.
"""

import json
from collections import Counter

from tests.support.server import wait_for

_LONG_AGO = "'2001-01-01 00:00:00'"


def audit(installation, load, receiver):
    _finish_background_work(installation)
    _check_turns(installation, load)
    _check_messages(installation, load)
    _check_facts(installation, load)
    check_counts(installation)
    delivered = {each.json["execution_id"] for each in receiver.received}
    logged = {
        row[0]
        for row in installation.query("SELECT id FROM schemas_execution WHERE kind = 'execute'")
    }
    assert load.announced <= delivered <= logged


def _finish_background_work(installation):
    unsent = "state != 'delivered'"
    unlearned = "state NOT IN ('open', 'done')"
    # As if the leases of interrupted work, and the pauses before retries, had run out.
    installation.query(f"UPDATE webhooks_delivery SET next_attempt_at = {_LONG_AGO} WHERE {unsent}")
    installation.query(f"UPDATE memory_learning SET due_at = {_LONG_AGO} WHERE {unlearned}")
    owed = (
        f"SELECT state FROM webhooks_delivery WHERE {unsent} "
        f"UNION SELECT state FROM memory_learning WHERE {unlearned}"
    )
    wait_for(lambda: not installation.query(owed), seconds=120)


def _check_once_each(acknowledged, stored):
    times = Counter(stored)
    assert acknowledged
    assert [text for text in acknowledged if text not in times] == []
    assert set(times.values()) == {1}


def _check_turns(installation, load):
    turns = installation.query(
        "SELECT input, output, execution_id FROM memory_turn WHERE NOT output_is_text"
    )
    acknowledged = load.acknowledged["plain"] + load.acknowledged["hooked"]
    _check_once_each(acknowledged, [turn[0] for turn in turns])
    assert all(json.loads(output) == {"said": said} for said, output, _ in turns)
    executions = installation.query("SELECT id FROM schemas_execution WHERE kind = 'execute'")
    assert sorted(executions) == sorted(turn[2:] for turn in turns)


def _check_messages(installation, load):
    turns = installation.query("SELECT input, output FROM memory_turn WHERE output_is_text")
    said = [text for text, _ in turns]
    answered = [json.loads(text)["said"] for _, text in turns]
    _check_once_each(load.acknowledged["chat"] + load.acknowledged["visit"], said)
    assert sorted(said) == sorted(answered)


def _check_facts(installation, load):
    # A row for each source, so a passage learned twice would show.
    sourced = installation.query(
        "SELECT f.text FROM memory_storefact f LEFT JOIN memory_storesource s ON s.fact_id = f.id"
    )
    _check_once_each(load.acknowledged["visit"], [row[0] for row in sourced])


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
