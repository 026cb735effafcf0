import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import httpx2
import pytest
from django.db import OperationalError
from django.utils import timezone

from memory.models import Turn
from reliant.idempotency.claims import Claim
from reliant.idempotency.models import IdempotencyKey
from reliant.projects.models import EndUser, Project
from schemas.models import Execution
from tests.integrations.helpers import CALL, batch, execute_once, in_background
from tests.support.api import JOAO
from tests.support.jobs import run_sweeps
from tests.support.provider import Reply
from tests.support.server import wait_for

pytestmark = pytest.mark.usefixtures("contact")

INES = {"end_user_id": "ines", "options": {"memory": True}}
PERSONAL = ("fingerprint", "end_user", "conversation_id", "reply")


def is_a_bare_hash():
    return IdempotencyKey.objects.values_list(*PERSONAL).get() == (None,) * len(PERSONAL)


def erase(api):
    assert api.post("/privacy/erase", json={"end_user_id": "ines"}).status_code == 200


def mark_erased():
    EndUser.objects.update(erased_at=timezone.now(), digest=None, identifier="")


def test_a_repeat_makes_one_call_and_one_turn_and_gets_the_same_reply(api, provider):
    first, second = execute_once(api, **INES), execute_once(api, **INES)
    assert (second.status_code, second.content) == (200, first.content)
    assert "Idempotent-Replayed" not in first.headers
    assert second.headers["Idempotent-Replayed"] == "true"
    assert len(provider.requests) == Turn.objects.count() == Execution.objects.count() == 1


def test_a_failed_execution_is_replayed_with_its_status(api, provider):
    provider.respond_with(lambda request: "no JSON")
    first, second = execute_once(api), execute_once(api)
    assert (second.status_code, second.content) == (207, first.content)


def test_a_batch_is_replayed_whole(api, provider):
    first, second = (batch(api, ["a", "b"], {"Idempotency-Key": "k"}, **INES) for _ in range(2))
    assert second.content == first.content
    assert len(provider.requests) == Turn.objects.count() == 2


def test_the_order_and_spacing_of_the_body_do_not_matter(api):
    first = execute_once(api)
    body = json.dumps({"prompt": "Hello", **dict(reversed(CALL.items()))}, indent=2)
    again = api.post("/execute", content=body, headers={"Idempotency-Key": "k1"})
    assert again.content == first.content


def test_the_same_key_with_another_body_person_or_route_is_refused(api, provider):
    execute_once(api)
    refused = [
        execute_once(api, prompt="Goodbye"),
        execute_once(api, end_user_id="ines"),
        batch(api, headers={"Idempotency-Key": "k1"}, prompts=["Hello"]),
    ]
    assert [response.status_code for response in refused] == [422] * 3
    assert len(provider.requests) == 1
    assert not EndUser.objects.exists()


def test_projects_do_not_share_keys(api, other_api):
    other_api.create_schema()
    ids = {execute_once(each).json()["metadata"]["execution_id"] for each in (api, other_api)}
    assert len(ids) == 2


@pytest.mark.parametrize("key", ["", "k" * 256])
def test_an_empty_or_overlong_key_is_refused(api, key):
    response = execute_once(api, key)
    assert response.status_code == 400
    assert "Idempotency-Key" in response.json()["message"]


def test_a_refusal_frees_the_key(api):
    assert execute_once(api, schema_id="later").status_code == 404
    api.create_schema("later")
    assert execute_once(api, schema_id="later").status_code == 200


def test_a_server_error_frees_the_key(api, monkeypatch):
    def fail(*call):
        raise OperationalError

    with monkeypatch.context() as patch:
        patch.setattr("memory.execute.record", fail)
        assert execute_once(api).status_code == 503
    assert execute_once(api).status_code == 200


def test_a_key_expires_after_a_day_and_is_swept(api, provider):
    execute_once(api)
    run_sweeps()
    left = IdempotencyKey.objects.get().expires_at - timezone.now()
    assert timedelta(hours=23) < left <= timedelta(hours=24)
    IdempotencyKey.objects.update(expires_at=timezone.now())
    assert execute_once(api, prompt="Another").status_code == 200
    IdempotencyKey.objects.update(expires_at=timezone.now())
    run_sweeps()
    assert not IdempotencyKey.objects.exists()


def test_simultaneous_repeats_on_two_servers_outlast_the_lease_and_share_one_call(
    api, provider, start_server, hold
):
    # More repeats than connections: one that held its connection would starve the first.
    environ = {"RELIANT_IDEMPOTENCY_LEASE_SECONDS": "2", "RELIANT_DATABASE_CONNECTIONS": "3"}
    servers = [api.at(start_server(**environ)) for _ in range(2)]
    provider.reply(Reply(json.dumps(JOAO), hold=hold))
    with ThreadPoolExecutor(12) as pool:
        calls = [pool.submit(execute_once, server, **INES) for server in servers * 6]
        provider.wait_for_requests(1)
        time.sleep(3)
        hold.set()
    assert {(call.result().status_code, call.result().content) for call in calls} == {
        (200, calls[0].result().content)
    }
    assert len(provider.requests) == Turn.objects.count() == 1


def test_the_claim_of_a_killed_server_lapses(api, provider, start_server, hold):
    server = start_server(RELIANT_IDEMPOTENCY_LEASE_SECONDS="1")
    provider.reply(Reply(hold=hold))
    with in_background(execute_once, api.at(server), **INES) as doomed:
        provider.wait_for_requests(1)
        server.kill()
    assert isinstance(doomed.exception(), httpx2.TransportError)
    assert execute_once(api, **INES).json()["output"] == JOAO
    assert Turn.objects.count() == 1


def test_a_server_that_dies_just_after_the_commit_has_stored_the_reply(api, provider, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Claim, "settle", lambda claim, response: None)
        first = execute_once(api, **INES)
    IdempotencyKey.objects.filter(status=None).update(expires_at=timezone.now())
    assert execute_once(api, **INES).content == first.content
    assert len(provider.requests) == Turn.objects.count() == 1


def test_no_turn_is_stored_if_its_reply_cannot_be(api, monkeypatch):
    def fail():
        raise OperationalError

    with monkeypatch.context() as patch:
        patch.setattr("reliant.idempotency.replies.expiry", fail)
        assert execute_once(api, **INES).status_code == 503
    assert execute_once(api, **INES).status_code == 200
    assert Turn.objects.count() == Execution.objects.count() == 1


@pytest.mark.parametrize(("repeated", "statuses"), [(True, (409, 200)), (False, (200, 410))])
def test_a_call_that_outlives_its_lease_doubles_no_turn(api, provider, hold, repeated, statuses):
    provider.reply(Reply(json.dumps(JOAO), hold=hold))
    with in_background(execute_once, api, **INES) as stalled:
        provider.wait_for_requests(1)
        IdempotencyKey.objects.all().delete()  # As the sweep does with a lapsed claim.
        if repeated:
            execute_once(api, **INES)
        hold.set()
    assert (stalled.result().status_code, execute_once(api, **INES).status_code) == statuses
    assert Turn.objects.count() == 1


def test_a_repeat_that_has_waited_a_whole_timeout_is_told_to_come_back(api, settings):
    execute_once(api)
    IdempotencyKey.objects.update(status=None, reply=None)
    settings.CALL_TIMEOUT_SECONDS = settings.IDEMPOTENCY_LEASE_SECONDS = 0.05
    response = execute_once(api)
    assert (response.status_code, response.headers["Retry-After"]) == (409, "5")


def test_after_erasure_a_replay_is_gone_and_makes_no_person(api, provider):
    execute_once(api, end_user_id="ines")
    erase(api)
    assert is_a_bare_hash()
    assert execute_once(api, end_user_id="ines").status_code == 410
    assert len(provider.requests) == 1
    assert not EndUser.objects.exists()


def test_a_replay_is_gone_as_soon_as_the_erasure_starts(api):
    execute_once(api, end_user_id="ines")
    mark_erased()
    assert execute_once(api, end_user_id="ines").status_code == 410


@pytest.mark.parametrize("deleted", ["person", "thread"])
def test_no_reply_is_stored_after_a_deletion_during_the_call(api, provider, hold, deleted):
    provider.reply(Reply(json.dumps(JOAO), hold=hold))
    with in_background(execute_once, api, **INES) as call:
        provider.wait_for_requests(1)
        if deleted == "person":
            mark_erased()
        else:
            api.delete(f"/memory/threads/{IdempotencyKey.objects.get().conversation_id}")
        hold.set()
    assert call.result().json()["output"] == JOAO
    assert is_a_bare_hash()
    assert IdempotencyKey.objects.get().expires_at > timezone.now() + timedelta(hours=23)
    assert execute_once(api, **INES).status_code == 410


def test_a_waiting_repeat_is_told_of_an_erasure(api, provider, hold):
    provider.reply(Reply(json.dumps(JOAO), hold=hold))
    with in_background(execute_once, api, **INES):
        provider.wait_for_requests(1)
        with in_background(execute_once, api, **INES) as repeat:
            erase(api)
            wait_for(repeat.done)
        hold.set()
    assert repeat.result().status_code == 410
    assert is_a_bare_hash()


def test_deleting_a_turn_forgets_its_reply_and_no_other(api):
    thread = execute_once(api, "first", **INES).json()["conversation_id"]
    batch(api, ["a", "b"], {"Idempotency-Key": "batch"}, **INES)
    execute_once(api, "last", **INES)
    first, _, in_batch, _ = api.turns(thread)
    api.delete(f"/memory/threads/{thread}/turns/{first['turn_id']}")
    assert execute_once(api, "first", **INES).status_code == 410
    assert batch(api, ["a", "b"], {"Idempotency-Key": "batch"}, **INES).status_code == 200
    api.delete(f"/memory/threads/{thread}/turns/{in_batch['turn_id']}")
    assert batch(api, ["a", "b"], {"Idempotency-Key": "batch"}, **INES).status_code == 410
    assert execute_once(api, "last", **INES).status_code == 200


def test_deleting_a_thread_forgets_its_replies(api):
    thread = execute_once(api, **INES).json()["conversation_id"]
    api.delete(f"/memory/threads/{thread}")
    assert is_a_bare_hash()


def test_a_project_that_logs_no_content_stores_no_reply_but_still_calls_once(api, provider):
    Project.objects.update(execution_retention_days=0)
    assert execute_once(api).json()["output"] == JOAO
    assert is_a_bare_hash()
    assert execute_once(api).status_code == 410
    assert len(provider.requests) == 1
