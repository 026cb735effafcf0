"""Legacy memory tags."""

from collections.abc import Iterable

from django.db.models import QuerySet

from memory import index_cache
from pals import locks, ownership
from pals.facts import check_text
from pals.models import MemoryTag, Origin, TagMemory
from pals.wording import fingerprint
from reliant.lib import sql
from reliant.lib.ids import digest
from reliant.projects.models import EndUser


def visible_tags() -> QuerySet[MemoryTag]:
    """All but those whose owner is being erased."""
    return MemoryTag.objects.filter(owner__erased_at=None)


def find_tag(project_id: int, name: str) -> MemoryTag | None:
    return visible_tags().filter(project_id=project_id, digest=digest(name)).first()


def _lock_or_create(project_id: int, name: str) -> MemoryTag:
    tag, _ = locks.locked(MemoryTag.objects.all()).get_or_create(
        project_id=project_id, digest=digest(name), defaults={"name": name}
    )
    if tag.owner_id and EndUser.objects.filter(pk=tag.owner_id, erased_at__isnull=False).exists():
        # The erasure still finds this row by its owner, and the name starts afresh.
        locks.same_row(tag).update(name="", digest=tag.pk)
        return _lock_or_create(project_id, name)
    return tag


def lock_tags(project_id: int, names: Iterable[str]) -> list[MemoryTag]:
    """The tags, made if need be. Lock their likely owners first, and settle each afterwards."""
    return [_lock_or_create(project_id, name) for name in sorted(set(names), key=digest)]


def ensure_tag(project_id: int, name: str) -> MemoryTag:
    """The tag, made if need be, with its owner. Inside a transaction, both are then locked."""
    with sql.atomic():
        ownership.lock_likely_owners(project_id, [name])
        [tag] = lock_tags(project_id, [name])
        ownership.settle_owner(tag)
        return tag


def add_memory(project_id: int, name: str, text: str) -> TagMemory:
    check_text(text)
    with sql.atomic():
        tag = ensure_tag(project_id, name)
        locks.note_change(tag)
        return TagMemory.objects.create(
            bucket=tag, text=text, fingerprint=fingerprint(text), origin=Origin.ADDED
        )


def delete_tag(tag: MemoryTag) -> None:
    """Its memories go with it. Its conversations stay, and those still active go on without it."""
    with sql.atomic():
        locks.lock_people([tag.owner_id])
        if locks.lock_bucket(tag):
            locks.same_row(tag).delete()
    index_cache.forget(("bucket", tag.pk))
