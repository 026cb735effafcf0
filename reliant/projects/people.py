"""Finding, creating and locking the row that everything personal hangs from.

People are locked in the order of their ids, and then new ones are made in that of their digests.
"""

from collections.abc import Collection, Iterable

from django.db.models import Q, QuerySet
from django.utils import timezone

from reliant.lib import sql
from reliant.lib.ids import digest
from reliant.lib.rows import locked
from reliant.projects.errors import Conflict
from reliant.projects.models import EndUser

# The update changes nothing: it makes an existing row come back too.
_ENSURE = """
INSERT INTO projects_enduser (project_id, identifier, digest, created_at)
VALUES (%(project)s, %(identifier)s, %(digest)s, %(now)s)
ON CONFLICT (project_id, digest) DO UPDATE SET erased_at = NULL
RETURNING id
"""


def being_erased() -> QuerySet[EndUser]:
    """To exclude by: they are few and have an index, where a join would read every person."""
    return EndUser.objects.filter(erased_at__isnull=False)


def opted_out() -> QuerySet[EndUser]:
    return EndUser.objects.filter(opted_out=True)


def opted_out_among(project_id: int, identifiers: Iterable[str]) -> dict[str, int]:
    """The row id of each that has opted out. It goes by digests, since the row may have no id."""
    named = {digest(identifier): identifier for identifier in identifiers}
    rows = opted_out().filter(project=project_id, digest__in=named).values_list("digest", "pk")
    return {named[str(key)]: pk for key, pk in rows}


def is_opted_out(project_id: int, identifier: str) -> bool:
    return bool(opted_out_among(project_id, [identifier]))


def refuse_if_opted_out(person: int | None) -> None:
    """Call with them locked, before adding to their memory."""
    if person and opted_out().filter(pk=person).exists():
        raise Conflict("This person has turned memory off, so nothing was stored.")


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


def lock_people(ids: Iterable[int | None]) -> bool:
    """Until the transaction ends. False if any has been erased: then add nothing for them."""
    wanted = {person for person in ids if person is not None}
    marks = locked(EndUser.objects.filter(pk__in=wanted)).values_list("erased_at", flat=True)
    return list(marks) == [None] * len(wanted)


def lock_to_store(person: int) -> bool:
    """The same, and also False if they have opted out."""
    marks = locked(EndUser.objects.filter(pk=person)).values_list("erased_at", "opted_out")
    return list(marks) == [(None, False)]


def locking_people(ids: str) -> str:
    """The lock for a hand-written statement: a query for `id`, `erased_at` and `opted_out`."""
    # A write transaction on SQLite already excludes every other writer.
    lock = " ORDER BY id FOR NO KEY UPDATE" if sql.POSTGRESQL else ""
    return f"SELECT id, erased_at, opted_out FROM projects_enduser WHERE id IN ({ids}){lock}"


def ensure_and_lock_people(
    project_id: int, identifiers: Collection[str], also: Collection[int] = ()
) -> dict[str, int]:
    """The row id of each identifier, made if need be. `also` are the ids of more people to lock."""
    missing = {digest(identifier): identifier for identifier in identifiers}
    wanted = Q(project_id=project_id, digest__in=list(missing)) | Q(pk__in=also)
    found = locked(EndUser.objects.filter(wanted)).values_list("digest", "pk")
    people = {missing.pop(key): pk for key, pk in found if key in missing}
    made = EndUser.objects.bulk_create(
        [
            EndUser(project_id=project_id, identifier=missing[key], digest=key)
            for key in sorted(missing)
        ],
        # The update changes nothing: it locks and returns someone who was made just now.
        update_conflicts=True,
        unique_fields=["project", "digest"],
        update_fields=["erased_at"],
    )
    return people | {person.identifier: person.pk for person in made}
