"""Creating, changing and deleting webhooks, and the secret that signs callbacks."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from reliant.lib import sql
from reliant.projects.errors import Conflict, Invalid, NotFound
from reliant.projects.models import Project, new_secret
from reliant.webhooks.models import Event, Webhook
from reliant.webhooks.targets import check_url

MAX_WEBHOOKS = 50


@contextmanager
def _changing(project_id: int) -> Iterator[None]:
    """One change at a time, after which the project's row says what a call must announce."""
    project = Project.objects.filter(pk=project_id)
    with sql.atomic():
        project.select_for_update(no_key=True).get()
        yield
        active = Webhook.objects.filter(project_id=project_id, is_active=True)
        events = {event for webhook in active for event in webhook.events}
        project.update(webhook_events=" ".join(sorted(events)))


def _save(webhook: Webhook, fields: Mapping[str, Any]) -> Webhook:
    for name in ("name", "url", "events", "is_active", "secret", "user_id"):
        if name in fields:
            setattr(webhook, name, "" if fields[name] is None else fields[name])
    if "url" in fields:
        check_url(webhook.url)
    if not webhook.events or not set(webhook.events) <= set(Event.values):
        raise Invalid("events", f"Give one or more of {', '.join(Event.values)}.")
    webhook.events = list(dict.fromkeys(webhook.events))
    webhook.save()
    return webhook


def find_webhook(project_id: int, webhook_id: str) -> Webhook:
    webhook = Webhook.objects.filter(project_id=project_id, pk=webhook_id).first()
    if webhook is None:
        raise NotFound("Webhook")
    return webhook


def create_webhook(project_id: int, fields: Mapping[str, Any]) -> Webhook:
    """Needs `name` and `url`. A secret is generated unless `secret` is among the fields."""
    with _changing(project_id):
        if Webhook.objects.filter(project_id=project_id).count() >= MAX_WEBHOOKS:
            raise Conflict(f"A project can have {MAX_WEBHOOKS} webhooks. Delete one first.")
        return _save(Webhook(project_id=project_id, secret=new_secret()), fields)


def update_webhook(webhook: Webhook, changes: Mapping[str, Any]) -> Webhook:
    with _changing(webhook.project_id):
        return _save(find_webhook(webhook.project_id, webhook.pk), changes)


def delete_webhook(webhook: Webhook) -> None:
    """Its deliveries go with it, sent or not."""
    with _changing(webhook.project_id):
        Webhook.objects.filter(pk=webhook.pk).delete()


def rotate_callback_secret(project_id: int) -> str:
    secret = new_secret()
    Project.objects.filter(pk=project_id).update(callback_secret=secret)
    return secret
