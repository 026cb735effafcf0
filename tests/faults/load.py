"""Callers who keep a ledger of what they were told, and the audit of a database against it."""

import itertools
import json
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx2

from tests.integrations.helpers import add_webhook
from tests.support.server import wait_for

ECHO = {"type": "object", "properties": {"said": {"type": "string"}}, "required": ["said"]}
MAX_CALLS = 50_000
MAX_SECONDS = 300
PEOPLE = 5


def echo(request):
    return {"said": request.prompt.rpartition("\n")[2]}


class Load:
    """Executes for two projects, since a call with a webhook is written in another way."""

    def __init__(self, plain, hooked, webhook_url):
        self.clients = [plain, hooked]
        for client in self.clients:
            client.create_schema("echo", ECHO, memory_enabled=True)
        add_webhook(hooked, webhook_url, events=["execution.success"])
        self.acknowledged, self.refusals, self.cut_off = [], [], []
        self.announced = set()
        self._numbers = itertools.count()

    def move_to(self, server):
        self.clients = [client.at(server) for client in self.clients]

    def call(self):
        """The response, or None if the connection failed."""
        number = next(self._numbers)
        prompt, hooked = f"note {number} {'.' * 500}", number % 2
        try:
            response = self.clients[hooked].execute(prompt, "echo", end_user_id=number % PEOPLE)
        except (httpx2.NetworkError, httpx2.RemoteProtocolError):
            self.cut_off.append(prompt)
            return None
        if response.status_code != 200:
            self.refusals.append(response)
            return response
        metadata = response.json()["metadata"]
        assert metadata["memory"]["stored"]
        if hooked:
            self.announced.add(metadata["execution_id"])
        self.acknowledged.append(prompt)
        return response

    @contextmanager
    def running(self, callers=8):
        stop, deadline = threading.Event(), time.monotonic() + MAX_SECONDS

        def keep_calling():
            for _ in range(MAX_CALLS // callers):
                if stop.is_set() or time.monotonic() > deadline:
                    return
                if (response := self.call()) is None or response.is_error:
                    stop.wait(0.2)

        with ThreadPoolExecutor(callers) as pool:
            loops = [pool.submit(keep_calling) for _ in range(callers)]
            try:
                yield
            finally:
                stop.set()
        for loop in loops:
            loop.result()

    def wait_for_more(self, count=40):
        target = len(self.acknowledged) + count
        wait_for(lambda: len(self.acknowledged) >= target)

    def audit(self, installation):
        """Each acknowledged turn is there once, and any other is whole and there at most once."""
        turns = installation.query("SELECT input, output, execution_id FROM memory_turn")
        stored = Counter(said for said, _, _ in turns)
        assert [prompt for prompt in self.acknowledged if prompt not in stored] == []
        assert set(stored.values()) == {1}
        assert all(json.loads(output) == {"said": said} for said, output, _ in turns)
        executions = installation.query("SELECT id FROM schemas_execution")
        assert sorted(executions) == sorted(turn[2:] for turn in turns)
        assert_counts_are_right(installation)


def assert_counts_are_right(installation):
    assert not installation.query(
        "SELECT id FROM memory_conversationthread t "
        "WHERE turn_count != (SELECT count(*) FROM memory_turn WHERE thread_id = t.id)"
    )
    assert not installation.query(
        "SELECT id FROM pals_conversation c "
        "WHERE message_count != (SELECT count(*) FROM pals_message WHERE conversation_id = c.id)"
    )
    if not installation.url:
        assert installation.query("PRAGMA integrity_check") == [("ok",)]
        assert installation.query("PRAGMA foreign_key_check") == []


def assert_clear_503s(responses):
    assert responses
    for response in responses:
        assert (response.status_code, response.headers.get("Retry-After")) == (503, "1")
        assert "database" in response.json()["message"]
