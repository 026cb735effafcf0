"""What Prometheus is told, by a real server."""

import json
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import psutil
import pytest

from reliant.lib import sql
from tests.integrations.helpers import add_webhook
from tests.support.api import JOAO
from tests.support.provider import Reply
from tests.support.scrape import TOKEN, scrape
from tests.support.server import wait_for

REQUESTS = "reliant_request_duration_seconds_count"


@pytest.fixture
def monitored(start_server):
    servers = []

    def start(*arguments, **environ):
        servers.append(start_server(*arguments, RELIANT_PROMETHEUS_TOKEN=TOKEN, **environ))
        return servers[-1]

    yield start
    for server in servers:
        folder = psutil.Process(server.children()[0]).environ()["PROMETHEUS_MULTIPROC_DIR"]
        server.stop()
        assert not Path(folder).exists()


def test_without_a_token_there_is_no_such_route(api):
    for authorization in ("Bearer ", "Bearer", f"Bearer {api.key}"):
        assert api.get("/prometheus", headers={"Authorization": authorization}).status_code == 404


def test_only_the_token_opens_it_and_no_label_comes_from_a_caller(api, monitored):
    server = monitored()
    client = api.at(server)

    refused = [
        client.get("/prometheus", headers={"Authorization": value})
        for value in (b"", b"Bearer", b"Bearer caf\xe9", f"Bearer {api.key}", f"Basic {TOKEN}")
    ]
    for number in range(5):
        client.get(f"/memory/threads/ines-{number}")
        client.get(f"/v2/memories/ines-{number}")
        client.get(f"/ines/{number}?end_user_id=ines")
        client.request(f"INES{number}", "/health")

    assert {(each.status_code, each.headers["WWW-Authenticate"]) for each in refused} == {
        (401, "Bearer")
    }
    samples = scrape(server)
    assert {key[1:]: value for key, value in samples.items() if key[0] == REQUESTS} == {
        ("GET", "/prometheus", "401"): 5,
        ("GET", "/memory/threads/<str:conversation_id>", "404"): 5,
        ("GET", "/v2/memories/<tag>", "404"): 5,
        ("GET", "other", "404"): 5,
        ("other", "/health", "405"): 5,
    }
    assert "ines" not in str(samples).lower()
    assert samples["reliant_database_up",] == 1


def test_work_that_is_owed_shows_with_its_age(api, provider, receiver, monitored):
    api.create_schema()
    add_webhook(api, receiver.url, events=["execution.success"])
    provider.respond_with(lambda request: JOAO)
    receiver.status = 500
    server = monitored(RELIANT_WEBHOOK_ALLOWED_NETWORKS="127.0.0.1")

    for _ in range(3):
        api.at(server).execute()

    samples = scrape(server)
    assert samples["reliant_work_owed", "delivery"] == 3
    assert samples["reliant_work_owed_age_seconds", "delivery"] > 0
    assert samples["reliant_work_owed", "learning"] == samples["reliant_learning_failed",] == 0
    assert samples["reliant_jobs_queued", "learning"] == 0


def test_two_processes_are_added_up_and_a_dead_one_leaves_only_its_counts(api, provider, monitored):
    api.create_schema()
    provider.respond_with(lambda request: JOAO)
    server = monitored("--workers", "2", RELIANT_DATABASE_CONNECTIONS="4")
    wait_for(lambda: len(server.children()) == 2)
    # The kernel spreads connections over the processes, so each call opens its own.
    client = api.at(server)
    client.headers["Connection"] = "close"
    answered = [client.execute().status_code for _ in range(40)]
    release = threading.Event()
    provider.respond_with(lambda request: Reply(json.dumps(JOAO), hold=release))

    with ThreadPoolExecutor(40) as pool:
        calls = [pool.submit(client.execute) for _ in range(40)]
        wait_for(lambda: scrape(server)["reliant_calls_in_flight",] == 40)
        counts = {scrape(server)[REQUESTS, "POST", "/execute", "200"] for _ in range(10)}
        if sql.POSTGRESQL:
            # The two that answer requests, and their parent with the background work.
            assert scrape(server)["reliant_database_connections", "limit"] == 3 * 4
        os.kill(server.children()[0], signal.SIGKILL)
        wait_for(lambda: any(call.done() for call in calls))
        release.set()

    assert (answered, counts) == ([200] * 40, {40})
    survived = sum(not isinstance(call.exception(), httpx2.TransportError) for call in calls)
    assert 0 < survived < 40
    wait_for(lambda: len(server.children()) == 2)
    wait_for(lambda: scrape(server)["reliant_calls_in_flight",] == 0)
    assert scrape(server)[REQUESTS, "POST", "/execute", "200"] == 40 + survived
