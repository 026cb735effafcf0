"""Owing a delivery. Each row joins the caller's transaction, and is sent after that commits."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from django.utils import timezone
from yarl import URL

from reliant.lib import sql
from reliant.lib.ids import digest
from reliant.projects.errors import Conflict
from reliant.projects.fields import Timestamp
from reliant.projects.people import lock_people
from reliant.webhooks import http
from reliant.webhooks.models import Delivery, Event, State, Webhook, new_delivery_id
from reliant.webhooks.targets import check_url
from reliant.webhooks.tasks import send_deliveries

RETRIED_FOR = timedelta(hours=24)


def _owe(**fields: Any) -> Delivery:
    now = timezone.now()
    return Delivery.objects.create(
        **fields, created_at=now, next_attempt_at=now, expires_at=now + RETRIED_FOR
    )


def _execution_payload(event: str, facts: Mapping[str, Any]) -> dict[str, Any]:
    return {"event": event, **facts, "timestamp": Timestamp().to_representation(timezone.now())}


def announce_execution(project_id: int, event: str, facts: Mapping[str, Any]) -> None:
    """Owe an event to each webhook that subscribes to it. `facts` must hold nothing personal."""
    payload = _execution_payload(event, facts)
    for webhook in Webhook.objects.filter(project_id=project_id, is_active=True):
        if event in webhook.events:
            _owe(
                project_id=project_id,
                webhook=webhook,
                endpoint=webhook.pk,
                event=event,
                payload=payload,
            )
    send_deliveries.enqueue()


def send_callback(
    project_id: int,
    url: str,
    event: str,
    payload: Mapping[str, Any],
    *,
    conversation_id: str,
    person: int | None,
) -> Delivery | None:
    """Owe a conversation's event to a URL that passed `check_url`. None if the person is erased."""
    with sql.atomic():
        if not lock_people([person]):
            return None
        send_deliveries.enqueue()
        return _owe(
            project_id=project_id,
            end_user_id=person,
            conversation_id=conversation_id,
            url=url,
            endpoint=digest(f"{project_id} {URL(url).origin()}"),
            event=event,
            payload=dict(payload),
        )


def delete_for_conversations(conversation_ids: Any) -> int:
    """Delete callbacks, sent or not. Takes ids, as a list or as a query that selects them."""
    return Delivery.objects.filter(conversation_id__in=conversation_ids).delete()[0]


def redeliver(delivery: Delivery) -> None:
    """Send a delivery now, under the same id. A webhook's is retried for another day."""
    if Webhook.objects.filter(pk=delivery.webhook_id or "", is_active=False).exists():
        raise Conflict("Its webhook is paused, so nothing was sent. Switch it on first.")
    now = timezone.now()
    expires_at = now + RETRIED_FOR if delivery.webhook_id else delivery.expires_at
    still_held = Delivery.objects.filter(pk=delivery.pk, payload__isnull=False)
    if not still_held.update(state=State.PENDING, next_attempt_at=now, expires_at=expires_at):
        raise Conflict("A callback's content is cleared once it is delivered or given up.")
    send_deliveries.enqueue()


def send_test(webhook: Webhook, url: str = "") -> tuple[http.Outcome, dict[str, Any]]:
    """Send a made-up failure at once. Returns what came of it, and the payload.

    A `url` is tried in place of the webhook's own, and is not saved.
    """
    if url:
        check_url(url)
    facts = {
        "execution_id": "test",
        "schema_id": "test",
        "provider": "openai",
        "model": "test",
        "attempts": 3,
        "latency_ms": 0,
        "status": "FAILED",
        "test": True,
    }
    event = Event.FAILED.value
    payload = _execution_payload(event, facts)
    sql.release_connection()
    outcome = http.post(
        url or webhook.url,
        payload,
        secret=webhook.secret,
        event=event,
        delivery_id=new_delivery_id(),
    )
    return outcome, payload
