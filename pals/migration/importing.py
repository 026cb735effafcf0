"""Brings tags and their memories in from JSON Lines: the whole file, or none of it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, BinaryIO

from django.utils import timezone
from rest_framework import serializers

from pals import locks, ownership, tags
from pals.facts import MAX_FACT_CHARS
from pals.migration.apply import lock_participants, migrating
from pals.migration.proposals import named_in
from pals.migration.survey import batches
from pals.models import MemoryTag, Origin, Pal, TagMemory
from pals.models.buckets import new_memory_id
from pals.wording import fingerprint
from reliant.lib import jsonlines
from reliant.lib.ids import digest
from reliant.projects import fields
from reliant.projects.errors import Invalid

ORIGINS = [Origin.LEARNED.value, Origin.ADDED.value]


class _Origin(serializers.ChoiceField):
    def to_internal_value(self, data: Any) -> str:
        return super().to_internal_value(str(data).strip().lower())


class _Memory(serializers.Serializer[Any]):
    memory = fields.Text(max_length=MAX_FACT_CHARS)
    memory_id = fields.OwnId(required=False)
    created_at = fields.AnyJSON(required=False)
    origin = _Origin(
        ORIGINS, required=False, error_messages={"invalid_choice": "Must be learned or added."}
    )
    end_user_id = fields.Identifier(required=False)


class _Tag(serializers.Serializer[Any]):
    tag = fields.Identifier()


@dataclass(frozen=True)
class _Entry:
    line: int
    tag: str
    # None for a tag with no memories.
    memory: dict[str, Any] | None


@dataclass
class Imported:
    tags: int = 0
    memories: int = 0
    already_there: int = 0


def _given(record: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().lower(): value for key, value in record.items() if value is not None}


def _date(value: Any) -> datetime:
    try:
        moment = jsonlines.parse_time(value)
    except ValueError as error:
        raise Invalid("created_at", str(error)) from None
    # It would outrank whatever is said until then.
    if moment > timezone.now() + timedelta(days=1):
        raise Invalid("created_at", f"{value!r} is in the future.")
    return moment


def _memories(record: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if ("memory" in record) == ("memories" in record):
        raise Invalid("memory", 'Give either "memory", or a list as "memories".')
    listed = record.get("memories", [record])
    if not isinstance(listed, list):
        raise Invalid("memories", "Must be a list.")
    common = {key: record[key] for key in ("origin", "end_user_id") if key in record}
    for item in listed:
        given = _given(item) if isinstance(item, dict) else {"memory": item}
        memory = fields.validated(_Memory, common | given)
        if "created_at" in memory:
            memory["created_at"] = _date(memory["created_at"])
        yield memory


def _entries(file: BinaryIO) -> Iterator[_Entry]:
    line = 0
    for line, record in jsonlines.records(file):
        try:
            record = _given(record)
            name = fields.validated(_Tag, record)["tag"]
            memories = list(_memories(record))
        except Invalid as error:
            raise jsonlines.BadLine(line, error.message) from None
        yield from [_Entry(line, name, memory) for memory in memories] or [_Entry(line, name, None)]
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
    imported = Imported()
    with migrating(project_id, dry_run=dry_run):
        pals = {pal.public_id: pal for pal in Pal.objects.filter(project_id=project_id)}
        for batch in batches(_entries(file)):
            named = {(entry.memory or {}).get("end_user_id", "") for entry in batch} - {""}
            speakers = lock_participants(project_id, named)
            held = _ensure_tags(project_id, {entry.tag for entry in batch}, pals, imported)
            rows = [
                (entry.line, _row(held[entry.tag], entry.memory, origin, speakers))
                for entry in batch
                if entry.memory
            ]
            _add(new := _new_among(rows))
            imported.memories += len(new)
            imported.already_there += len(rows) - len(new)
            on_progress(len(rows))
    return imported


def _ensure_tags(
    project_id: int, names: set[str], pals: Mapping[str, Pal], imported: Imported
) -> dict[str, MemoryTag]:
    """What `tags.ensure_tag` does for one: each is made if need be, and locked."""
    wanted = MemoryTag.objects.filter(project_id=project_id, digest__in=[*map(digest, names)])
    locks.lock_people(wanted.values_list("owner_id", flat=True))
    for name in wanted.filter(owner__erased_at__isnull=False).values_list("name", flat=True):
        tags.ensure_tag(project_id, name)
    made, owners = [], {}
    for name in sorted(names.difference(wanted.values_list("name", flat=True))):
        made.append(tag := MemoryTag(project_id=project_id, name=name, digest=digest(name)))
        # Nobody has used it yet, so its name alone decides.
        if len(named := named_in(tag, pals)) == 1:
            [owners[name]] = named
    people = lock_participants(project_id, set(owners.values()))
    for tag in made:
        tag.owner_id = people.get(owners.get(tag.name, ""))
    MemoryTag.objects.bulk_create(made, ignore_conflicts=True)
    imported.tags += len(made)
    return {tag.name: tag for tag in locks.locked(wanted).order_by("digest")}


def _new_among(rows: Sequence[tuple[int, TagMemory]]) -> list[TagMemory]:
    """A memory is there already if its tag has the same text from the same speaker."""
    in_these = TagMemory.objects.filter(bucket_id__in={row.bucket_id for _, row in rows})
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


def _add(rows: Sequence[TagMemory]) -> None:
    TagMemory.objects.bulk_create(rows)
    locks.note_changes(MemoryTag.objects.filter(pk__in={row.bucket_id for row in rows}))
    for tag, speaker in {(row.bucket, row.speaker_id) for row in rows}:
        if tag.owner_id and speaker not in (None, tag.owner_id):
            ownership.settle_owner(tag, used_by=speaker)


def _row(
    tag: MemoryTag, memory: dict[str, Any], origin: str, speakers: dict[str, int]
) -> TagMemory:
    date = memory.get("created_at") or timezone.now()
    return TagMemory(
        bucket=tag,
        public_id=memory.get("memory_id") or new_memory_id(),
        text=memory["memory"],
        fingerprint=fingerprint(memory["memory"]),
        origin=memory.get("origin", origin),
        speaker_id=speakers.get(memory.get("end_user_id", "")),
        said_at=date,
        created_at=date,
    )
