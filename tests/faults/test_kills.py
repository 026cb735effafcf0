"""kill -9 under load on every door, while replies, learning, vectors and deliveries are owed."""

import json
import os
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from memory.models import Turn
from tests.faults import doors
from tests.faults.audit import audit
from tests.faults.load import ASKING, PEOPLE, Load, post
from tests.faults.model import echo, is_learning
from tests.support.provider import Reply
from tests.support.server import MANAGE, environment, wait_for

pytestmark = [pytest.mark.faults, pytest.mark.usefixtures("servers_embed")]

HALTS = "and then it halts"


class StuckWork:
    """Keeps work in progress, so that a kill is sure to interrupt some."""

    def __init__(self, provider, receiver):
        self._receiver = receiver
        self._learning, self._embedding = threading.Event(), threading.Event()
        self.halted = []
        provider.respond_with(self._answer)
        provider.embed_with(self._embed)

    def _answer(self, request):
        let_go = self._receiver.let_go
        if is_learning(request):
            self._learning.set()
            let_go.wait(300)
        answer = echo(request)
        if isinstance(answer, Reply) or HALTS not in answer.get("said", ""):
            return answer
        self.halted.append(request)
        text = json.dumps(answer)
        if request.body.get("stream"):
            return Reply(text, pieces=[text[:100], let_go, text[100:]])
        return Reply(text, hold=let_go)

    def _embed(self, texts):
        # A query is one text, and its caller is waiting.
        if len(texts) > 1 and "dog sleeps" in texts[0]:
            self._embedding.set()
            self._receiver.let_go.wait(300)

    def wait_until_begun(self):
        begun = self._learning, self._embedding
        wait_for(lambda: all(each.is_set() for each in begun) and self._receiver.received)

    def let_go(self):
        self._receiver.let_go.set()


def assert_chats_get_their_vectors(load):
    """No sweep makes the vectors that a killed worker owed. A search has to ask for them."""

    def is_indexing(person):
        body = {"end_user_id": str(person), "query": doors.QUERY}
        return post(load.clients[0], "/memory/search", **body).json()["indexing"]

    wait_for(lambda: not sum(map(is_indexing, range(PEOPLE))))
    assert not Turn.objects.filter(thread__kind="chat", vector=None).exists()


@pytest.fixture
def work(provider, receiver):
    return StuckWork(provider, receiver)


@pytest.fixture
def load(api, other_api, receiver):
    return Load(api, other_api, f"{receiver.url}/hang")


@pytest.fixture
def start_worker(provider):
    workers = []

    def start():
        environ = environment(**provider.environ, RELIANT_DEFAULT_MODEL="openai:test-model")
        workers.append(subprocess.Popen([*MANAGE, "worker"], env=environ))
        return workers[-1]

    yield start
    for worker in workers:
        worker.kill()
        worker.wait()


def test_the_child_is_killed_and_then_the_server(start_server, installation, load, work, receiver):
    server = start_server()
    load.move_to(server)

    # Each is cut off in the middle of its answer. In the relay, that is a tool loop's last step.
    halting = [(kind, doors.WITH_TOOLS, next(load.numbers), HALTS) for kind in ASKING]

    with load.running(), ThreadPoolExecutor(len(halting)) as pool:
        load.wait_for_more()
        [child] = server.children()
        os.kill(child, signal.SIGKILL)
        wait_for(lambda: load.cut_off and server.children() not in ([], [child]), seconds=180)
        load.wait_for_more()

        work.wait_until_begun()
        doomed = [pool.submit(load.call, *each) for each in halting]
        wait_for(lambda: len(work.halted) == len(halting))
        os.kill(server.process.pid, signal.SIGKILL)
        wait_for(lambda: not server.is_listening())
        assert [each.result() for each in doomed] == [None] * len(halting)
        assert not Turn.objects.filter(input__contains=HALTS).exists()
        assert installation.query("SELECT 1 FROM memory_learning WHERE state = 'running'")
        work.let_go()
        load.move_to(start_server())
        assert all(pool.map(lambda each: load.call(*each), halting))
        load.wait_for_more()

    assert load.refusals == load.failures == []
    audit(installation, load, receiver)
    assert_chats_get_their_vectors(load)


def test_a_worker_is_killed_and_another_finishes_its_work(
    start_worker, installation, load, work, receiver
):
    # The load runs in this process, which does no background work: a server would share it.
    worker = start_worker()
    with load.running(callers=2):
        load.wait_for_more()
        work.wait_until_begun()
        worker.kill()
        worker.wait()
        load.wait_for_more()
    assert installation.query("SELECT 1 FROM memory_learning WHERE state = 'running'")
    work.let_go()

    successor = start_worker()

    assert load.refusals == load.failures == load.cut_off == []
    audit(installation, load, receiver)
    assert_chats_get_their_vectors(load)
    successor.terminate()
    assert successor.wait(60) == 0
