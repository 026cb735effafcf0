"""A provider misbehaves while a real server is answering other calls."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from memory.models import Turn
from schemas import outages
from tests.support.api import JOAO
from tests.support.provider import Reply
from tests.support.server import wait_for

pytestmark = pytest.mark.faults

DEADLINE = 5
# Far beyond the deadline, and far short of how long the misbehaviour lasts.
TOO_LONG = 40
VALID = json.dumps(JOAO)
# A request's model names what the provider does to it.
MISBEHAVIOURS = {
    "hangs": Reply(VALID, delay=600),
    "trickles": Reply(VALID, trickle=0.5),
    "stops-halfway": Reply(raw='{"choices": [', headers={"Content-Length": "5000"}),
    "says-429": Reply(status=429),
    "says-429-for-an-hour": Reply(status=429, headers={"Retry-After": "3600"}),
    "says-500": Reply(status=500),
    "sends-html": Reply(raw="<html>Bad gateway</html>", headers={"Content-Type": "text/html"}),
    "sends-bytes": Reply(raw=bytes(range(256)) * 40),
    "sends-nothing": Reply(raw=b""),
    "sends-other-json": Reply(raw={"choices": "none", "content": 7, "usage": []}),
    "sends-bad-gzip": Reply(VALID, headers={"Content-Encoding": "gzip"}),
    "sends-deep-json": Reply(raw="[" * 100_000),
    "talks-prose": Reply("I would rather not."),
}


def test_whatever_a_provider_does_the_deadline_holds_and_nothing_is_stored(
    api, provider, start_server
):
    api.create_schema(memory_enabled=True)
    provider.respond_with(lambda request: MISBEHAVIOURS.get(request.model, JOAO))
    server = start_server(RELIANT_CALL_TIMEOUT_SECONDS=str(DEADLINE))
    client = api.at(server)
    cases = [(name, model) for name in ("openai", "anthropic") for model in MISBEHAVIOURS]

    def call(case):
        return client.execute(provider=case[0], model=case[1], end_user_id="ines")

    with ThreadPoolExecutor(len(cases)) as pool:
        responses = dict(zip(cases, pool.map(call, cases), strict=True))

    for case, response in responses.items():
        assert (response.status_code, response.json().get("status")) == (207, "FAILED"), case
        assert response.json()["error_message"], case
        assert response.elapsed.total_seconds() < TOO_LONG, case
    assert not Turn.objects.exists()
    assert [call((name, "behaves")).status_code for name in ("openai", "anthropic")] == [200, 200]


def test_calls_stuck_on_one_provider_hold_up_no_other_and_no_probe(api, provider, start_server):
    api.create_schema(memory_enabled=True)
    release, stuck = threading.Event(), 300
    provider.respond_with(lambda r: Reply(VALID, hold=release) if r.provider == "openai" else JOAO)
    server = start_server(RELIANT_DATABASE_CONNECTIONS="3")
    clients = [api.at(server) for _ in range(6)]
    client = api.at(server)

    with ThreadPoolExecutor(stuck) as pool:
        calls = [pool.submit(clients[n % 6].execute, end_user_id=n % 9) for n in range(stuck)]
        try:
            provider.wait_for_requests(stuck, timeout=60)
            others = [
                client.execute(provider="groq", end_user_id=1),
                client.execute(provider="anthropic", end_user_id=1),
                client.get("/health"),
                client.get("/ready"),
            ]
            assert not any(call.done() for call in calls)
        finally:
            release.set()

    assert [response.status_code for response in others] == [200] * 4
    assert {call.result().status_code for call in calls} == {200}
    assert Turn.objects.count() == stuck + 2


def test_a_provider_that_is_down_stops_delaying_its_fallback_and_is_used_once_it_is_back(
    api, provider, start_server
):
    api.create_schema(fallback_providers=["anthropic"])
    provider.respond_with(lambda r: MISBEHAVIOURS["hangs"] if r.provider == "openai" else JOAO)
    client = api.at(start_server(RELIANT_CALL_TIMEOUT_SECONDS=str(2 * DEADLINE)))

    def asked():
        """The provider that answered a call, and how many attempts that took."""
        metadata = client.execute().json()["metadata"]
        return metadata["provider"], metadata["attempts"]

    with ThreadPoolExecutor(outages.FAILED_CALLS) as pool:
        first = list(pool.map(lambda _: asked(), range(outages.FAILED_CALLS)))
    later = [asked() for _ in range(10)]
    provider.respond_with(lambda request: JOAO)

    assert set(first) == {("anthropic", 2)}
    # One of them may have been the call that looks whether it is back.
    assert later.count(("anthropic", 1)) >= 9
    assert wait_for(lambda: asked() == ("openai", 1))
