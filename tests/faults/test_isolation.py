"""Two servers on one database, with mixed calls and erasures among them.

MIXED_CALLS in the environment sets how many requests are sent.
"""

import os
import random
import threading
import time
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.apps import apps

from reliant.privacy.models import Receipt
from tests.faults.audit import check_counts, logged_errors
from tests.faults.marks import Person, marks_in
from tests.faults.model import ECHO, create_pal, echo, is_learning
from tests.support.server import wait_for

pytestmark = pytest.mark.faults

CALLS = int(os.environ.get("MIXED_CALLS", 2000))
MAX_SECONDS = 600 + CALLS / 10
CALLERS = 16
# Both projects have all of these. They are few, so that calls and erasures often meet.
IDS = ("ines_k", "ines-k", "Ines_k", "ines_k ", "ines%", "7", "07", "inês_k")
THREADS = [(schema, external) for schema in ("one", "two") for external in ("", "other")]
STORE, TAG = len(THREADS), len(THREADS) + 1
WEIGHTS = {"execute": 40, "recall": 20, "batch": 8, "search": 15, "converse": 14, "erase": 3}


class Crowd:
    def __init__(self, projects, servers):
        for api in projects:
            for slug in ("one", "two"):
                api.create_schema(slug, ECHO, memory_enabled=True, memory_window=2)
        self._pals = [create_pal(api) for api in projects]
        self._clients = [[api.at(server) for server in servers] for api in projects]
        self.people = [Person(number) for number in range(len(projects) * len(IDS))]
        self.seen, self.leaks = Counter(), []
        self._lock = threading.Lock()
        self._deadline, self.stopped = time.monotonic() + MAX_SECONDS, False

    def count(self, what, times=1):
        with self._lock:
            self.seen[what] += times

    def judge(self, where, mark, shown):
        self.leaks += [(where, mark, other) for other in shown if mark.forbids(other)]

    def answer(self, request):
        shown = marks_in(request.text)
        if is_learning(request):
            # It may have been put together before an erasure, so only its scope is judged.
            self.judge("learning", shown[-1]._replace(floor=0), shown)
        else:
            mark = marks_in(request.prompt)[-1]
            self.people[mark.person].arrived(mark)
            self.judge("prompt", mark, shown)
            kind = {STORE: "store", TAG: "tag"}.get(mark.scope, "thread")
            self.count(f"{kind} prompts with memory", any(other != mark for other in shown))
        return echo(request)

    def keep_calling(self, seed):
        chance = random.Random(seed)
        try:
            while self.seen["requests"] < CALLS and not self.leaks and not self.stopped:
                assert time.monotonic() < self._deadline, self.seen
                [action] = chance.choices(list(WEIGHTS), list(WEIGHTS.values()))
                getattr(self, action)(chance, chance.choice(self.people))
        except BaseException:
            self.stopped = True
            raise

    def _post(self, chance, person, path, **body):
        self.count("requests")
        return chance.choice(self._clients[person.number // len(IDS)]).post(path, json=body)

    def _in_a_thread(self, chance, person, path, text_field, **body):
        scope = chance.randrange(len(THREADS))
        body["schema_id"], body["external_id"] = THREADS[scope]
        body["end_user_id"] = IDS[person.number % len(IDS)]
        with person.speaking(scope) as (mark, met_an_erasure):
            text = f"My locker is {mark}"
            body[text_field] = [text] * 3 if text_field == "prompts" else text
            response = self._post(chance, person, path, **body)
            assert response.status_code == 200, response.text
            self.judge(path, mark, marks_in(response.text))
            return response.json(), met_an_erasure()

    def _check_stored(self, stored, met_an_erasure):
        assert stored or met_an_erasure
        self.count("calls cut short by an erasure", not stored)

    def execute(self, chance, person, **options):
        fields = {"provider": "openai", "model": "test-model", "options": options}
        reply, met_an_erasure = self._in_a_thread(chance, person, "/execute", "prompt", **fields)
        memory = reply["metadata"]["memory"]
        self._check_stored(memory["stored"], met_an_erasure)
        self.count("turns recalled", memory.get("recalled", 0))

    def recall(self, chance, person):
        self.execute(chance, person, recall=True)

    def batch(self, chance, person):
        fields = {"provider": "anthropic", "model": "test-model"}
        reply, met = self._in_a_thread(chance, person, "/execute-batch", "prompts", **fields)
        assert reply["summary"]["success"] == 3, reply
        self._check_stored(reply["results"][-1]["metadata"]["memory"]["stored"], met)

    def search(self, chance, person):
        reply, _ = self._in_a_thread(chance, person, "/memory/search", "query")
        self.count("search results", len(reply["results"]))

    def converse(self, chance, person):
        project, name = divmod(person.number, len(IDS))
        pal, scope = self._pals[project], chance.choice((STORE, TAG))
        memory = {"participant_tags": [IDS[name]]}
        if scope == TAG:
            memory = {"memory_stores": [f"{IDS[name]}-{pal}"], "end_user_id": IDS[name]}
        with person.speaking(scope) as (mark, met_an_erasure):
            opened = self._post(chance, person, "/v2/conversations", pal_id=pal, **memory)
            assert opened.status_code == 200, opened.text
            path = f"/v2/conversations/{opened.json()['conversation_id']}"
            said = self._post(chance, person, f"{path}/respond", text=f"My locker is {mark}")
            ended = self._post(chance, person, f"{path}/end")
            assert {said.status_code, ended.status_code} <= {200, 400}, (said.text, ended.text)
            self._check_stored(ended.is_success and said.json()["stored"], met_an_erasure())

    def erase(self, chance, person):
        name = IDS[person.number % len(IDS)]
        with person.being_erased():
            response = self._post(chance, person, "/privacy/erase", end_user_id=name)
            assert response.status_code in (200, 202, 404), response.text
        self.count("erasures", response.is_success)


def stored_marks():
    for model in apps.get_models():
        for row in model.objects.values_list().iterator():
            yield from ((model.__name__, mark) for mark in marks_in(str(row)))


def test_no_prompt_holds_another_scopes_text_and_nothing_erased_returns(
    api, other_api, provider, two_servers, installation, monkeypatch
):
    crowd = Crowd([api, other_api], two_servers)
    monkeypatch.setattr(provider, "requests", deque(maxlen=0))
    provider.respond_with(crowd.answer)

    with ThreadPoolExecutor(CALLERS) as pool:
        try:
            list(pool.map(crowd.keep_calling, range(CALLERS)))
        finally:
            crowd.stopped = True
    wait_for(lambda: not Receipt.objects.filter(completed_at=None).exists(), seconds=120)

    for table, mark in stored_marks():
        crowd.count("marks still stored")
        assert mark.serial >= crowd.people[mark.person].floor, table
    print(dict(crowd.seen))
    assert crowd.leaks == []
    # The run met every kind of memory, so each had its chance to leak.
    assert len(+crowd.seen) == 9, crowd.seen
    assert logged_errors(*two_servers) == []
    check_counts(installation)
