"""kill -9 part-way through a batch, which the client then repeats with its Idempotency-Key."""

import httpx2
import pytest

from tests.faults.audit import check_counts
from tests.faults.model import ECHO, echo
from tests.integrations.helpers import batch, in_background
from tests.support.provider import Reply

pytestmark = pytest.mark.faults

PROMPTS = [f"note-{number}" for number in range(8)]


def test_a_batch_that_is_killed_twice_stores_every_turn_once(
    api, provider, start_server, installation, receiver
):
    api.create_schema(definition=ECHO, memory_enabled=True)
    hanging = {"note-3", "note-6"}

    def answer(request):
        said = echo(request)["said"]
        if said in hanging:
            hanging.remove(said)
            return Reply(hold=receiver.let_go)
        return {"said": said}

    def send(server):
        return batch(api.at(server), PROMPTS, {"Idempotency-Key": "k"}, end_user_id="ines")

    provider.respond_with(answer)
    for calls in (4, 8):
        server = start_server(RELIANT_IDEMPOTENCY_LEASE_SECONDS="3")
        with in_background(send, server) as doomed:
            provider.wait_for_requests(calls)
            server.kill()
        assert isinstance(doomed.exception(), httpx2.TransportError)
    server = start_server()
    repeat = send(server)

    results = repeat.json()["results"]
    assert [item["output"]["said"] for item in results] == PROMPTS
    turns = installation.query("SELECT input, execution_id FROM memory_turn ORDER BY created_at")
    assert turns == [(item["output"]["said"], item["metadata"]["execution_id"]) for item in results]
    assert len(installation.query("SELECT id FROM schemas_execution")) == len(PROMPTS)
    assert len(provider.requests) == len(PROMPTS) + 2
    assert send(server).content == repeat.content
    check_counts(installation)
