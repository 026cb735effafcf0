"""Callers who keep a ledger of what they were told."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx2

from reliant.projects.keys import create_key
from tests.faults import doors
from tests.faults.doors import DOORS, NotDone, Visit
from tests.faults.model import ECHO, create_pal
from tests.integrations.helpers import add_webhook
from tests.support.server import wait_for

MAX_CALLS = 50_000
MAX_SECONDS = 300
# No factor of the number of kinds, so that each person comes to each door.
PEOPLE = 11
# Beside the doors: an execute with a webhook is written in another way than one without, and
# "ongoing" speaks in a conversation that never ends.
ASKING = ("hooked", "ongoing", *doors.ASKING)
KINDS = ("hooked", "ongoing", *doors.WRITING)


def post(client, path, **body):
    return client.post(path, json=body).raise_for_status()


class Load:
    def __init__(self, plain, hooked, webhook_url):
        self.clients = [plain, hooked]
        plain.create_schema("echo", ECHO, memory_enabled=True)
        hooked.create_schema("echo", ECHO, memory_enabled=True, memory_profile=True)
        add_webhook(hooked, webhook_url, events=["execution.success"])
        self._pals = create_pal(plain), create_pal(plain, memory_profile=True, memory_recall=True)
        self._ongoing = [doors.open_conversation(self._visit("ongoing", n)) for n in range(PEOPLE)]
        # No route makes a key, so a project in another database goes without MCP.
        self._key = plain.project and create_key(plain.project, end_user_id="0")[1]
        self._kinds = [kind for kind in KINDS if self._key or kind != "mcp remember"]
        self.numbers = itertools.count()
        # The texts of calls that were answered, by kind, and how connections failed.
        self.acknowledged = {kind: [] for kind in self._kinds}
        self.cut_off = []
        # Responses with an error status, and those that said in a 200 that they had failed.
        self.refusals, self.failures = [], []
        self.announced = set()

    @property
    def said_in_ended_conversations(self):
        return [text for kind in doors.RESPOND for text in self.acknowledged[kind]]

    def move_to(self, server):
        self.clients = [client.at(server) for client in self.clients]

    def call(self, kind=None, manner=doors.ONCE, number=None, ending="and on"):
        """The last response, or None if the connection failed. With no kind, each in its turn."""
        number = next(self.numbers) if number is None else number
        if kind is None:
            cycle, place = divmod(number, len(self._kinds))
            kind, manner = self._kinds[place], doors.MANNERS[cycle % len(doors.MANNERS)]
        text = f"My dog sleeps at {number} {'and so on ' * 30}{ending}"
        visit = self._visit(kind, number, manner)
        try:
            if kind == "ongoing":
                stored = doors.respond(visit, text, self._ongoing[number % PEOPLE])
            else:
                stored = DOORS["execute" if kind == "hooked" else kind](visit, text)
        except (httpx2.NetworkError, httpx2.RemoteProtocolError) as error:
            self.cut_off.append((kind, error))
            return None
        except NotDone as error:
            (self.refusals if error.response.is_error else self.failures).append(error.response)
            return error.response
        assert stored
        if kind == "hooked":
            self.announced.add(visit.response.json()["metadata"]["execution_id"])
        self.acknowledged[kind] += stored
        return visit.response

    def _visit(self, kind, number, manner=doors.ONCE):
        def send(path, body, headers):
            return self.clients[kind == "hooked"].post(path, json=body, headers=headers)

        person = f"v{number}" if kind in doors.RESPOND else str(number % PEOPLE)
        pal = self._pals[kind == "respond streamed"]
        return Visit(send, person, manner, pal=pal, key=lambda: self._key)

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
        targets = {kind: len(texts) + 3 for kind, texts in self.acknowledged.items()}
        wait_for(lambda: all(len(self.acknowledged[k]) >= n for k, n in targets.items()), 120)
