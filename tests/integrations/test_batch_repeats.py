"""What a repeat makes of a batch that was cut off. tests/faults kills a real server for it."""

import json

import pytest
from django.utils import timezone

from memory.models import ConversationThread, Turn
from reliant.idempotency import leases
from reliant.idempotency.models import IdempotencyKey
from reliant.projects.models import EndUser, Project
from schemas.models import Execution, Schema
from tests.integrations.helpers import batch, in_background
from tests.support.api import JOAO
from tests.support.provider import Reply

pytestmark = pytest.mark.usefixtures("contact")

PROMPTS = list("abcd")


def send(api, prompts=PROMPTS, **fields):
    fields = fields or {"end_user_id": "ines"}
    return batch(api, prompts, {"Idempotency-Key": "k"}, **fields)


def said():
    return list(Turn.objects.order_by("created_at").values_list("input", flat=True))


def kept_replies():
    return IdempotencyKey.objects.filter(reply__isnull=False).count()


@pytest.fixture(autouse=True)
def _memory(contact):
    Schema.objects.update(memory_enabled=True)


@pytest.fixture
def cut_off(api, provider, hold):
    """Two items finish. Then the server stalls, its claim lapses, and it stores nothing more."""

    def cut_off(**fields):
        provider.reply(JOAO, JOAO, Reply(json.dumps(JOAO), hold=hold))
        with in_background(send, api, **fields) as stalled:
            provider.wait_for_requests(3)
            leases.running().update(id="a repeat")
            hold.set()
        assert stalled.result().status_code == 409
        leases.running().delete()

    return cut_off


def delete_first_turn(api):
    turn = Turn.objects.earliest("created_at")
    assert api.delete(f"/memory/threads/{turn.thread_id}/turns/{turn.pk}").status_code == 204


def test_the_repeat_runs_the_rest_and_then_only_the_whole_reply_is_kept(api, provider, cut_off):
    cut_off()
    body = send(api).json()
    assert [item["index"] for item in body["results"]] == [0, 1, 2, 3]
    assert (body["summary"]["success"], body["summary"]["total_tokens"]) == (4, 60)
    assert (said(), len(provider.requests)) == (PROMPTS, 5)
    assert IdempotencyKey.objects.get().reply == body


def test_items_without_a_person_are_not_run_again_either(api, cut_off):
    cut_off(options={"concurrency": 1})
    assert send(api, options={"concurrency": 1}).json()["success"]
    assert Execution.objects.count() == 4


def test_another_body_cannot_take_the_finished_items(api, cut_off):
    cut_off()
    assert send(api, list("wxyz")).status_code == 422
    assert send(api).status_code == 200


def test_finished_items_are_exported_and_erased_with_the_person(api, provider, cut_off):
    cut_off()
    export = api.post("/privacy/export", json={"end_user_id": "ines"}).json()
    assert [each["reply"]["output"] for each in export["stored_replies"]] == [JOAO, JOAO]
    api.post("/privacy/erase", json={"end_user_id": "ines"})
    assert send(api).status_code == 410
    assert (kept_replies(), EndUser.objects.count(), len(provider.requests)) == (0, 0, 3)


def test_a_deleted_thread_takes_its_finished_items_and_does_not_come_back(api, cut_off):
    cut_off()
    api.delete(f"/memory/threads/{ConversationThread.objects.get().pk}")
    assert send(api).status_code == 410
    assert (kept_replies(), ConversationThread.objects.count()) == (0, 0)


def test_a_turn_deleted_before_the_repeat_does_not_come_back(api, cut_off):
    cut_off()
    delete_first_turn(api)
    assert send(api).status_code == 410
    assert (said(), kept_replies()) == (["b"], 1)


def test_deleting_a_turn_of_the_first_try_forgets_the_whole_reply(api, cut_off):
    cut_off()
    send(api)
    delete_first_turn(api)
    assert (send(api).status_code, kept_replies()) == (410, 0)


def test_a_reply_is_not_kept_if_it_has_left_its_thread(api, cut_off):
    cut_off()
    Schema.objects.update(memory_enabled=False)
    assert send(api).json()["total"] == 4
    assert kept_replies() == 0


def test_a_project_that_logs_no_content_keeps_no_item_but_stores_each_turn_once(api, cut_off):
    Project.objects.update(execution_retention_days=0)
    cut_off()
    assert kept_replies() == 0
    assert [send(api).status_code, send(api).status_code] == [410, 410]
    assert said() == PROMPTS


def test_finished_items_expire_with_their_key(api, cut_off):
    cut_off()
    IdempotencyKey.objects.update(expires_at=timezone.now())
    assert send(api, list("wxyz")).json()["success"]
