"""A conversation's events: sent to its `callback_url`, and shown by a verbose GET."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import QuerySet

from memory.models import Turn
from pals.models import Conversation
from reliant.projects.fields import Timestamp
from reliant.webhooks.deliveries import send_callback


class Event(NamedTuple):
    event_type: str
    timestamp: datetime
    properties: dict[str, Any]


def turns_in_order(conversation: Conversation) -> QuerySet[Turn]:
    return conversation.thread.turns.order_by("created_at", "pk")


def transcript(conversation: Conversation, turns: Iterable[Turn]) -> Iterator[dict[str, Any]]:
    start = conversation.created_at
    return (
        {
            "message_id": str(message.id),
            "role": message.role,
            "content": message.content,
            "timestamp": message.created_at.timestamp(),
            "seconds_from_start": (message.created_at - start).total_seconds(),
        }
        for turn in turns
        for message in turn.messages
    )


def _face(conversation: Conversation) -> str | None:
    face: str | None = conversation.pal.extras.get("default_face_id")
    return face


def start_events(conversation: Conversation) -> list[Event]:
    at, face = conversation.created_at, _face(conversation)
    return [
        Event("system.replica_joined", at, {"replica_id": face}),
        Event("system.pal_joined", at, {"face_id": face}),
    ]


def end_events(conversation: Conversation, said: Iterable[dict[str, Any]]) -> list[Event]:
    if conversation.ended_at is None:
        return []
    at, face = conversation.ended_at, {"replica_id": _face(conversation)}
    return [
        Event("system.shutdown", at, {**face, "shutdown_reason": conversation.shutdown_reason}),
        Event("application.transcription_ready", at, {**face, "transcript": said}),
    ]


def announce_start(conversation: Conversation) -> None:
    if conversation.callback_url:
        _send(conversation, start_events(conversation))


def announce_end(conversation: Conversation) -> None:
    if conversation.callback_url:
        said = list(transcript(conversation, turns_in_order(conversation)))
        _send(conversation, end_events(conversation, said))


def _send(conversation: Conversation, events: list[Event]) -> None:
    # Any other party's erasure reaches these deliveries by way of the conversation.
    person = conversation.thread.parties.values_list("end_user_id", flat=True).first()
    for event_type, timestamp, properties in events:
        payload = {
            "conversation_id": conversation.pk,
            "webhook_url": conversation.callback_url,
            "event_type": event_type,
            "message_type": event_type.partition(".")[0],
            "timestamp": Timestamp().to_representation(timestamp),
            "properties": properties,
        }
        send_callback(
            conversation.project_id,
            conversation.callback_url,
            event_type,
            payload,
            conversation_id=conversation.pk,
            person=person,
        )
