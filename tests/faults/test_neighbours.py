"""Stalled uploads and hung models take their share of a server, and no more."""

import json
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import cache
from http.client import HTTPConnection

import httpx2
import pytest
from django.contrib.auth.hashers import PBKDF2PasswordHasher
from django.contrib.auth.models import User

from memory.models import Turn
from reliant.projects import limits, uploads
from reliant.projects.people import ensure_person, find_person
from tests.faults.audit import logged_errors
from tests.faults.load import post
from tests.faults.model import create_pal
from tests.support.api import JOAO
from tests.support.provider import Reply
from tests.support.server import Server, wait_for

pytestmark = pytest.mark.faults

LIMIT = 10
# What one project may then have open on one route.
ON_ONE_ROUTE = 45
STARTS = {
    "chunked": "Transfer-Encoding: chunked\r\n\r\n1\r\n{\r\n",
    "sized": "Content-Length: 500\r\n\r\n{",
}
each_framing = pytest.mark.parametrize("start", STARTS.values(), ids=STARTS)


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture(scope="module")
def start_limited(_scripted_provider, tmp_path_factory):
    with ExitStack() as stack:

        def start(**environ):
            environ |= _scripted_provider.environ | {"RELIANT_DEFAULT_MODEL": "openai:test-model"}
            environ |= {"RELIANT_MAX_CALLS_IN_FLIGHT": str(LIMIT), "RELIANT_LOG_LEVEL": "INFO"}
            server = Server(tmp_path_factory.mktemp("server") / "log", (), environ)
            stack.callback(server.kill)
            return server.wait_until_up()

        # Starting one takes longer than most of these tests. Each has projects of its own.
        yield cache(start)


@pytest.fixture
def serve(api, other_api, provider, start_limited):
    def start(**environ):
        for client in (api, other_api):
            client.create_schema(memory_enabled=True)
        provider.respond_with(lambda request: JOAO)
        server = start_limited(**environ)
        server.answered()
        server.forget_log()
        return server

    return start


@pytest.fixture
def stall(cleanup):
    def open_uploads(server, count, path, start, key=""):
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nX-Reliant-Key: {key}\r\n{start}"
        sockets = []
        for _ in range(count):
            sockets.append(socket.create_connection(("127.0.0.1", server.port), timeout=30))
            cleanup.enter_context(sockets[-1]).sendall(head.encode())
        return sockets

    return open_uploads


def status_when_closed(connection):
    return int(connection.makefile("rb").read().split()[1])


def count_answered(server, status):
    return sum(line.status == status for line in server.answered())


def assert_others_are_served(server, api, other_api):
    assert httpx2.get(f"{server.url}/health").status_code == 200
    assert other_api.at(server).execute(end_user_id="ben").status_code == 200
    ensure_person(api.project.pk, "leaver")
    assert api.at(server).post("/privacy/erase", json={"end_user_id": "leaver"}).is_success
    # The tests' own hasher is one that a server does not accept.
    password = PBKDF2PasswordHasher().encode("right horse battery", "salt", iterations=1)
    User.objects.create(username="staff", password=password, is_staff=True, is_superuser=True)
    with httpx2.Client(base_url=server.url, timeout=60) as browser:
        page = browser.get("/admin/login/").text
        token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', page)[1]
        form = {"username": "staff", "password": "right horse battery"}
        signed_in = browser.post("/admin/login/", data={**form, "csrfmiddlewaretoken": token})
    assert (signed_in.status_code, "sessionid" in signed_in.cookies) == (302, True)


@each_framing
def test_an_upload_without_a_valid_key_is_refused_unread(serve, stall, start):
    server = serve()
    for path, key, status in (("/execute", "", 401), ("/v2/pals", "", 401), ("/none", "", 404)):
        stalled = stall(server, 20, path, start, key)
        assert {status_when_closed(each) for each in stalled} == {status}
    assert status_when_closed(*stall(server, 1, "/execute", start, "rel_wrong")) == 401


@pytest.mark.parametrize(("path", "status"), [("/execute", 401), ("/mcp", 401), ("/none", 404)])
def test_a_refusal_before_the_body_does_not_fail_the_clients_next_request(serve, api, path, status):
    with closing(HTTPConnection("127.0.0.1", serve().port, timeout=30)) as client:
        client.request("POST", path, headers={"Content-Length": "2"})
        with client.getresponse() as refusal:
            assert (refusal.status, refusal.will_close) == (status, True)

        client.request("POST", "/execute", b"{}", {"X-Reliant-Key": api.key})

        # Its body was read, so this connection can be used again.
        answer = client.getresponse()
        assert (answer.status, answer.will_close) == (400, False)


@each_framing
def test_stalled_uploads_with_a_key_stop_nobody_else(serve, stall, api, other_api, start):
    server = serve()
    stall(server, 700, "/execute", start, api.key)
    wait_for(lambda: count_answered(server, 429) == 700 - ON_ONE_ROUTE)

    assert_others_are_served(server, api, other_api)


@each_framing
def test_stalled_uploads_to_the_login_keep_nobody_from_it(serve, stall, api, other_api, start):
    server = serve()
    stall(server, 700, "/admin/login/", start)
    wait_for(lambda: count_answered(server, 408) >= 700 - uploads.MAX_WITHOUT_KEY)

    assert_others_are_served(server, api, other_api)


@each_framing
def test_a_stalled_upload_is_cut_off_and_leaves_nothing_held(serve, stall, api, start):
    server = serve(RELIANT_UPLOAD_TIMEOUT_SECONDS="1")

    for _ in range(2):
        stalled = stall(server, ON_ONE_ROUTE, "/execute", start, api.key)
        stalled += stall(server, 5, "/admin/login/", start)
        assert {status_when_closed(each) for each in stalled} == {408}

    assert api.at(server).execute().status_code == 200
    assert logged_errors(server) == []


def test_a_body_that_is_cut_short_is_not_acted_on(serve, stall, api):
    server = serve()
    ensure_person(api.project.pk, "anna")
    start = 'Content-Length: 500\r\n\r\n{"end_user_id": "anna"}'
    [connection] = stall(server, 1, "/privacy/erase", start, api.key)
    api.at(server).get("/ready")

    connection.close()

    wait_for(lambda: any(each.route == "privacy/erase" for each in server.answered()))
    assert [each.status for each in server.answered() if each.route == "privacy/erase"] == [400]
    assert find_person(api.project.pk, "anna")


@pytest.fixture
def hang(provider, cleanup):
    """Starts calls that say "Hang", and waits until the model has `expected` more of them."""
    release, hung = threading.Event(), []
    pool = cleanup.enter_context(ThreadPoolExecutor(100))
    cleanup.callback(release.set)

    def answer(request):
        if "Hang" not in request.prompt:
            return JOAO
        hung.append(request)
        return Reply(json.dumps(JOAO), hold=release)

    def start(count, call, expected=None):
        provider.respond_with(answer)
        before = len(hung)
        calls = [pool.submit(call) for _ in range(count)]
        wait_for(lambda: len(hung) == before + (expected or count))
        return calls

    start.release = release.set
    return start


def batch(client, prompts, **fields):
    body = {"schema_id": "contact", "provider": "openai", "model": "test-model", **fields}
    return client.post("/execute-batch", json={**body, "prompts": prompts})


@pytest.mark.parametrize("door", ["execute", "batch", "respond", "relay"])
def test_a_hung_model_takes_one_projects_share_through_any_door(serve, hang, api, other_api, door):
    server = serve()
    client = api.at(server)
    opened = post(client, "/v2/conversations", pal_id=create_pal(api)).json()
    path = f"/v2/conversations/{opened['conversation_id']}/respond"
    doors = {
        "execute": lambda: client.execute("Hang"),
        "batch": lambda: batch(client, ["Hang"] * 5, options={"concurrency": 5}),
        "respond": lambda: client.post(path, json={"text": "Hang"}),
        "relay": lambda: client.post(
            "/v1/responses", json={"model": "test-model", "input": "Hang"}
        ),
    }

    calls = hang(LIMIT // 5 if door == "batch" else LIMIT, doors[door], LIMIT)

    for refused in (call() for call in doors.values()):
        assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
    assert client.execute(model="healthy").status_code == 200
    assert_others_are_served(server, api, other_api)
    hang.release()
    assert {call.result().status_code for call in calls} == {200}
    assert client.execute().status_code == 200


def test_no_project_model_or_provider_takes_everything(serve, hang, api, other_api):
    server = serve()
    first, second = api.at(server), other_api.at(server)

    hang(LIMIT, lambda: first.execute("Hang", model="a"))
    hang(2, lambda: first.execute("Hang", model="b"))
    assert first.execute(provider="anthropic").status_code == 429
    hang(2, lambda: second.execute("Hang", model="a"))
    assert second.execute(model="c").status_code == 429
    assert second.execute(provider="anthropic").status_code == 200


def test_large_calls_take_more_places(serve, hang, api, other_api):
    server = serve()
    client, prompt = api.at(server), "Hang" + " x" * (2 * limits.BYTES_PER_PLACE)

    calls = hang(2, lambda: client.execute(prompt, end_user_id="anna"))

    assert client.execute(end_user_id="refused").status_code == 429
    assert find_person(api.project.pk, "refused") is None
    assert_others_are_served(server, api, other_api)
    hang.release()
    assert [call.result().status_code for call in calls] == [200, 200]
    assert Turn.objects.filter(input__startswith="Hang").count() == 2


def test_large_uploads_take_more_places(serve, stall, api):
    server = serve()

    stall(server, 5, "/execute", "Content-Length: 2000000\r\n\r\n{", api.key)

    wait_for(lambda: count_answered(server, 429) == 2)


def test_a_streamed_reply_gives_its_place_back_when_its_reader_leaves(serve, stall, api):
    server = serve()
    api.execute("x " * 200_000, end_user_id="anna")
    whole = 'Content-Length: 23\r\n\r\n{"end_user_id": "anna"}'

    for _ in range(ON_ONE_ROUTE + 5):
        [connection] = stall(server, 1, "/privacy/export", whole, api.key)
        assert connection.recv(12) == b"HTTP/1.1 200"
        connection.close()
