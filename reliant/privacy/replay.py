"""Applies a file of receipts again, after a backup has been restored."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain
from typing import Any, BinaryIO

from django.utils import timezone

from memory.models import MemoryTag
from pals.legacy.ownership import splits
from pals.models import Pal
from reliant.lib import sql
from reliant.lib.rows import batches
from reliant.privacy.consent import choose_again, latest_choices
from reliant.privacy.erasure import begin_erasure, begin_erasure_of_ties, finish_erasures
from reliant.privacy.models import Action, Receipt
from reliant.privacy.receipt_file import read_lines
from reliant.privacy.receipts import Actor, key_id, subject_hash
from reliant.privacy.subjects import find_subject
from reliant.privacy.ties import Ties, merged, still_here
from reliant.privacy.unattributed import Leftover, in_shared_tags
from reliant.projects.errors import NotFound, Refusal
from reliant.projects.models import EndUser, Project


@dataclass
class Replayed:
    already_here: int = 0
    restored: int = 0
    # The new receipts. A dry run makes none.
    erasures: list[Receipt] = field(default_factory=list)
    people: int = 0
    # People whose last choice about memory the backup lacked.
    choices: int = 0
    # People with a matching id who first appeared after the receipt, and so are left alone.
    came_back: int = 0
    # The project and what to check there, by the id of a new or a restored receipt.
    leftovers: dict[str, tuple[int, list[Leftover]]] = field(default_factory=dict)
    # Receipts of an earlier release, which say that tags were erased and not which.
    without_ties: list[Receipt] = field(default_factory=list)
    # How many receipts name each project that this database does not have.
    unknown_projects: Counter[str] = field(default_factory=Counter)
    # By receipt. A later release may record more to erase, under names that this one lacks.
    unknown_names: dict[str, list[str]] = field(default_factory=dict)


def replay_receipts(file: BinaryIO, actor: Actor, *, dry_run: bool = False) -> Replayed:
    """Erase again those whom a backup brought back, and restore opt-outs and the receipts.

    A receipt that the database holds is already reflected in it. Each is therefore restored last,
    so that a replay can be repeated, also after it was cut off. One with unknown names is acted on
    as far as it is understood, and not restored, so that a later release can do the rest.
    """
    result = Replayed()
    missing = _missing_receipts(file, result)
    for project, receipts in missing.items():
        for identifier, its_hash, ties in _brought_back(project, receipts, result):
            result.people += 1
            if not dry_run:
                result.erasures.append(
                    begin_erasure(project.pk, identifier, actor, ties)
                    if identifier
                    else begin_erasure_of_ties(project.pk, its_hash, actor, ties)
                )
        for choice in latest_choices(project, receipts):
            result.choices += 1
            if not dry_run:
                choose_again(project, choice)
        understood = [each for each in receipts if each.pk not in result.unknown_names]
        result.restored += len(understood)
        for batch in batches([] if dry_run else understood):
            with sql.atomic():
                Receipt.objects.bulk_create(batch, ignore_conflicts=True)
    if not dry_run:
        # The backup may also have been taken in the middle of an erasure.
        unfinished = Receipt.objects.filter(action=Action.ERASE, completed_at=None)
        finish_erasures(list(unfinished), patience=math.inf)
    _note_what_to_check(list(chain.from_iterable(missing.values())), result)
    return result


def _note_what_to_check(restored: list[Receipt], result: Replayed) -> None:
    """A backup may not show that someone had to do with a shared tag. Their receipt does."""
    listed: dict[str, set[str]] = defaultdict(set)
    for receipt in result.erasures:
        result.leftovers[receipt.pk] = (receipt.project_id, receipt.unattributed)
        listed[receipt.subject_hash] |= {each["id"] for each in receipt.unattributed}
    for receipt in restored:
        if receipt.action != Action.ERASE:
            continue
        if receipt.ties is None and receipt.counts.get("tags"):
            result.without_ties.append(receipt)
        tags = {*Ties(**receipt.ties or {}).shared_tags, *(e["id"] for e in receipt.unattributed)}
        found = in_shared_tags(receipt.project_id, tags - listed[receipt.subject_hash])
        result.leftovers[receipt.pk] = (receipt.project_id, list(found))


def _receipts_in(file: BinaryIO, result: Replayed) -> Iterator[tuple[Project, dict[str, Any]]]:
    """The fields of each receipt whose project is here."""
    projects = {key_id(project): project for project in Project.objects.all()}
    names = {project.name for project in projects.values()}
    for number, line in read_lines(file):
        name, project = line.pop("project"), projects.get(line.pop("key_id"))
        if project is None and name in names:
            raise Refusal(
                f"Line {number}: The project {name!r} here has another receipt key, so it is not "
                "the one that made this receipt. Nothing was changed."
            )
        if line["created_at"] > timezone.now():
            raise Refusal(
                f"Line {number}: created_at is in the future. Check the file and this machine's "
                "clock. Nothing was changed."
            )
        if project is None:
            result.unknown_projects[name] += 1
        else:
            yield project, line


def _missing_receipts(file: BinaryIO, result: Replayed) -> dict[Project, list[Receipt]]:
    """Reads the whole file first, so that a fault in any line changes nothing."""
    missing: dict[Project, dict[str, Receipt]] = {}
    for batch in batches(_receipts_in(file, result)):
        stored = Receipt.objects.filter(pk__in=[line["id"] for _, line in batch])
        here = set(stored.values_list("pk", flat=True))
        for project, line in batch:
            if line["id"] in here:
                result.already_here += 1
                continue
            if unknown := line.pop("unknown"):
                result.unknown_names[line["id"]] = unknown
            missing.setdefault(project, {})[line["id"]] = Receipt(project=project, **line)
    if not (missing or result.already_here or result.unknown_projects):
        raise Refusal("The file holds no receipts. If there were some, their export failed.")
    return {project: list(receipts.values()) for project, receipts in missing.items()}


def _known_ids(project: Project) -> Iterable[tuple[str, datetime]]:
    """Every id that may stand for someone, with a time at which it already did."""
    people = EndUser.objects.filter(project=project, erased_at=None)
    yield from people.values_list("identifier", "created_at").iterator()
    pal_ids = set(Pal.objects.filter(project=project).values_list("public_id", flat=True))
    unowned = MemoryTag.objects.filter(project=project, owner=None, seen_shared=False)
    for name, created_at in unowned.values_list("name", "created_at").iterator():
        for ending, participant in splits(name).items():
            if ending in pal_ids:
                yield participant, created_at


def _brought_back(
    project: Project, receipts: list[Receipt], result: Replayed
) -> Iterator[tuple[str | None, str, Ties]]:
    """The id, hash and ties of each person to erase. With no id, only their ties are here."""
    erasures = defaultdict(list)
    for receipt in receipts:
        if receipt.action == Action.ERASE:
            erasures[receipt.subject_hash].append(receipt)
    if not erasures:
        return
    known: dict[str, tuple[str, datetime]] = {}
    for identifier, since in _known_ids(project):
        if (its_hash := subject_hash(project, identifier)) in erasures:
            # A row decides before a tag's name does.
            known.setdefault(its_hash, (identifier, since))
    for its_hash, theirs in erasures.items():
        ties = merged(Ties(**receipt.ties or {}) for receipt in theirs)
        if its_hash in known and _stands_for_someone(project, known[its_hash][0]):
            identifier, since = known[its_hash]
            if since <= max(receipt.created_at for receipt in theirs):
                yield identifier, its_hash, ties
                continue
            result.came_back += 1
        if any(still_here(project.pk, ties)):
            yield None, its_hash, ties


def _stands_for_someone(project: Project, identifier: str) -> bool:
    try:
        find_subject(project.pk, identifier)
    except NotFound:
        return False  # The tag that has their name is a shared one.
    return True
