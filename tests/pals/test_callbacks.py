"""Callbacks and idempotency keys, and that neither outlives a conversation."""

from unittest.mock import patch

from django.db import OperationalError

from reliant.projects.people import find_person
from reliant.webhooks.models import Delivery
from tests.pals.stage import CHARLIE, ok
from tests.support.jobs import run_jobs
from tests.support.provider import Reply

KEY = {"Idempotency-Key": "once"}


def test_a_callback_url_is_sent_each_event_once_in_order_and_signed(stage, api, receiver):
    conversation = stage.talk("anna", "Hi", callback_url=receiver.url, learn=False)
    stage.end(conversation)
    run_jobs()
    events = [each.json for each in receiver.received]
    assert [(each["message_type"], each["event_type"]) for each in events] == [
        ("system", "system.replica_joined"),
        ("system", "system.pal_joined"),
        ("system", "system.shutdown"),
        ("application", "application.transcription_ready"),
    ]
    assert {(each["conversation_id"], each["webhook_url"]) for each in events} == {
        (conversation, receiver.url)
    }
    assert events[2]["properties"]["shutdown_reason"] == "end_conversation_endpoint_hit"
    assert events[3]["properties"]["transcript"] == stage.get(conversation)["transcript"]
    assert all(each.is_signed_with(api.project.callback_secret) for each in receiver.received)


def test_an_address_that_the_operator_has_not_allowed_is_refused(stage, receiver, settings):
    settings.WEBHOOK_ALLOWED_NETWORKS = []
    response = stage.create(callback_url=receiver.url)
    assert response.status_code == 400 and "callback_url" in response.json()["error"]


def test_callbacks_are_the_persons_and_go_with_their_conversation(stage, api, receiver):
    fields = {"tags": [f"anna-{CHARLIE}"], "callback_url": receiver.url}
    conversation = stage.talk(None, "Hi", learn=False, **fields)
    assert find_person(api.project.pk, "anna").deliveries.count() == 4
    stage.delete(conversation)
    run_jobs()
    assert not Delivery.objects.exists() and receiver.received == []


def test_a_repeated_message_with_one_key_is_answered_and_stored_once(stage, api, provider):
    conversation = stage.start("anna")
    provider.reply(Reply(status=401), "First")
    assert stage.respond(conversation, headers=KEY).status_code == 502
    first = ok(stage.respond(conversation, headers=KEY))
    stage.end(conversation)
    assert ok(stage.respond(conversation, headers=KEY)) == first
    assert stage.transcript(conversation) == ["Hello", "First"]
    assert stage.respond(conversation, "Other", headers=KEY).status_code == 422
    assert find_person(api.project.pk, "anna").idempotency_keys.count() == 1


def test_no_exchange_is_stored_if_its_reply_cannot_be(stage):
    conversation = stage.start()
    with patch("reliant.idempotency.replies.expiry", side_effect=OperationalError):
        assert stage.respond(conversation, headers=KEY).status_code == 503
    assert stage.transcript(conversation) == []


def test_the_stored_reply_goes_with_a_hard_deleted_conversation(stage):
    conversation = stage.start()
    ok(stage.respond(conversation, headers=KEY))
    stage.delete(conversation)
    assert stage.respond(conversation, headers=KEY).status_code == 410


def test_a_reply_to_a_conversation_deleted_meanwhile_is_not_kept(stage, provider):
    conversation = stage.start()
    provider.respond_with(lambda request: stage.delete(conversation) or "Late")
    assert ok(stage.respond(conversation, headers=KEY))["stored"] is False
    assert stage.respond(conversation, headers=KEY).status_code == 410
