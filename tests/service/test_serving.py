"""The real server, as an operator starts it."""

import json
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import psutil
import pytest

from memory.models import Turn
from tests.support.api import JOAO
from tests.support.database import new_database
from tests.support.provider import Reply
from tests.support.server import manage, wait_for

pytestmark = pytest.mark.slow


def test_a_new_installation_is_safe_with_no_configuration(start_server, tmp_path):
    data = tmp_path / "data"
    fresh = {"RELIANT_DATA_DIR": str(data), "DATABASE_URL": ""}

    server = start_server(**fresh)

    assert httpx2.get(f"{server.url}/health").json()["status"] == "ok"
    assert httpx2.get(f"{server.url}/ready").status_code == 200
    listening = {
        connection.laddr.ip
        for process in psutil.Process(server.process.pid).children(recursive=True)
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    }
    assert listening == {"127.0.0.1"}
    assert data.stat().st_mode & 0o077 == (data / "secret_key").stat().st_mode & 0o077 == 0
    probe = (
        "from django.conf import settings as s; print(s.DEBUG, s.SECRET_KEY, User.objects.count())"
    )
    said = manage("shell", "-c", probe, **fresh).stdout.split()[-3:]
    assert said == ["False", (data / "secret_key").read_text(), "0"]
    second = manage("serve", "--port", server.port, **fresh)
    assert (second.returncode, "Cannot listen" in second.stderr) == (1, True)


def test_bodies_and_logs(api, provider, start_server):
    api.create_schema(memory_enabled=True)
    provider.respond_with(lambda request: JOAO)
    server = start_server()
    client = api.at(server)
    call = {"prompt": "whisper", "schema_id": "contact", "provider": "openai", "model": "m"}
    body = json.dumps({**call, "end_user_id": "someone"}).encode()

    chunked = client.post("/execute", content=iter([body[:20], body[20:]]))
    too_big = client.post("/execute", content=iter([b" " * 1024 * 1024] * 2 + [body]))
    client.get("/memory/threads/someone?end_user_id=someone")
    last = client.get("/no/route/for/someone")

    assert (chunked.status_code, too_big.status_code) == (200, 413)
    wait_for(lambda: last.headers["X-Request-Id"] in server.log)
    lines = [json.loads(line) for line in server.log.splitlines() if line.startswith("{")]
    [line] = [line for line in lines if line["request_id"] == chunked.headers["X-Request-Id"]]
    assert (line["method"], line["route"], line["status"]) == ("POST", "execute", 200)
    assert not any(word in server.log for word in ("whisper", "someone", "Silva", api.key))


def test_past_the_limit_in_flight_a_429_and_sigterm_lets_calls_finish(api, provider, start_server):
    api.create_schema(memory_enabled=True)
    release = threading.Event()
    provider.respond_with(lambda request: Reply(json.dumps(JOAO), hold=release))
    server = start_server(RELIANT_MAX_CALLS_IN_FLIGHT="50", RELIANT_DATABASE_CONNECTIONS="5")
    client = api.at(server)

    with ThreadPoolExecutor(50) as pool:
        calls = [pool.submit(client.execute, end_user_id=number) for number in range(50)]
        provider.wait_for_requests(50)
        refused = client.execute()
        assert client.get("/health").status_code == client.get("/ready").status_code == 200
        server.process.send_signal(signal.SIGTERM)
        wait_for(lambda: not server.is_listening())
        release.set()

    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
    assert refused.json().keys() == {"error", "message"}
    assert [call.result().status_code for call in calls] == [200] * 50
    assert Turn.objects.count() == 50
    assert server.process.wait(60) == 0


def test_a_killed_server_leaves_no_process_on_its_port(start_server):
    server = start_server()

    os.kill(server.process.pid, signal.SIGKILL)

    assert wait_for(lambda: not server.is_listening())


def test_servers_that_start_together_migrate_one_at_a_time(empty_database):
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda n: manage("create_project", n, **empty_database), "abc"))

    assert [(run.returncode, run.stderr) for run in runs] == [(0, "")] * 3


def test_the_deployment_checks_are_clean_behind_a_tls_proxy():
    run = manage("check", "--deploy", "--fail-level", "WARNING", RELIANT_BEHIND_TLS_PROXY="true")

    assert run.returncode == 0, run.stderr


@pytest.fixture
def empty_database(tmp_path):
    with new_database("empty") as url:
        yield {"DATABASE_URL": url, "RELIANT_DATA_DIR": str(tmp_path)}
