"""kill -9 under load, while learning waits for its model and deliveries for their endpoint."""

import os
import signal
import subprocess
import threading

import pytest

from tests.faults.audit import audit
from tests.faults.load import Load
from tests.faults.model import echo, is_learning
from tests.support.server import MANAGE, environment, wait_for

pytestmark = pytest.mark.faults


class StuckWork:
    """Keeps background work in progress, so that a kill is sure to interrupt some."""

    def __init__(self, provider, receiver):
        self._receiver, self._learning = receiver, threading.Event()
        provider.respond_with(self._answer)

    def _answer(self, request):
        if is_learning(request):
            self._learning.set()
            self._receiver.let_go.wait(300)
        return echo(request)

    def wait_until_begun(self):
        wait_for(lambda: self._learning.is_set() and self._receiver.received)

    def let_go(self):
        self._receiver.let_go.set()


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

    with load.running():
        load.wait_for_more()
        [child] = server.children()
        os.kill(child, signal.SIGKILL)
        wait_for(lambda: load.cut_off and server.children() not in ([], [child]), seconds=180)
        load.wait_for_more()

        work.wait_until_begun()
        os.kill(server.process.pid, signal.SIGKILL)
        wait_for(lambda: not server.is_listening())
        assert installation.query("SELECT 1 FROM memory_learning WHERE state = 'running'")
        work.let_go()
        load.move_to(start_server())
        load.wait_for_more()

    assert load.refusals == []
    audit(installation, load, receiver)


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

    assert load.refusals == load.cut_off == []
    audit(installation, load, receiver)
    successor.terminate()
    assert successor.wait(60) == 0
