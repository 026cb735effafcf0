"""The database goes away or runs out of space, and the server is never restarted."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from benchmarks.harness.postgres import Cluster
from benchmarks.harness.processes import scratch_folder
from reliant.lib import sql
from tests.faults.background import wait_for_webhooks
from tests.faults.load import Load, assert_clear_503s, echo
from tests.support.installation import Installation
from tests.support.scrape import TOKEN, scrape
from tests.support.server import wait_for

pytestmark = pytest.mark.faults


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
        wait_for(lambda: load.refusals)
        assert client.get("/health").status_code == 200
        assert_clear_503s([client.get("/ready")])
        assert scrape(server)["reliant_database_up",] == 0
        power.enter_context(cluster.running())
        load.wait_for_more()
    assert_clear_503s(load.refusals)

    def answer_when(release):
        provider.reset()
        provider.respond_with(lambda request: release.wait(60) and echo(request))

    # The models answer while it is down, and nothing can be stored.
    with ThreadPoolExecutor(4) as pool:
        answer_when(release := threading.Event())
        calls = [pool.submit(load.call) for _ in range(4)]
        provider.wait_for_requests(4)
        power.close()
        release.set()
    assert_clear_503s([call.result() for call in calls])
    power.enter_context(cluster.running())
    wait_for(lambda: client.get("/ready").status_code == 200)

    # It is back before they answer, and every pooled connection is dead.
    with ThreadPoolExecutor(4) as pool:
        answer_when(release := threading.Event())
        calls = [pool.submit(load.call) for _ in range(4)]
        provider.wait_for_requests(4)
        power.close()
        power.enter_context(cluster.running())
        release.set()
    assert [call.result().status_code for call in calls] == [200] * 4

    assert [load.call().status_code for _ in range(20)] == [200] * 20
    assert (load.cut_off, scrape(server)["reliant_database_up",]) == ([], 1)
    load.audit(installation)
    wait_for_webhooks(installation, load, receiver)


def test_the_disk_fills_under_load_and_is_freed(small_disk, receiver, serve, cleanup):
    url = ""
    if sql.POSTGRESQL:
        url = cleanup.enter_context(Cluster(small_disk.path).running()).create_database("reliant")
    installation = Installation(url, small_disk.path / "reliant")
    _, load = serve(installation)
    if sql.POSTGRESQL:
        # Out of room for its log, PostgreSQL shuts down. That is the other test's fault.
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
    assert load.cut_off == []
    load.audit(installation)
    wait_for_webhooks(installation, load, receiver)
