"""The database goes away or runs out of space, and the server is never restarted."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from benchmarks.harness.postgres import Cluster
from benchmarks.harness.processes import scratch_folder
from reliant.lib import sql
from tests.faults.audit import audit
from tests.faults.doors import RELAY
from tests.faults.load import Load
from tests.faults.model import echo, is_learning
from tests.support.installation import Installation
from tests.support.scrape import TOKEN, scrape
from tests.support.server import wait_for

pytestmark = pytest.mark.faults

UNSENT = "received 0 bytes|without sending a response"


def assert_clear_503s(responses):
    assert responses
    for response in responses:
        assert (response.status_code, response.headers.get("Retry-After")) == (503, "1")
        assert "The database is unreachable or cannot be written to" in response.text


def dropped(load):
    """Less the relay's unstreamed replies, whose status is given before their turn is stored.

    Those end short, or before their headers have left the server.
    """
    return [
        (kind, error)
        for kind, error in load.cut_off
        if kind not in RELAY or "streamed" in kind or not re.search(UNSENT, str(error))
    ]


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(provider, receiver, start_server):
    """Starts a server on a new installation, and gives it with a load for it."""

    def start(installation, **environ):
        provider.respond_with(echo)
        server = start_server(**installation.environ, **environ)
        clients = [installation.new_project(name).at(server) for name in ("plain", "hooked")]
        return server, Load(*clients, receiver.url)

    return start


@pytest.mark.skipif(not sql.POSTGRESQL, reason="needs PostgreSQL")
def test_postgresql_crashes_under_load_and_again_during_model_calls(
    provider, receiver, serve, cleanup, tmp_path
):
    cluster = Cluster(cleanup.enter_context(scratch_folder()))
    power = cleanup.enter_context(ExitStack())
    url = power.enter_context(cluster.running()).create_database("reliant")
    installation = Installation(url, tmp_path / "data")
    server, load = serve(installation, RELIANT_PROMETHEUS_TOKEN=TOKEN)
    cleanup.callback(server.stop)
    client = load.clients[0]

    with load.running():
        load.wait_for_more()
        power.close()
        ready = cleanup.enter_context(ThreadPoolExecutor()).submit(client.get, "/ready")
        wait_for(lambda: load.refusals)
        assert client.get("/health").status_code == 200
        assert_clear_503s([ready.result()])
        assert scrape(server)["reliant_database_up",] == 0
        power.enter_context(cluster.running())
        load.wait_for_more()
    assert_clear_503s(load.refusals)

    @contextmanager
    def while_models_think():
        """Gives the responses of one call of each kind, once the block has ended."""
        thinking, release, responses = [], threading.Event(), []

        def think(request):
            if not is_learning(request):
                thinking.append(request)
                release.wait(120)
            return echo(request)

        provider.respond_with(think)
        with ThreadPoolExecutor() as pool:
            calls = [pool.submit(load.call, kind) for kind in ("execute", "hooked", "ongoing")]
            try:
                wait_for(lambda: len(thinking) == len(calls))
                yield responses
            finally:
                release.set()
        responses += [call.result() for call in calls]

    with while_models_think() as responses:
        power.close()
    assert_clear_503s(responses)
    power.enter_context(cluster.running())
    wait_for(lambda: client.get("/ready").status_code == 200)

    # Back in time for their answers, with every pooled connection dead.
    with while_models_think() as responses:
        power.close()
        power.enter_context(cluster.running())
    assert [response.status_code for response in responses] == [200] * 3

    assert [load.call().status_code for _ in range(20)] == [200] * 20
    assert (dropped(load), scrape(server)["reliant_database_up",]) == ([], 1)
    audit(installation, load, receiver)


def test_the_disk_fills_under_load_and_is_freed(small_disk, receiver, serve, cleanup):
    url = ""
    if sql.POSTGRESQL:
        url = cleanup.enter_context(Cluster(small_disk.path).running()).create_database("reliant")
    installation = Installation(url, small_disk.path / "reliant")
    _, load = serve(installation)
    if sql.POSTGRESQL:
        # Out of room for its log, PostgreSQL shuts down. The test above covers that.
        installation.query("SELECT pg_switch_wal()")
    client = load.clients[0]

    with load.running():
        load.wait_for_more()
        small_disk.fill()
        wait_for(lambda: len(load.refusals) >= 40)
        assert client.get("/health").status_code == 200
        assert client.get("/memory/threads").status_code == 200
        small_disk.free()
        load.wait_for_more()

    assert_clear_503s(load.refusals)
    assert [load.call().status_code for _ in range(20)] == [200] * 20
    assert dropped(load) == []
    audit(installation, load, receiver)
