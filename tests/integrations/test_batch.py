import json
import threading

import pytest
from django.db import OperationalError, connection
from django.utils import timezone

from memory.models import Turn
from memory.recorder import record
from reliant.lib import sql
from reliant.lib.logs import JsonFormatter
from reliant.projects.models import EndUser
from schemas.models import Execution
from tests.integrations.helpers import batch, in_background, limited
from tests.support.api import JOAO
from tests.support.provider import Reply

pytestmark = pytest.mark.usefixtures("contact")


def named(name):
    return json.dumps({**JOAO, "name": name})


def test_the_reply_has_the_shape_that_clients_read(api):
    response = batch(limited(api), ["a", "b"], user_id="acct", options={"cost_optimized": True})
    body = response.json()
    assert (response.status_code, body["success"], body["total"]) == (200, True, 2)
    latencies = [item["metadata"]["latency_ms"] for item in body["results"]]
    assert body["summary"].pop("total_latency_ms") >= max(latencies)
    assert body["summary"] == {
        "success": 2,
        "fallback": 0,
        "failed": 0,
        "success_rate": 100,
        "total_tokens": 30,
        "avg_latency_ms": round(sum(latencies) / 2),
    }
    item = body["results"][1]
    assert (
        item.items() >= {"index": 1, "success": True, "status": "SUCCESS", "output": JOAO}.items()
    )
    expected = {"schema_version": 1, "attempts": 1, "tokens_used": 15, "cost_optimized": False}
    assert (
        item["metadata"].items()
        >= {**expected, "provider": "openai", "model": "test-model"}.items()
    )
    assert api.get(f"/executions/{item['metadata']['execution_id']}").json()["input_prompt"] == "b"


def test_results_are_in_input_order_though_the_first_finishes_last(api, provider, hold):
    def respond(request):
        if request.prompt == "5":
            hold.set()
        return Reply(named(request.prompt), hold=hold if request.prompt == "0" else None)

    provider.respond_with(respond)
    results = batch(api, list("012345")).json()["results"]
    assert [(item["index"], item["output"]["name"]) for item in results] == list(
        enumerate("012345")
    )


@pytest.mark.parametrize(("asked", "expected"), [(None, 3), (1, 1), (7, 7), (500, 10)])
def test_concurrency_is_reached_and_never_passed(api, provider, asked, expected):
    together, waiting, seen = threading.Barrier(expected, timeout=20), [], []

    def respond(request):
        waiting.append(request)
        seen.append(len(waiting))
        together.wait()
        waiting.remove(request)
        return JOAO

    provider.respond_with(respond)
    prompts = [str(number) for number in range(2 * expected)]
    assert batch(api, prompts, options={"concurrency": asked}).json()["success"]
    assert max(seen) == expected


def test_with_memory_each_item_sees_those_before_it(api, provider):
    options = {"memory": True, "concurrency": 10}
    prompts = [f"note-{number}" for number in range(6)]
    results = batch(api, prompts, end_user_id="ines", options=options).json()["results"]
    for number, request in enumerate(provider.requests):
        assert [prompt for prompt in prompts if prompt in request.prompt] == prompts[: number + 1]
    [thread] = {item["conversation_id"] for item in results}
    assert [turn["input"] for turn in api.turns(thread)] == prompts


def test_failures_and_fallbacks_are_items_of_a_200(api, provider):
    api.create_schema("safe", safe_fallback=JOAO)
    provider.respond_with(lambda request: JOAO if request.prompt == "good" else "no JSON")
    prompts, options = ["good", "bad", "good"], {"max_retries": 1}
    failed = batch(api, prompts, options=options).json()
    assert [item["status"] for item in failed["results"]] == ["SUCCESS", "FAILED", "SUCCESS"]
    assert (failed["success"], failed["summary"]["success_rate"]) == (False, 66.7)
    assert failed["results"][1]["output"] is None
    safe = batch(api, prompts, schema_id="safe", options=options).json()
    assert (safe["success"], safe["summary"]["fallback"]) == (True, 1)
    assert len(provider.requests) == 6


def test_an_item_that_raises_loses_no_other_and_is_logged_under_the_request_id(
    api, monkeypatch, caplog
):
    def fail_one(call, *turn):
        if call.content["prompt"] == "doomed":
            raise OperationalError("doomed")
        return record(call, *turn)

    monkeypatch.setattr("memory.execute.record", fail_one)
    caplog.handler.setFormatter(JsonFormatter())
    response = batch(api, ["a", "doomed", "c"])
    first, item, last = response.json()["results"]
    assert (first["success"], last["success"]) == (True, True)
    assert (item["status"], item["output"]) == ("FAILED", None)
    assert item["error"].startswith("Service Unavailable")
    assert item["metadata"] == {"provider": "openai", "model": "test-model"}
    [line] = [json.loads(line) for line in caplog.text.splitlines() if "request failed" in line]
    assert line["request_id"] == response.headers["X-Request-Id"]


def test_with_a_key_an_outage_is_a_503_and_the_repeat_runs_only_what_was_not_stored(
    api, provider, monkeypatch
):
    def fail_one(call, *turn):
        if call.content["prompt"] == "b":
            raise OperationalError
        return record(call, *turn)

    def send():
        call = {"schema_id": "contact", "provider": "openai", "model": "test-model"}
        call |= {"prompts": ["a", "b", "c"], "end_user_id": "ines", "options": {"memory": True}}
        return api.post("/execute-batch", json=call, headers={"Idempotency-Key": "once"})

    with monkeypatch.context() as outage:
        outage.setattr("memory.execute.record", fail_one)
        refused = send()
    repeat = send()

    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
    assert repeat.json()["summary"]["success"] == 3
    assert len(provider.requests) == 4
    assert sorted(Turn.objects.values_list("input", flat=True)) == ["a", "b", "c"]


def test_an_unknown_or_foreign_schema_is_a_404_before_any_call(api, other_api, provider, contact):
    for response in (
        batch(api, ["a"], schema_id="no"),
        batch(other_api, ["a"], schema_id=contact["id"]),
    ):
        assert (response.status_code, response.json()["error"]) == (404, "Schema not found")
    assert not provider.requests


@pytest.mark.parametrize(
    ("prompts", "fields", "field"),
    [
        ([], {}, "prompts"),
        (["a"] * 101, {}, "prompts"),
        ("a", {}, "prompts"),
        (["a", ""], {}, "prompts[1]"),
        (["a", 5], {}, "prompts[1]"),
        (["a"], {"options": {"concurrency": 0}}, "options.concurrency"),
        (["a"], {"contract_id": "c"}, "contract_id"),
    ],
)
def test_bad_input_names_its_field_and_runs_nothing(api, provider, prompts, fields, field):
    response = batch(api, prompts, **fields)
    assert (response.status_code, response.json()["error"]) == (400, "Validation Error")
    assert response.json()["message"].startswith(f"{field}:")
    assert not provider.requests


def test_a_person_erased_part_way_is_not_made_again(api, provider, hold):
    provider.reply(JOAO, Reply(named("x"), hold=hold))
    options = {"memory": True}
    with in_background(batch, api, list("abcd"), end_user_id="ines", options=options) as call:
        provider.wait_for_requests(2)
        EndUser.objects.update(erased_at=timezone.now(), digest=None, identifier="")
        hold.set()
    stored = [item["metadata"]["memory"]["stored"] for item in call.result().json()["results"]]
    assert stored == [True, False, False, False]
    assert EndUser.objects.count() == Turn.objects.count() == 1
    assert Execution.objects.filter(content__isnull=False).count() == 1


def test_full_batches_leave_no_thread_or_connection_behind(api, receiver):
    # A webhook makes each item's thread use a connection of Django's, and not only borrow one.
    api.post("/webhooks", json={"name": "a", "url": receiver.url, "events": ["execution.success"]})
    body = batch(api, ["a"] * 100, options={"concurrency": 10}).json()
    assert body["summary"]["success"] == Execution.objects.count() == 100
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("batch")]
    if sql.POSTGRESQL:
        sql.release_connection()
        connection.pool.check()
        stats = connection.pool.get_stats()
        assert stats["pool_available"] == stats["pool_size"]
