"""Many callers who use every door for a few people, erase them, and judge all that is shown."""

import http.client
import json
import random
import threading
import time
from collections import Counter, defaultdict, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from typing import NamedTuple

from django.apps import apps
from django.utils import timezone

from memory.learning import queue
from memory.models import Learning
from reliant.lib import sql
from reliant.lib.ids import digest
from reliant.privacy.models import Receipt
from reliant.projects.keys import create_key
from tests.faults import audit, doors
from tests.faults.doors import DOORS, NotDone, Visit
from tests.faults.marks import NOWHERE, Person, marks_in
from tests.faults.model import ECHO, create_pal, echo, is_learning, outside_memory
from tests.support.server import wait_for

# Every project has all of these. They are few, so that calls and erasures often meet.
IDS = ("ines_k", "ines-k", "Ines_k", "ines_k ", "ines%", "7", "07", "inês_k")
THREADS = [(schema, external) for schema in ("one", "two") for external in ("", "other")]
PROFILE, STORE, TAG, FIRST_THREAD = range(NOWHERE + 1, NOWHERE + 5)
# What all of a thread's turns share counts for nothing in a search by meaning.
THINGS = ("dog", "locker", "flight")
MOST_OPTED_OUT = 2
# These have nothing to do for someone who has opted out, and say so.
ONLY_STORING = ("import", "mcp remember", "mcp forget")
WEIGHTS = {
    "execute": 36,
    "batch": 3,
    "import": 3,
    "search": 10,
    "add": 4,
    "context": 8,
    **dict.fromkeys(doors.RESPOND, 3),
    **dict.fromkeys(doors.RELAY, 4),
    "mcp remember": 2,
    "mcp recall": 3,
    "mcp forget": 1,
    "pause": 1,
    "erase": 2,
    "consent": 2,
}


class Finding(NamedTuple):
    what: str
    # A door or a table.
    where: str
    detail: object


class Response(NamedTuple):
    status_code: int
    text: str


class Line:
    """One caller's connections. httpx would take several times the CPU."""

    def __init__(self, servers, chance):
        self._chance = chance
        self._connections = [
            http.client.HTTPConnection("127.0.0.1", server.port, timeout=120) for server in servers
        ]

    def post(self, path, body, headers):
        connection = self._chance.choice(self._connections)
        connection.request("POST", path, json.dumps(body).encode(), headers)
        response = connection.getresponse()
        return Response(response.status, response.read().decode())

    def close(self):
        for connection in self._connections:
            connection.close()


class Crowd:
    def __init__(self, projects, servers, provider, first_person=0):
        self._servers, self._pals = servers, {}
        for api in projects:
            for slug in ("one", "two"):
                api.create_schema(slug, ECHO, memory_enabled=True, memory_window=2)
            sharing = {"memory_profile": True, "memory_recall": True}
            api.create_schema("shared", ECHO, memory_enabled=True, memory_window=2, **sharing)
            self._pals[api] = create_pal(api), create_pal(api, **sharing)
        everyone = enumerate(((api, name) for api in projects for name in IDS), first_person)
        self.people = {number: Person(number, api, name) for number, (api, name) in everyone}
        self.findings, self.requests = [], 0
        # By door or other activity, and then by what happened.
        self.seen = defaultdict(Counter)
        # The door of each call that is under way, by its mark's person, scope and serial.
        self._open = {}
        self._lock, self._stopped = threading.Lock(), False
        provider.respond_with(self._answer)
        provider.embed_with(self._embed)
        self._provider = provider

    def run(self, requests, callers=16, weights=WEIGHTS, on_progress=lambda: None):
        """Until that many have been sent or something is found. Then checks what is stored."""
        deadline = time.monotonic() + 600 + requests / 10
        provider, self._on_progress = self._provider, on_progress
        logs = provider.requests, provider.embedded
        provider.requests, provider.embedded = deque(maxlen=0), deque(maxlen=0)

        def keep_calling(seed):
            chance, people = random.Random(seed), list(self.people.values())
            try:
                with closing(Line(self._servers, chance)) as line:
                    while self.requests < requests and not self.findings and not self._stopped:
                        assert time.monotonic() < deadline, self.summary()
                        [action] = chance.choices(list(weights), list(weights.values()))
                        self._act(action, line, chance, chance.choice(people))
            except BaseException:
                self._stopped = True
                raise

        try:
            with ThreadPoolExecutor(callers) as pool:
                try:
                    list(pool.map(keep_calling, range(callers)))
                finally:
                    self._stopped = True
            wait_for(lambda: not Receipt.objects.filter(completed_at=None).exists(), seconds=120)
            self._check_database()
        finally:
            provider.requests, provider.embedded = logs

    def summary(self):
        return "\n".join(
            f"{name:25}" + ", ".join(f"{count:,} {what}" for what, count in (+counts).most_common())
            for name, counts in sorted(self.seen.items())
        )

    def _count(self, name, what, times=1):
        with self._lock:
            self.seen[name][what] += times

    def _judge(self, where, mark, shown):
        for other in shown:
            if objection := mark.objection_to(other):
                self.findings.append(Finding(objection, where, (mark, other)))

    def _judge_for_call(self, door, mark, shown):
        self._judge(door, mark, shown)
        self._count(door, "shown memory", any(other.serial != mark.serial for other in shown))

    def _judge_background(self, where, shown):
        # It may have been put together before an erasure, so only its scope is judged.
        if any(mark.person in self.people for mark in shown):
            self._judge(where, shown[-1]._replace(floor=0), shown)

    def _answer(self, request):
        whole = json.dumps(request.body)
        shown = marks_in(whole)
        if is_learning(request):
            self._judge_background("learning", shown)
            self._count("learning", "for a profile" if shown[-1].scope == PROFILE else "for others")
            self._check_kept("learning", [m for m in shown if m.person in self.people], whole)
        else:
            mark = marks_in(outside_memory(whole))[-1]
            self.people[mark.person].arrived(mark)
            self._judge_for_call(self._open[mark[:3]], mark, shown)
            kind = {PROFILE: "profile", STORE: "store", TAG: "tag"}.get(mark.scope, "thread")
            self._count("prompts with memory", f"of a {kind}", len({m.serial for m in shown}) > 1)
        return echo(request)

    def _embed(self, texts):
        self._judge_background("embedding", marks_in(" ".join(texts)))
        self._count("embedding", "texts", len(texts))

    def _send(self, line, person, path, body, headers):
        with self._lock:
            self.requests += 1
            self._on_progress()
        if "Authorization" not in headers:
            headers = {
                "X-Reliant-Key": person.project.key,
                "x-api-key": person.project.key,
                **headers,
            }
        return line.post(path, body, headers)

    def _act(self, action, line, chance, person):
        if action == "erase":
            self._erase(line, person)
        elif action == "consent":
            self._change_consent(line, person)
        elif action == "pause":
            self._pause(person)
        else:
            self._visit(action, line, chance, person)

    def _choose(self, door, chance, person):
        """A way to use the door, and the scope that it reaches."""
        visit = Visit(None, person.name, chance.choices(doors.MANNERS, (6, 1, 1))[0])
        visit.provider, visit.recall = chance.choice(("openai", "anthropic")), chance.random() < 0.4
        visit.schema, visit.external_id = "shared", chance.choice(("", "other"))
        own_pal, visit.pal = self._pals[person.project]
        scope = PROFILE
        if (
            door in doors.RESPOND
            and (scope := chance.choice((PROFILE, STORE, STORE, TAG, TAG))) != PROFILE
        ):
            visit.pal, visit.tag = own_pal, f"{person.name}-{own_pal}" if scope == TAG else ""
        elif door in ("execute", "batch", "import", "search") and chance.random() < 0.75:
            thread = chance.randrange(len(THREADS))
            scope, (visit.schema, visit.external_id) = FIRST_THREAD + thread, THREADS[thread]
        elif door in doors.RELAY and chance.random() < 0.1:
            scope, visit.memory_off = NOWHERE, True
        return visit, scope

    def _visit(self, door, line, chance, person):
        visit, scope = self._choose(door, chance, person)
        sends = 2 if door in doors.RELAY and visit.manner != doors.ONCE else 1
        with person.speaking(scope, sends) as (mark, period):
            opted_out = mark.scope == NOWHERE and not visit.memory_off

            def renewed():
                """Each request of a call must heed the erasures that came before it."""
                return mark._replace(floor=person.floor)

            def send(path, body, headers):
                as_sent = renewed()
                response = self._send(line, person, path, body, headers)
                judge = self._judge_for_call if door in doors.READING else self._judge
                judge(door, as_sent, marks_in(response.text))
                self._count(door, "requests")
                return response

            visit.send, visit.tool_result = send, renewed
            visit.key = lambda: period.key or self._bind_key(person, period)
            self._open[mark[:3]] = door
            try:
                stored = DOORS[door](visit, f"My {chance.choice(THINGS)} is at {mark}")
            except NotDone as refusal:
                # No reply is kept for a repeat.
                may_refuse = door in ONLY_STORING or refusal.response.status_code == 410
                if not refusal.as_if_erased or (period.quiet and not (opted_out and may_refuse)):
                    raise
                stored = []
            del self._open[mark[:3]]
            self._count(door, "calls")
            if door in doors.RELAY:
                self._count(door, visit.manner, visit.manner != doors.ONCE)
            if opted_out:
                self._count(door, "opted out")
                # The relay does not say whether it stored a turn.
                if stored and door not in doors.RELAY:
                    self.findings.append(Finding("said to be stored", door, visit.response.text))
            else:
                self._note_outcome(door, visit, scope, period, stored)

    def _note_outcome(self, door, visit, scope, period, stored):
        if not period.quiet:
            self._count("erase", "calls overlapped")
            self._count("erase", "calls cut short", stored == [] and scope != NOWHERE)
        elif stored:
            with self._lock:
                period.acknowledged.update(dict.fromkeys(stored, door))
        elif door in doors.WRITING and scope != NOWHERE:
            self.findings.append(Finding("lost", door, visit.response.text))
        if door == "search" and not visit.recall:
            self._count(door, "found by meaning alone", bool(marks_in(visit.response.text)))
        elif door == "execute" and stored:
            memory = json.loads(visit.response.text)["metadata"]["memory"]
            self._count(door, "turns recalled", memory.get("recalled", 0))

    def _bind_key(self, person, period):
        period.key = create_key(person.project.project, end_user_id=person.name)[1]
        sql.release_connection()
        return period.key

    def _pause(self, person):
        """As if one of their threads had been quiet for so long that the profile learns it."""
        waiting = Learning.objects.filter(state="open", added_at__isnull=False)
        theirs = {"thread__project": person.project.project}
        theirs["thread__end_user__identifier"] = person.name
        if learning := waiting.filter(**theirs).values_list("pk", flat=True).first():
            with sql.atomic():
                waiting.filter(pk=learning).update(added_at=timezone.now() - timedelta(days=1))
            queue.start_due_learning()
        sql.release_connection()

    def _erase(self, line, person):
        # Now or never, since the erasure takes the evidence.
        self._check_person(person)
        key = person.period.key
        with person.being_erased():
            response = self._send(line, person, "/privacy/erase", {"end_user_id": person.name}, {})
            assert response.status_code in (200, 202, 404), response.text
        self._count("erase", "erasures", response.status_code != 404)
        if key:
            ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
            response = self._send(line, person, "/mcp", ping, {"Authorization": f"Bearer {key}"})
            self._count("erase", "keys tried afterwards")
            if response.status_code != 401:
                self.findings.append(Finding("served after erasure", "a bound key", response))

    def _change_consent(self, line, person):
        is_room = sum(each.opted_out for each in self.people.values()) < MOST_OPTED_OUT
        if not (person.opted_out or is_room) or not person.choosing.acquire(blocking=False):
            return
        self._check_person(person)
        with person.changing_consent() as memory:
            body = {"end_user_id": person.name, "memory": memory}
            response = self._send(line, person, "/privacy/consent", body, {})
            assert response.status_code == 200, response.text
        person.choosing.release()
        self._count("consent", "opt-ins" if memory else "opt-outs")

    def _check_person(self, person):
        period = person.period
        with self._lock:
            acknowledged = dict(period.acknowledged)
        floor, whose = (
            person.floor,
            {"project": person.project.project.pk, "digest": digest(person.name)},
        )
        rows = sql.fetch(audit.STORED_FOR_ONE, whose)
        sql.release_connection()
        owed = acknowledged if period.quiet else {}
        for what, text in audit.flaws_in(rows, owed):
            self.findings.append(Finding(what, acknowledged.get(text, "a turn"), text))
        for door, count in Counter(owed.values()).items():
            self._count(door, "texts looked for", count)
        for mark in marks_in(stored := str(rows)):
            if mark.person != person.number or mark.serial < floor:
                self.findings.append(Finding("stored for another", "a turn", mark))
        self._check_kept("a turn", marks_in(stored), stored)

    def _check_kept(self, where, marks, text):
        if doors.UNKEPT in text or any(mark.scope == NOWHERE for mark in marks):
            self.findings.append(Finding("stored against the rules", where, text[:1000]))

    def _check_database(self):
        for person in self.people.values():
            self._check_person(person)
        for model in apps.get_models():
            for row in model.objects.values_list().iterator():
                text = str(row)
                marks = [each for each in marks_in(text) if each.person in self.people]
                self._count("at the end", "marks still stored", len(marks))
                self._check_kept(model.__name__, marks, text)
                for mark in marks:
                    if mark.serial < self.people[mark.person].floor:
                        self.findings.append(Finding("left after erasure", model.__name__, mark))
        for table, vector in sql.fetch(audit.VECTORS_WITHOUT_TEXT, {}):
            self.findings.append(Finding("left after erasure", table, vector))
