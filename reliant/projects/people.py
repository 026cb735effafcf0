"""Finding, creating and locking the row that everything personal hangs from."""

from collections.abc import Iterable

from django.db.models import QuerySet
from django.utils import timezone

from reliant.lib import sql
from reliant.lib.ids import digest
from reliant.projects.models import EndUser

# The update changes nothing: it makes an existing row come back too.
_ENSURE = """
INSERT INTO projects_enduser (project_id, identifier, digest, created_at)
VALUES (%(project)s, %(identifier)s, %(digest)s, %(now)s)
ON CONFLICT (project_id, digest) DO UPDATE SET identifier = excluded.identifier
RETURNING id
"""

# A write transaction on SQLite already excludes every other writer.
LOCK_PERSON = "SELECT id FROM projects_enduser WHERE id = %(person)s AND erased_at IS NULL" + (
    " FOR NO KEY UPDATE" if sql.POSTGRESQL else ""
)


def being_erased() -> QuerySet[EndUser]:
    """To exclude by: they are few and have an index, where a join would read every person."""
    return EndUser.objects.filter(erased_at__isnull=False)


def find_person(project_id: int, identifier: str) -> EndUser | None:
    return EndUser.objects.filter(project_id=project_id, digest=digest(identifier)).first()


def ensure_person(project_id: int, identifier: str) -> int:
    """The person's row id, made if need be. Inside a transaction, the row is then locked."""
    params = {
        "project": project_id,
        "identifier": identifier,
        "digest": digest(identifier),
        "now": timezone.now(),
    }
    return int(sql.write([_ENSURE], params)[0][0])


def ensure_people(project_id: int, identifiers: list[str]) -> dict[str, int]:
    """Their row ids, made if need be. Locks nobody, and leaves out anyone erased meanwhile."""
    people = [
        EndUser(project_id=project_id, identifier=identifier, digest=digest(identifier))
        for identifier in identifiers
    ]
    EndUser.objects.bulk_create(people, ignore_conflicts=True)
    found = EndUser.objects.filter(project_id=project_id, digest__in=[p.digest for p in people])
    return dict(found.values_list("identifier", "pk"))


def lock_person(person_id: int) -> bool:
    """Lock a person until the transaction ends. False if they were erased: then write nothing."""
    return bool(sql.fetch(LOCK_PERSON, {"person": person_id}))


def lock_those_present(person_ids: Iterable[int]) -> set[int]:
    """Lock several people, in the order of their ids. Returns those who have not been erased."""
    people = EndUser.objects.filter(pk__in=set(person_ids), erased_at=None).order_by("pk")
    return set(people.select_for_update(no_key=True).values_list("pk", flat=True))
