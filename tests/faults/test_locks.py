"""Calls that wait for a long transaction, such as that of `import_history --atomic`."""

import json
import signal
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from django.db import OperationalError

from memory.models import MemoryTag, Turn
from pals.models import Conversation
from reliant.lib import sql
from reliant.lib.storage import database_file
from reliant.projects.models import EndUser
from reliant.projects.people import ensure_person
from tests.faults.audit import check_counts, logged_errors
from tests.faults.load import post
from tests.faults.model import ECHO, create_pal, echo
from tests.support.server import MANAGE, environment, wait_for
from tests.support.transcripts import messages

pytestmark = pytest.mark.faults

on_postgresql = pytest.mark.skipif(not sql.POSTGRESQL, reason="SQLite has no locks on rows")

# Of each kind, where the pool has ten connections.
WAITING = 12


@pytest.fixture
def clients(request, api, other_api, provider, start_server):
    provider.respond_with(echo)
    server = start_server(**getattr(request, "param", {}))
    for client in (api, other_api):
        client.create_schema("echo", ECHO, memory_enabled=True)
    yield api.at(server), other_api.at(server)
    assert logged_errors(server) == []


@contextmanager
def waiting_for(lock, *calls):
    """Inside the block, every call is waiting. After it, each has succeeded."""
    with ThreadPoolExecutor(WAITING * len(calls)) as pool, sql.atomic():
        lock()
        started = [pool.submit(call, number) for call in calls for number in range(WAITING)]
        time.sleep(2)
        yield
        assert not any(each.done() for each in started)
    assert {each.result().status_code for each in started} == {200}


def execute(client, person, key=None):
    body = {"schema_id": "echo", "provider": "openai", "model": "m", "prompt": f"I am {person}"}
    headers = {"Idempotency-Key": key} if key else {}
    return client.post("/execute", json={**body, "end_user_id": person}, headers=headers)


def converse(client, pal, person):
    opened = post(client, "/v2/conversations", pal_id=pal, participant_tags=[person])
    return f"/v2/conversations/{opened.json()['conversation_id']}"


def assert_served(client, pal):
    for number in range(3):
        assert execute(client, "ben").json()["metadata"]["memory"]["stored"]
        assert execute(client, "ben", f"ben-{number}").status_code == 200
        post(client, f"{converse(client, pal, 'ben')}/respond", text="Hello")


@on_postgresql
@pytest.mark.parametrize("clients", [{}, {"RELIANT_BEHIND_PGBOUNCER": "true"}], indirect=True)
def test_calls_for_locked_people_wait_without_emptying_the_pool(clients, installation):
    client, pals = clients[0], [create_pal(each) for each in clients]
    execute(client, "anna")
    chat = converse(client, pals[0], "anna")

    def lock():
        # One who is known, and others whom the transaction itself has added.
        for person in ("anna", *(f"new-{number}" for number in range(WAITING))):
            ensure_person(client.project.pk, person)

    with waiting_for(
        lock,
        lambda number: execute(client, "anna"),
        lambda number: execute(client, "anna", f"anna-{number}"),
        lambda number: execute(client, f"new-{number}"),
        lambda number: client.post(f"{chat}/respond", json={"text": "Waited"}),
        lambda number: client.post(
            "/v2/conversations", json={"pal_id": pals[0], "participant_tags": [f"new-{number}"]}
        ),
    ):
        # Longer than a call waits for a connection.
        until = time.monotonic() + 10
        for each, pal in zip(clients, pals, strict=True):
            assert_served(each, pal)
        time.sleep(max(0, until - time.monotonic()))

    assert Turn.objects.filter(input="I am anna").count() == 1 + 2 * WAITING
    assert Turn.objects.filter(input__startswith="I am new").count() == WAITING
    assert [each.content for each in messages("user")].count("Waited") == WAITING
    opened = Conversation.objects.filter(thread__end_user__identifier__startswith="new")
    assert opened.count() == WAITING
    check_counts(installation)


@on_postgresql
def test_transactions_that_wait_halfway_leave_connections_for_another_project(clients):
    client, other = clients
    pal, other_pal = create_pal(client), create_pal(other)

    def start_on_the_tag(number):
        body = {"pal_id": pal, "memory_stores": ["class"], "end_user_id": str(number)}
        return client.post("/v2/conversations", json=body)

    start_on_the_tag("first")
    with waiting_for(lambda: list(MemoryTag.objects.select_for_update()), start_on_the_tag):
        assert_served(other, other_pal)


@pytest.mark.skipif(sql.POSTGRESQL, reason="only SQLite has one writer")
def test_on_sqlite_every_writer_waits_and_loses_nothing_while_reads_go_on(clients):
    client, other = clients

    with waiting_for(
        lambda: ensure_person(client.project.pk, "anna"),
        lambda number: execute(client, "anna"),
        lambda number: execute(other, "ben", str(number)),
    ):
        for path in ("/health", "/ready", "/memory/threads", "/schemas"):
            assert other.get(path).status_code == 200

    assert Turn.objects.count() == 2 * WAITING


def anna_is_locked():
    try:
        if sql.POSTGRESQL:
            with sql.atomic():
                EndUser.objects.select_for_update(nowait=True).get(identifier="anna")
        else:
            with closing(sqlite3.connect(database_file(), timeout=0.2)) as database:
                database.execute("BEGIN IMMEDIATE")
    except (OperationalError, sqlite3.OperationalError):
        return True
    return False


def test_calls_wait_for_a_real_atomic_import_and_are_then_stored(clients, installation, tmp_path):
    client, other = clients
    other_pal = create_pal(other)
    output = execute(client, "anna").json()["output"]
    line = {"schema_id": "echo", "end_user_id": "anna", "input": "Imported", "output": output}
    (file := tmp_path / "turns.jsonl").write_text(f"{json.dumps(line)}\n" * 60_000)
    command = [*MANAGE, "import_history", file, "--project", client.project.name, "--atomic"]

    with ThreadPoolExecutor(WAITING) as pool, subprocess.Popen(command, env=environment()) as run:
        wait_for(anna_is_locked)
        run.send_signal(signal.SIGSTOP)
        try:
            waiting = [pool.submit(execute, client, "anna") for _ in range(WAITING)]
            time.sleep(2)
            assert other.get("/memory/threads").status_code == 200
            if sql.POSTGRESQL:
                assert_served(other, other_pal)
            assert not any(each.done() for each in waiting)
        finally:
            run.send_signal(signal.SIGCONT)

    assert run.returncode == 0
    assert {each.result().status_code for each in waiting} == {200}
    assert Turn.objects.filter(thread__end_user__identifier="anna").count() == 60_001 + WAITING
    check_counts(installation)
