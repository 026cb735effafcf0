"""Brings tags and their memories in from JSON Lines: the whole file, or none of it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, BinaryIO, NamedTuple

from django.utils import timezone
from rest_framework import serializers

from memory import locks
from memory.cutting import cut
from memory.facts import MAX_FACT_CHARS
from memory.models import MemoryTag, Origin, TagMemory
from memory.models.buckets import new_memory_id
from memory.serializers import MAX_CLOCK_LEAD
from memory.wording import fingerprint
from pals.legacy import ownership, tags
from pals.legacy.apply import migrating
from pals.legacy.people import People, lock_everyone
from pals.legacy.table_statistics import with_fresh_statistics
from reliant.lib import dates, jsonlines
from reliant.lib.ids import digest
from reliant.lib.masking import Maskers
from reliant.lib.rows import SortedRows, batches
from reliant.projects import fields, ignored
from reliant.projects.errors import Invalid
from reliant.projects.masking import maskers_for
from reliant.projects.people import ensure_and_lock_people, opted_out_among

_FIELDS = ("memory", "memory_id", "created_at", "origin", "end_user_id")
ORIGINS = [Origin.LEARNED.value, Origin.ADDED.value]


class _Origin(serializers.ChoiceField):
    def to_internal_value(self, data: Any) -> str:
        return super().to_internal_value(str(data).strip().lower())


class _Common(fields.Shape):
    """What a line can say once for all of its memories."""

    origin = _Origin(
        ORIGINS, required=False, error_messages={"invalid_choice": "Must be learned or added."}
    )
    end_user_id = fields.Identifier(required=False)


class _Memory(_Common):
    memory = fields.Text(max_length=MAX_FACT_CHARS)
    memory_id = fields.OwnId(required=False)
    created_at = fields.AnyJSON(required=False)


class _Line(_Common):
    ignored = ignored.IMPORTED_TAG

    tag = fields.Identifier()


class _LineOfOne(_Line, _Memory):
    pass


class _LineOfMany(_Line):
    advice = dict.fromkeys(("memory_id", "created_at"), "Give it on each of the memories.")

    memories = fields.AnyJSON()


class _Entry(NamedTuple):
    """A memory. They sort in the order that their tags are locked in, and then as in the file."""

    digest: str
    line: int
    place: int
    tag: str
    # Empty for a tag with no memories.
    text: str
    # Each of these is empty where the file does not say.
    memory_id: str
    created_at: str
    origin: str
    speaker: str


@dataclass
class Imported:
    tags: int = 0
    memories: int = 0
    already_there: int = 0
    # Memories of people who have opted out.
    left_out: int = 0
    masked: dict[str, int] = field(default_factory=dict)


def _given(record: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in record.items() if value is not None}


def _date(value: Any) -> datetime:
    try:
        moment = dates.parse_time(value)
    except ValueError as error:
        raise Invalid("created_at", str(error)) from None
    # It would outrank whatever is said until then.
    if moment > timezone.now() + MAX_CLOCK_LEAD:
        raise Invalid("created_at", f"{value!r} is in the future.")
    return moment


def _checked_line(record: dict[str, Any]) -> dict[str, Any]:
    if ("memory" in record) == ("memories" in record):
        raise Invalid("memory", 'Give either "memory", or a list as "memories".')
    return fields.validated(_LineOfOne if "memory" in record else _LineOfMany, record)


def _memories(record: dict[str, Any]) -> Iterator[dict[str, Any]]:
    listed = record.get("memories", [{key: record[key] for key in _FIELDS if key in record}])
    if not isinstance(listed, list):
        raise Invalid("memories", "Must be a list.")
    common = {key: record[key] for key in ("origin", "end_user_id") if key in record}
    for item in listed:
        given = _given(item) if isinstance(item, dict) else {"memory": item}
        memory = fields.validated(_Memory, common | given)
        if "created_at" in memory:
            memory["created_at"] = _date(memory["created_at"]).isoformat()
        yield memory


def _entries(file: BinaryIO, maskers: Maskers) -> Iterator[_Entry]:
    line = 0
    for line, record in jsonlines.records(file):
        try:
            record = _checked_line(_given(record))
            name, memories = record["tag"], list(_memories(record))
        except Invalid as error:
            raise jsonlines.BadLine(line, error.message) from None
        key = digest(name)
        for place, memory in enumerate(memories or [{}]):
            entry = _Entry(key, line, place, name, *(memory.get(each, "") for each in _FIELDS))
            yield entry._replace(text=cut(maskers.of(name).text(entry.text), MAX_FACT_CHARS))
    if not line:
        raise jsonlines.BadLine(1, "The file is empty.")


def import_tags(
    project_id: int,
    file: BinaryIO,
    *,
    origin: str = Origin.LEARNED,
    dry_run: bool = False,
    on_progress: Callable[[int], object] = lambda memories: None,
) -> Imported:
    """`origin` is for memories that state none. Raises `BadLine`."""
    imported, maskers = Imported(), maskers_for(project_id)
    with SortedRows(len(_Entry._fields)) as entries:
        entries.add(_entries(file, maskers))
        imported.masked = maskers.counts
        with migrating(project_id, dry_run=dry_run):
            lock_everyone(project_id, _people_concerned(project_id, entries))
            for batch in with_fresh_statistics(batches(map(_Entry._make, entries))):
                wanted = _without_opted_out(project_id, batch)
                imported.left_out += len(batch) - len(wanted)
                _import_batch(project_id, wanted, origin, imported)
                on_progress(sum(bool(entry.text) for entry in batch))
    return imported


def _people_concerned(project_id: int, entries: SortedRows) -> Iterator[People]:
    for batch in batches(map(_Entry._make, entries)):
        expected, owners = ownership.likely_owners(project_id, {entry.tag for entry in batch})
        yield People({*expected.values(), *(entry.speaker for entry in batch)} - {""}, owners)


def _without_opted_out(project_id: int, batch: Sequence[_Entry]) -> list[_Entry]:
    their_tags = ownership.opted_out_owners(project_id, {entry.tag for entry in batch})
    speakers = opted_out_among(project_id, {entry.speaker for entry in batch})
    return [each for each in batch if each.tag not in their_tags and each.speaker not in speakers]


def _import_batch(
    project_id: int, batch: Sequence[_Entry], origin: str, imported: Imported
) -> None:
    digests = {entry.digest for entry in batch}
    ours = MemoryTag.objects.filter(project_id=project_id, digest__in=digests)
    older = set(ours.values_list("pk", flat=True))
    held = {tag.name: tag for tag in tags.ensure_tags(project_id, {entry.tag for entry in batch})}
    speakers = ensure_and_lock_people(project_id, {entry.speaker for entry in batch} - {""})
    rows = [
        (entry.line, _row(held[entry.tag], entry, origin, speakers))
        for entry in batch
        if entry.text
    ]
    new = _new_among(rows, older)
    TagMemory.objects.bulk_create(new)
    locks.note_changes(MemoryTag.objects.filter(pk__in={row.bucket_id for row in new}))
    by_others = defaultdict(set)
    for row in new:
        if row.bucket.owner_id and row.speaker_id not in (None, row.bucket.owner_id):
            by_others[row.speaker_id].add(row.bucket)
    for speaker, person_id in speakers.items():
        if intruded := by_others.get(person_id):
            ownership.settle_owners(project_id, intruded, ownership.Use(speaker), person_id)
    imported.tags += sum(tag.pk not in older for tag in held.values())
    imported.memories += len(new)
    imported.already_there += len(rows) - len(new)


def _new_among(rows: Sequence[tuple[int, TagMemory]], older_tags: set[str]) -> list[TagMemory]:
    """A memory is there already if its tag has the same text from the same speaker."""
    in_these = TagMemory.objects.filter(bucket_id__in=older_tags)
    same_id = in_these.filter(public_id__in={row.public_id for _, row in rows})
    same_words = in_these.filter(fingerprint__in={row.fingerprint for _, row in rows})
    ids = set(same_id.values_list("bucket_id", "public_id"))
    said: set[tuple[str, str, int | None]]
    said = set(same_words.values_list("bucket_id", "text", "speaker_id"))
    new = []
    for line, row in rows:
        if (row.bucket_id, row.text, row.speaker_id) in said:
            continue
        if (row.bucket_id, row.public_id) in ids:
            problem = f"memory_id: Another memory of this tag has the id {row.public_id}."
            raise jsonlines.BadLine(line, problem)
        ids.add((row.bucket_id, row.public_id))
        said.add((row.bucket_id, row.text, row.speaker_id))
        new.append(row)
    return new


def _row(tag: MemoryTag, entry: _Entry, origin: str, speakers: dict[str, int]) -> TagMemory:
    date = datetime.fromisoformat(entry.created_at) if entry.created_at else timezone.now()
    return TagMemory(
        bucket=tag,
        public_id=entry.memory_id or new_memory_id(),
        text=entry.text,
        fingerprint=fingerprint(entry.text),
        origin=entry.origin or origin,
        speaker_id=speakers.get(entry.speaker),
        said_at=date,
        created_at=date,
    )
