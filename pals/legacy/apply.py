"""Carries out an operator's choices, for the commands and the dashboard alike.

A memory is copied, never moved, and each copy is noted, so that a repeat adds nothing. A tag is
deleted only when every current memory in it has been copied or knowingly skipped, and every
correction has reached the copies made before it.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from django.db import transaction

from memory import locks
from memory.models import Learning, LearningState, MemoryTag, Party
from pals.legacy import ownership, tags
from pals.legacy.cells import printable
from pals.legacy.choices import Choice
from pals.legacy.copying import copy_to_contexts, copy_to_stores
from pals.legacy.proposals import Action
from pals.legacy.report import MigrationRefused, Report
from pals.legacy.survey import Survey, survey_tags
from reliant.lib import sql
from reliant.lib.rows import batches, locked
from reliant.projects.models import Project
from reliant.projects.people import ensure_and_lock_people, opted_out


@contextmanager
def migrating(project_id: int, *, dry_run: bool = False) -> Iterator[Report]:
    """One transaction, undone if the report ends with a problem. A project's run one at a time."""
    with sql.atomic():
        locked(Project.objects.filter(pk=project_id)).get()
        report = Report()
        yield report
        if report.problems.count:
            raise MigrationRefused(report.problems)
        if dry_run:
            transaction.set_rollback(True)


def _participant_ids(project_id: int, participants: Collection[str]) -> dict[str, int]:
    people: dict[str, int] = {}
    for batch in batches(participants):
        people |= ensure_and_lock_people(project_id, batch)
    return people


def lock_and_survey(project_id: int, tag_ids: Collection[str]) -> dict[str, Survey]:
    """Those that still exist. Lock their owners and the participants first."""
    held = locks.lock_buckets(MemoryTag.objects.filter(pk__in=tag_ids))
    visible = set(tags.visible_tags().filter(pk__in=tag_ids).values_list("pk", flat=True))
    return survey_tags([tag for tag in held if tag.project_id == project_id and tag.pk in visible])


def apply_choices(
    project_id: int,
    decided: Sequence[tuple[Survey, Sequence[Choice]]],
    report: Report,
    *,
    delete_tags: bool = False,
    keep_shared: bool = False,
) -> dict[str, str]:
    """Call inside `migrating`. Returns why each tag that was to be deleted is kept, by its id."""
    copies = [each for _, choices in decided for each in choices if each.action != Action.SKIP]
    people = _participant_ids(project_id, {each.participant for each in copies} - {""})
    copies = _consented(copies, people, report)
    _settle_owners(project_id, decided, people, report, keep_shared)
    copy_to_stores(project_id, [each for each in copies if each.participant], people, report)
    copy_to_contexts([each for each in copies if not each.participant], report)

    unfinished = Learning.objects.filter(tag_id__in=[survey.tag.pk for survey, _ in decided])
    learning = set(unfinished.exclude(state=LearningState.DONE).values_list("tag_id", flat=True))
    kept = {}
    for survey, choices in decided:
        tag, seen = survey.tag, {each.memory.pk for each in choices}
        undecided = sum(m.pk not in seen and m.pk not in survey.copies for m in survey.current)
        report.tags += 1
        report.undecided += undecided
        report.skipped += sum(
            each.action == Action.SKIP and each.memory.pk not in survey.copies for each in choices
        )
        if tag.pk in learning:
            kept[tag.pk] = "a conversation is still open, or has not been learned yet"
        elif undecided:
            kept[tag.pk] = f"{undecided:,} of its memories are neither migrated nor decided on"
        elif corrections := _corrections_left(survey, choices):
            kept[tag.pk] = (
                f"{corrections:,} of its memories were corrected after being migrated, and a copy "
                "still has the old wording. A new plan lists those copies"
            )
        if tag.pk in kept:
            outcome = "is not deleted" if delete_tags else "has more to migrate"
            report.notes.add(f"{printable(tag.name)} {outcome}: {kept[tag.pk]}.")
    if not delete_tags:
        return {}
    tags.delete_tags(done := [survey.tag for survey, _ in decided if survey.tag.pk not in kept])
    report.tags_deleted += len(done)
    return kept


def _consented(copies: list[Choice], people: Mapping[str, int], report: Report) -> list[Choice]:
    """Nothing is copied to someone who has opted out, and nothing of theirs to anyone."""

    def concerned(choice: Choice) -> set[int]:
        rows = people.get(choice.participant), choice.memory.speaker_id, choice.survey.tag.owner_id
        return set(filter(None, rows))

    refusing: set[int] = set()
    for batch in batches({person for choice in copies for person in concerned(choice)}):
        refusing.update(opted_out().filter(pk__in=batch).values_list("pk", flat=True))
    allowed = []
    for choice in copies:
        if choice.is_done or refusing.isdisjoint(concerned(choice)):
            allowed.append(choice)
        else:
            report.problems.add(
                f"{choice.label}: It is from or for someone who has turned memory off. Choose skip."
            )
    return allowed


def _corrections_left(survey: Survey, choices: Iterable[Choice]) -> int:
    """A skip does not settle one: a plan may say skip only because the memory was migrated once."""
    done = {(each.memory.pk, each.relationship) for each in choices if each.action != Action.SKIP}
    return sum(
        any((pk, place) not in done for place in places) for pk, places in survey.outdated.items()
    )


def _recipients(survey: Survey, choices: Iterable[Choice]) -> dict[int, set[str]]:
    """Who each memory has gone to, now or before. A PAL's context counts as "", everyone."""
    recipients = {pk: {who for who, _ in places} for pk, places in survey.copies.items()}
    for choice in choices:
        if choice.action != Action.SKIP:
            recipients.setdefault(choice.memory.pk, set()).add(choice.participant)
    return recipients


def _settle_owners(
    project_id: int,
    decided: Sequence[tuple[Survey, Sequence[Choice]]],
    people: Mapping[str, int],
    report: Report,
    keep_shared: bool,
) -> None:
    """A tag that went whole to one person, with no sign of anyone else in it, becomes theirs."""
    confirmed, given = [], {}
    readings = ownership.readings(project_id, [survey.tag.name for survey, _ in decided])
    for survey, choices in decided:
        tag, recipients = survey.tag, _recipients(survey, choices)
        named = {reading.participant for reading in readings[tag.name]}
        everyone = survey.people.union(*recipients.values())
        is_whole = bool(recipients) and all(memory.pk in recipients for memory in survey.current)
        if is_whole and len(everyone) == 1 and (person := everyone.pop()) in people:
            if survey.owner:
                confirmed.append(tag.pk)
            elif not keep_shared and named <= {person}:
                given[tag] = people[person]
                report.notes.add(
                    f"{printable(tag.name)} went whole to {printable(person)}, so it and its "
                    "conversations are exported and erased with them."
                )
        elif tag.migrated_whole and survey.owner not in named:
            others = {each.participant for each in choices if each.action != Action.SKIP}
            if others := others - {survey.owner, ""}:
                _share_again(tag, people[others.pop()])
                report.notes.add(f"{printable(tag.name)} counts as shared again.")
    MemoryTag.objects.filter(pk__in=confirmed).update(migrated_whole=True)
    ownership.give_whole_tags(given)


def _share_again(tag: MemoryTag, second_person: int) -> None:
    """Only a migration made it one person's, and now a migration says otherwise."""
    their_other_tags = MemoryTag.objects.filter(owner_id=tag.owner_id).exclude(pk=tag.pk)
    unnamed = tag.conversations.filter(thread__end_user=None).exclude(tags__in=their_other_tags)
    Party.objects.filter(thread__in=unnamed.values("pk"), end_user_id=tag.owner_id or 0).delete()
    ownership.settle_owners(tag.project_id, [tag], user_id=second_person)
