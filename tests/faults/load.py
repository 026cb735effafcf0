"""Callers who keep a ledger of what they were told."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx2

from tests.faults.model import ECHO, create_pal
from tests.integrations.helpers import add_webhook
from tests.support.server import wait_for

MAX_CALLS = 50_000
MAX_SECONDS = 300
PEOPLE = 5
# An execute with a webhook is written in another way than one without. A chat never ends; a visit
# is a conversation of one message, which is then learned.
KINDS = ("plain", "hooked", "chat") * 2 + ("visit",)


def post(client, path, **body):
    return client.post(path, json=body).raise_for_status()


class Load:
    def __init__(self, plain, hooked, webhook_url):
        self.clients = [plain, hooked]
        for client in self.clients:
            client.create_schema("echo", ECHO, memory_enabled=True)
        add_webhook(hooked, webhook_url, events=["execution.success"])
        self._pal = create_pal(plain)
        self._chats = [self._open_conversation(person) for person in range(PEOPLE)]
        self._numbers = itertools.count()
        # The texts of calls that were answered, by kind, and of those whose connection failed.
        self.acknowledged = {kind: [] for kind in KINDS}
        self.cut_off = []
        self.refusals = []
        self.announced = set()

    def move_to(self, server):
        self.clients = [client.at(server) for client in self.clients]

    def call(self, kind=None):
        """The response, or None if the connection failed."""
        number = next(self._numbers)
        kind = kind or KINDS[number % len(KINDS)]
        text = f"My locker is {number} {'and so on ' * 30}and on"
        try:
            response = self._send(kind, number, text)
        except (httpx2.NetworkError, httpx2.RemoteProtocolError):
            self.cut_off.append(text)
            return None
        except httpx2.HTTPStatusError as error:
            self.refusals.append(error.response)
            return error.response
        self.acknowledged[kind].append(text)
        return response

    def _open_conversation(self, person):
        fields = {"pal_id": self._pal, "participant_tags": [str(person)]}
        opened = post(self.clients[0], "/v2/conversations", **fields).json()
        return f"/v2/conversations/{opened['conversation_id']}"

    def _send(self, kind, number, text):
        client, person = self.clients[kind == "hooked"], number % PEOPLE
        if kind in ("plain", "hooked"):
            response = client.execute(text, "echo", end_user_id=person).raise_for_status()
            metadata = response.json()["metadata"]
            assert metadata["memory"]["stored"]
            if kind == "hooked":
                self.announced.add(metadata["execution_id"])
            return response
        path = self._chats[person] if kind == "chat" else self._open_conversation(f"v{number}")
        response = post(client, f"{path}/respond", text=text)
        assert response.json()["stored"]
        return response if kind == "chat" else post(client, f"{path}/end")

    @contextmanager
    def running(self, callers=8):
        stop, deadline = threading.Event(), time.monotonic() + MAX_SECONDS

        def keep_calling():
            for _ in range(MAX_CALLS // callers):
                if stop.is_set() or time.monotonic() > deadline:
                    return
                response = self.call()
                # Unpaced, the backlog of background work would grow for as long as the test waits.
                stop.wait(0.2 if response is None or response.is_error else 0.02)

        with ThreadPoolExecutor(callers) as pool:
            loops = [pool.submit(keep_calling) for _ in range(callers)]
            try:
                yield
            finally:
                stop.set()
        for loop in loops:
            loop.result()

    def wait_for_more(self):
        """Until a few more calls of every kind have been acknowledged."""
        targets = {kind: len(texts) + 5 for kind, texts in self.acknowledged.items()}
        wait_for(lambda: all(len(self.acknowledged[k]) >= n for k, n in targets.items()), 120)
