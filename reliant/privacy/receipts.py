"""Making and finding receipts."""

import hmac
from typing import Any, NamedTuple

from django.db.models import QuerySet

from reliant.privacy.models import Action, ActorKind, Receipt
from reliant.projects.errors import NotFound
from reliant.projects.models import ApiKey, Project


class Actor(NamedTuple):
    """Who asked."""

    kind: ActorKind
    name: str

    @classmethod
    def key(cls, key_id: int) -> "Actor":
        return cls(ActorKind.KEY, ApiKey.objects.get(pk=key_id).prefix)

    @classmethod
    def staff(cls, username: str) -> "Actor":
        return cls(ActorKind.STAFF, username)

    @classmethod
    def command(cls, name: str) -> "Actor":
        return cls(ActorKind.COMMAND, name)


def subject_hash(project: Project, identifier: str) -> str:
    return hmac.digest(project.receipt_key.encode(), identifier.encode(), "sha256").hex()


def key_id(project: Project) -> str:
    """Names the project's key without giving it away. Nobody's id is empty."""
    return subject_hash(project, "")[:16]


def open_receipt(
    project_id: int, identifier: str, action: Action, actor: Actor, **fields: Any
) -> Receipt:
    project = Project.objects.get(pk=project_id)
    return Receipt.objects.create(
        project=project,
        action=action,
        subject_hash=subject_hash(project, identifier),
        actor_kind=actor.kind,
        actor=actor.name,
        **fields,
    )


def receipts_of(project_id: int) -> QuerySet[Receipt]:
    return Receipt.objects.filter(project_id=project_id).order_by("-created_at", "-id")


def receipts_for(project_id: int, identifier: str) -> QuerySet[Receipt]:
    """The receipts about a person, newest first, whether or not they still exist."""
    project = Project.objects.get(pk=project_id)
    return receipts_of(project_id).filter(subject_hash=subject_hash(project, identifier))


def find_receipt(project_id: int, receipt_id: str) -> Receipt:
    receipt = receipts_of(project_id).filter(pk=receipt_id).first()
    if receipt is None:
        raise NotFound("Receipt")
    return receipt
