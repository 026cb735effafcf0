"""Turning a person's memory off, and on again.

The choice is a flag on their row, which every writer locks. Someone who has been erased, or was
never here, has a row for it that holds only the digest of their id.
"""

from collections.abc import Iterable

from memory.models import RecentTurn
from reliant.lib import sql
from reliant.lib.ids import digest
from reliant.privacy.models import CONSENT_ACTIONS, Action, Receipt
from reliant.privacy.receipts import Actor, open_receipt, subject_hash
from reliant.projects.models import EndUser, Project
from reliant.projects.people import find_person


def set_consent(project_id: int, identifier: str, memory: bool, actor: Actor) -> Receipt:
    """For any id, known or not. What is stored of them stays, unread, until it is erased."""
    project, its_digest = Project.objects.get(pk=project_id), digest(identifier)
    sealed = _flip(project, subject_hash(project, identifier), its_digest)
    with sql.atomic():
        if not memory:
            keep_memory_off(project_id, its_digest)
        # With no row, memory is on already, and an id that was erased is not stored again.
        elif find_person(project_id, identifier):
            _save(EndUser(project=project, digest=its_digest, identifier=identifier), "identifier")
        action = Action.OPT_IN if memory else Action.OPT_OUT
        receipt = open_receipt(project_id, identifier, action, actor, sealed_digest=sealed)
        receipt.completed_at = receipt.created_at
        receipt.save(update_fields=["completed_at"])
        return receipt


def keep_memory_off(project_id: int, its_digest: str) -> None:
    person = EndUser(project_id=project_id, digest=its_digest, opted_out=True)
    _save(person)
    RecentTurn.drop_blocks(person.pk)


def _save(person: EndUser, *also: str) -> None:
    EndUser.objects.bulk_create(
        [person],
        update_conflicts=True,
        unique_fields=["project", "digest"],
        update_fields=["opted_out", *also],
    )


def _flip(project: Project, its_hash: str, text: str) -> str:
    """Seals a digest under the project's key, or opens it. A guess can be tested on a bare one."""
    pad = subject_hash(project, f"\0{its_hash}")
    return f"{int(text, 16) ^ int(pad, 16):064x}"


def latest_choices(project: Project, missing: Iterable[Receipt]) -> list[Receipt]:
    """Of receipts that the database lacks, each person's last choice, unless it has a later."""
    choices = (receipt for receipt in missing if receipt.action in CONSENT_ACTIONS)
    latest = {each.subject_hash: each for each in sorted(choices, key=lambda r: r.created_at)}
    stored = Receipt.objects.filter(project=project, action__in=CONSENT_ACTIONS)
    for its_hash, made_at in stored.values_list("subject_hash", "created_at").iterator():
        if its_hash in latest and latest[its_hash].created_at < made_at:
            del latest[its_hash]
    return list(latest.values())


def choose_again(project: Project, receipt: Receipt) -> None:
    its_digest = _flip(project, receipt.subject_hash, receipt.sealed_digest)
    with sql.atomic():
        if receipt.action == Action.OPT_OUT:
            keep_memory_off(project.pk, its_digest)
            return
        theirs = EndUser.objects.filter(project=project, digest=its_digest)
        # A row cannot be given back an id that is not known, so their next call makes a new one.
        theirs.filter(identifier="").update(digest=None)
        theirs.update(opted_out=False)
