"""Finding one person's executions, and deleting the content of one."""

import threading

import pytest

from memory.models import Turn
from reliant.idempotency.models import IdempotencyKey
from tests.integrations.helpers import batch, execute_once, in_background, limited
from tests.pals.stage import ok
from tests.support.api import JOAO


@pytest.fixture(autouse=True)
def _schema(api, provider):
    api.create_schema()
    provider.respond_with(lambda request: JOAO)


def path_of(reply):
    return f"/executions/{reply['metadata']['execution_id']}"


def test_the_log_is_filtered_by_person(api, other_api):
    api.create_schema("other")
    for prompt, who, schema in ["1ac", "2bc", "3ao", "4ac"]:
        api.execute(prompt, {"c": "contact", "o": "other"}[schema], end_user_id=who)
    api.execute("5")

    def prompts(query, client=api):
        listed = ok(client.get(f"/executions?end_user_id={query}"))
        found = "".join(each["input_prompt"] for each in listed["executions"])
        return found, listed["pagination"]["total"]

    assert prompts("a") == prompts("a&status=success") == ("431", 3)
    assert prompts("a&limit=2&page=2") == ("1", 3)
    assert prompts("a&schema_id=other") == ("3", 1)
    assert prompts("A") == prompts("a&status=failed") == prompts("a", other_api) == ("", 0)


@pytest.mark.parametrize("who", [None, "ana"])
def test_deleting_content_takes_the_stored_reply_and_nothing_else(api, other_api, who):
    path = path_of(ok(execute_once(api, "first", "My card", end_user_id=who)))
    kept = ok(execute_once(api, "second", end_user_id=who))
    before = ok(api.get(path))

    assert other_api.delete(f"{path}/content").status_code == 404
    assert limited(api).delete(f"{path}/content").status_code == 403
    assert [api.delete(f"{path}/content").status_code for _ in range(2)] == [204, 204]

    after = ok(api.get(path))
    assert (after["input_prompt"], after["output"]) == (None, None)
    assert after["tokens_used"] == before["tokens_used"]
    assert execute_once(api, "first", "My card", end_user_id=who).status_code == 410
    assert ok(execute_once(api, "second", end_user_id=who)) == kept
    assert ok(api.get(path_of(kept)))["output"] == JOAO


def test_its_turn_stays_in_memory(api):
    reply = ok(api.execute(end_user_id="ana", options={"memory": True}))

    assert api.delete(f"{path_of(reply)}/content").status_code == 204
    assert Turn.objects.count() == 1


def test_a_batch_that_is_still_running_keeps_no_reply_with_it(api, provider):
    second_began, go_on = threading.Event(), threading.Event()

    def answer(request):
        if "Second" in request.text:
            second_began.set()
            go_on.wait(10)
        return JOAO

    def send():
        once = {"Idempotency-Key": "k"}
        return batch(api, ["First", "Second"], headers=once, options={"concurrency": 1})

    provider.respond_with(answer)
    with in_background(send) as running:
        assert second_began.wait(10)
        [first] = ok(api.get("/executions"))["executions"]
        assert api.delete(f"/executions/{first['id']}/content").status_code == 204
        go_on.set()
        ok(running.result())

    assert not IdempotencyKey.objects.filter(reply__isnull=False).exists()
    assert send().status_code == 410
