import uuid
from contextlib import ExitStack
from datetime import timedelta

import pytest
from django.db import OperationalError, transaction
from django.db.models import F
from django.utils import timezone

from reliant.lib import jobs, sql
from reliant.projects.errors import Conflict
from reliant.projects.models import EndUser
from reliant.projects.people import ensure_person
from reliant.webhooks import backlog, deliveries, sender, tasks
from reliant.webhooks.http import Outcome
from reliant.webhooks.models import Delivery, Event
from schemas.models import Execution
from tests.integrations.helpers import add_webhook, batch, in_background
from tests.support.api import JOAO
from tests.support.jobs import run_jobs, run_sweeps
from tests.support.server import wait_for

pytestmark = pytest.mark.usefixtures("contact")

ALL = Event.values


def pass_time(**span):
    passed = timedelta(**span)
    Delivery.objects.update(
        next_attempt_at=F("next_attempt_at") - passed, expires_at=F("expires_at") - passed
    )
    run_sweeps()


def callback(api, url, event="system.shutdown", person=None, conversation_id="c1"):
    return deliveries.send_callback(
        api.project.pk,
        url,
        event,
        {"said": "kumquat"},
        conversation_id=conversation_id,
        person=person,
    )


def test_an_execution_is_announced_signed_after_the_call_and_without_content(
    api, receiver, contact
):
    webhook = add_webhook(api, receiver.url, events=ALL)
    metadata = api.execute(end_user_id="ines").json()["metadata"]
    assert not receiver.received
    run_jobs()
    [sent] = receiver.received
    shared = ("execution_id", "provider", "model", "attempts", "latency_ms")
    assert sent.json == {
        "event": "execution.success",
        "schema_id": contact["id"],
        "status": "SUCCESS",
        "timestamp": sent.json["timestamp"],
        **{name: metadata[name] for name in shared},
    }
    assert sent.is_signed_with(webhook["secret"])
    assert sent.headers["X-Reliant-Event"] == "execution.success"
    delivery = Delivery.objects.get(pk=str(uuid.UUID(sent.headers["X-Reliant-Delivery"])))
    assert (delivery.state, delivery.attempts, delivery.last_status) == ("delivered", 1, 200)


def test_each_webhook_gets_its_own_projects_events_that_it_chose(
    api, other_api, provider, receiver
):
    api.create_schema("safe", safe_fallback=JOAO)
    add_webhook(api, f"{receiver.url}/default")
    add_webhook(api, f"{receiver.url}/successes", events=["execution.success"])
    add_webhook(api, f"{receiver.url}/off", events=ALL, is_active=False)
    add_webhook(other_api, f"{receiver.url}/rival", events=ALL)
    batch(api, ["a"])
    provider.respond_with(lambda request: "no JSON")
    api.execute()
    api.execute(schema_id="safe")
    run_jobs()
    assert sorted((each.path, each.json["event"]) for each in receiver.received) == [
        ("/default", "execution.failed"),
        ("/default", "execution.fallback"),
        ("/successes", "execution.success"),
    ]


def test_a_call_that_nobody_subscribes_to_does_no_more_work(api, receiver, monkeypatch):
    add_webhook(api, receiver.url)
    api.delete(f"/webhooks/{add_webhook(api, receiver.url, events=ALL)['id']}")
    api.put(
        f"/webhooks/{add_webhook(api, receiver.url, events=ALL)['id']}", json={"is_active": False}
    )
    api.execute()
    monkeypatch.setattr("django.db.models.sql.Query.get_compiler", None)
    assert api.execute().status_code == 200
    monkeypatch.undo()
    assert not jobs.webhooks.pending_count()


def test_the_delivery_and_its_execution_commit_together(api, receiver, monkeypatch):
    def fail(**fields):
        raise OperationalError

    add_webhook(api, receiver.url, events=ALL)
    monkeypatch.setattr(deliveries, "_owe", fail)
    assert api.execute().status_code == 503
    assert not Execution.objects.exists()


def test_a_failure_is_retried_under_one_id_after_growing_pauses(api, receiver):
    add_webhook(api, receiver.url, events=ALL)
    receiver.status = 500
    api.execute()
    run_sweeps()
    for attempts, pause in enumerate((10, 60, 300), 1):
        run_sweeps()
        delivery = Delivery.objects.get()
        assert (delivery.state, delivery.attempts) == ("pending", attempts)
        assert delivery.last_error == "The endpoint answered 500."
        assert delivery.next_attempt_at - delivery.last_attempt_at >= timedelta(seconds=pause)
        receiver.status = 204 if pause == 300 else 500
        pass_time(seconds=pause * 1.25)
    assert Delivery.objects.values_list("state", "last_error").get() == ("delivered", "")
    assert len(receiver.received) == 4
    assert len({(each.body, each.headers["X-Reliant-Delivery"]) for each in receiver.received}) == 1


def test_a_delivery_is_given_up_within_a_day_can_be_sent_again_and_is_pruned(api, receiver):
    webhook = add_webhook(api, f"{receiver.url}/redirect", events=ALL)
    api.execute()
    run_jobs()
    pass_time(hours=23, minutes=59, seconds=30)
    assert Delivery.objects.values_list("state", "attempts").get() == ("failed", 2)
    api.put(f"/webhooks/{webhook['id']}", json={"url": f"{receiver.url}/fixed"})
    deliveries.redeliver(Delivery.objects.get())
    run_jobs()
    assert len(receiver.at("/fixed")) == 1
    pass_time(days=6)
    assert Delivery.objects.get().state == "delivered"
    pass_time(days=1)
    assert not Delivery.objects.exists()


def test_nothing_is_sent_for_a_webhook_that_was_switched_off_or_deleted(api, receiver):
    off, deleted = (add_webhook(api, receiver.url, events=ALL)["id"] for _ in range(2))
    api.execute()
    api.put(f"/webhooks/{off}", json={"is_active": False})
    api.delete(f"/webhooks/{deleted}")
    run_jobs()
    assert not receiver.received
    assert Delivery.objects.get().state == "failed"


def test_endpoints_that_hang_hold_up_no_other(api, receiver, settings):
    settings.WEBHOOK_TIMEOUT_SECONDS = 600
    for _ in range(6):
        add_webhook(api, f"{receiver.url}/hang", events=ALL)
    batch(api, ["a"] * 12)
    sql.release_connection()
    with in_background(run_jobs):
        try:
            wait_for(lambda: len(receiver.received) == 6 * sender.MAX_AT_ONCE_PER_ENDPOINT)
            callback(api, f"{receiver.url}/healthy")
            wait_for(lambda: receiver.at("/healthy"))
            assert len(receiver.at("/hang")) == 6 * sender.MAX_AT_ONCE_PER_ENDPOINT
        finally:
            receiver.let_go.set()
    assert len(receiver.at("/hang")) == 72


def test_a_long_backlog_leaves_room_for_an_endpoint_that_came_later(api, receiver, monkeypatch):
    monkeypatch.setattr(sender, "MAX_AT_ONCE", 2)
    add_webhook(api, f"{receiver.url}/busy", events=ALL)
    batch(api, ["a"] * 20)
    callback(api, f"{receiver.url}/later")
    run_jobs()
    assert "/later" in [each.path for each in receiver.received[:-10]]


def test_two_workers_send_each_delivery_once(api, receiver):
    add_webhook(api, receiver.url, events=ALL)
    batch(api, ["a"] * 60)
    with in_background(sender._drain) as one, in_background(sender._drain) as other:
        pass
    assert one.exception() is other.exception() is None
    assert len(receiver.received) == Delivery.objects.filter(state="delivered").count() == 60


@pytest.mark.skipif(not sql.POSTGRESQL, reason="SQLite locks no rows")
def test_a_delivery_that_another_worker_has_locked_for_a_moment_is_still_recorded(api, receiver):
    ids = [callback(api, receiver.url, conversation_id=name).pk for name in ("c1", "c2")]
    outcomes = dict.fromkeys(backlog.claim(ids), Outcome(status=200))
    delivered = Delivery.objects.filter(state="delivered", payload__isnull=True)

    with ExitStack() as stack, transaction.atomic():
        Delivery.objects.select_for_update().get(pk=ids[0])
        recording = stack.enter_context(in_background(backlog.record, outcomes))
        wait_for(delivered.exists)

    assert (recording.exception(), delivered.count()) == (None, 2)


def test_what_a_killed_worker_was_sending_is_sent_again(api, receiver, start_server):
    add_webhook(api, f"{receiver.url}/hang", events=ALL)
    server = start_server(RELIANT_WEBHOOK_ALLOWED_NETWORKS="127.0.0.1")
    assert api.at(server).execute().status_code == 200
    wait_for(lambda: receiver.received)
    server.kill()
    receiver.let_go.set()
    run_sweeps()
    assert len(receiver.received) == 1
    pass_time(seconds=31)
    assert Delivery.objects.values_list("state", "attempts").get() == ("delivered", 2)


def test_sweeps_keep_one_job_waiting_however_much_is_owed(api, receiver):
    for _ in range(3):
        callback(api, receiver.url)
    jobs.webhooks.flush()
    for _ in range(3):
        tasks.sweep_deliveries()
    assert jobs.webhooks.pending_count() == 1


def test_callbacks_are_signed_sent_in_order_and_then_cleared(api, receiver):
    events = [f"event.{number}" for number in range(5)]
    for event in events:
        callback(api, receiver.url, event)
    run_jobs()
    assert [each.headers["X-Reliant-Event"] for each in receiver.received] == events
    assert receiver.received[0].json == {"said": "kumquat"}
    assert receiver.received[0].is_signed_with(api.get("/callback-secret").json()["secret"])
    assert set(Delivery.objects.values_list("state", "payload")) == {("delivered", None)}
    with pytest.raises(Conflict):
        deliveries.redeliver(Delivery.objects.first())


def test_a_callback_that_expires_unsent_is_cleared(api, receiver):
    callback(api, receiver.url)
    pass_time(hours=25)
    assert Delivery.objects.values_list("state", "payload").get() == ("failed", None)
    assert not receiver.received


def test_no_callback_is_sent_or_written_once_its_person_is_erased(api, receiver):
    person = ensure_person(api.project.pk, "ines")
    callback(api, receiver.url, person=person)
    EndUser.objects.update(erased_at=timezone.now())
    assert callback(api, receiver.url, person=person) is None
    run_jobs()
    assert not receiver.received
    assert not Delivery.objects.exists()


def test_a_conversations_callbacks_can_be_deleted(api, receiver):
    callback(api, f"{receiver.url}/deleted")
    callback(api, f"{receiver.url}/kept", conversation_id="c2")
    assert deliveries.delete_for_conversations(["c1"]) == 1
    run_jobs()
    assert [each.path for each in receiver.received] == ["/kept"]
