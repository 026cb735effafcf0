"""Projects and their API keys. Only a key's digest is stored."""

import secrets
from collections.abc import Mapping
from time import monotonic, sleep, time
from typing import Any, NamedTuple

from django.db import transaction
from django.utils import timezone

from reliant.lib import sql
from reliant.lib.ids import digest
from reliant.lib.masking import KINDS
from reliant.projects import allowed_models
from reliant.projects.errors import Conflict, Invalid, Refusal
from reliant.projects.fields import Identifier, Shape, validated
from reliant.projects.models import ApiKey, KeyBinding, Project
from reliant.projects.people import ensure_person
from reliant.projects.permissions import BOUND_KEY, MANAGING_KEY, PLAIN_KEY, Permission

_FIND_KEY = """
SELECT k.id, k.project_id, rate_limit, allowed_models, person.id, can_manage
FROM projects_apikey k JOIN projects_project project ON project.id = k.project_id
LEFT JOIN projects_keybinding binding ON binding.key_id = k.id
LEFT JOIN projects_enduser person ON person.id = binding.end_user_id
WHERE k.digest = %(digest)s AND revoked_at IS NULL AND person.erased_at IS NULL
"""
# The minute never goes back, or a server whose clock is behind would start the count again.
_COUNT_REQUEST = """
UPDATE projects_apikey
SET rate_count = CASE WHEN rate_minute < %(minute)s THEN 1 ELSE rate_count + 1 END,
    rate_minute = CASE WHEN rate_minute < %(minute)s THEN %(minute)s ELSE rate_minute END
WHERE id = %(key)s AND (rate_minute < %(minute)s OR rate_limit IS NULL OR rate_count < rate_limit)
RETURNING id
"""

# A process trusts what it read of a key for this long. Whatever changes a key waits as long before
# it reports success, so by then no server anywhere acts on the old row.
LEASE_SECONDS = 0.2


class Caller(NamedTuple):
    key_id: int
    project_id: int
    rate_limit: int | None
    # The project's, for `allowed_models.check_allowed`.
    allowed_models: str
    # The row id of the person whom the key is bound to.
    person: int | None
    can_manage: bool

    @property
    def permissions(self) -> frozenset[Permission]:
        if self.person is not None:
            return BOUND_KEY
        return MANAGING_KEY if self.can_manage else PLAIN_KEY


# By digest, with the end of the lease. Only real keys get in, so callers cannot make it grow.
_leased: dict[str, tuple[Caller, float]] = {}


class _Whose(Shape):
    end_user_id = Identifier()


def _checked_name(name: str) -> str:
    name = name.strip()
    if not 1 <= len(name) <= 100 or not name.isprintable():
        raise Invalid("name", "Give 1 to 100 printable characters.")
    return name


def create_project(name: str) -> tuple[Project, str]:
    """Returns the project and its first key, which can manage it."""
    name = _checked_name(name)
    with sql.atomic():
        project, created = Project.objects.get_or_create(name=name)
        if not created:
            raise Conflict(f"A project named {name!r} exists. Make more keys in the dashboard.")
        return project, create_key(project, name="First key", can_manage=True)[1]


def update_project(project: Project, changes: Mapping[str, Any]) -> None:
    """Its name, retention, models, masking or members. Other columns have their own keepers."""
    columns = {name: value for name, value in changes.items() if name != "members"}
    if "name" in columns:
        columns["name"] = _checked_name(columns["name"])
    if "allowed_models" in columns:
        columns["allowed_models"] = allowed_models.cleaned(columns["allowed_models"])
    if "masked_kinds" in columns:
        columns["masked_kinds"] = " ".join(
            kind for kind in KINDS if kind in changes["masked_kinds"]
        )
    with sql.atomic():
        Project.objects.filter(pk=project.pk).update(**columns)
        if "allowed_models" in columns:
            _outwait_leases()
        if "members" in changes:
            project.members.set(changes["members"])


def create_key(
    project: Project,
    *,
    name: str = "",
    can_manage: bool = False,
    rate_limit: int | None = None,
    end_user_id: str | None = None,
) -> tuple[ApiKey, str]:
    """Returns the row and the key itself, which cannot be shown again.

    With `end_user_id`, it reaches that person's profile and nothing else.
    """
    if end_user_id is not None:
        end_user_id = validated(_Whose, {"end_user_id": end_user_id})["end_user_id"]
        if can_manage:
            raise Invalid("end_user_id", "A key that is bound to one person cannot manage.")
    secret = f"rel_{secrets.token_hex(16)}"
    with sql.atomic():
        key = ApiKey.objects.create(
            project=project,
            name=name,
            digest=digest(secret),
            prefix=secret[:8],
            can_manage=can_manage,
            rate_limit=rate_limit,
        )
        if end_user_id is not None:
            KeyBinding.objects.create(key=key, end_user_id=ensure_person(project.pk, end_user_id))
    return key, secret


def update_key(key: ApiKey, changes: Mapping[str, Any]) -> None:
    """Its name or rate limit."""
    ApiKey.objects.filter(pk=key.pk).update(**changes)
    _outwait_leases()


def revoke_key(key: ApiKey) -> None:
    ApiKey.objects.filter(pk=key.pk, revoked_at=None).update(revoked_at=timezone.now())
    _outwait_leases()


def _outwait_leases() -> None:
    transaction.on_commit(lambda: sleep(LEASE_SECONDS))


def find_caller(secret: str) -> Caller | None:
    # A lease runs from before the read, which may be slow to come back.
    key, now = digest(secret), monotonic()
    caller, until = _leased.get(key, (None, now))
    if now < until:
        return caller
    rows = sql.fetch(_FIND_KEY, {"digest": key})
    if not rows:
        return None
    caller = Caller(*rows[0])
    _leased[key] = caller, now + LEASE_SECONDS
    return caller


def count_against_rate_limit(caller: Caller) -> None:
    minute, second = divmod(int(time()), 60)
    if not sql.write([_COUNT_REQUEST], {"key": caller.key_id, "minute": minute}):
        raise Refusal(
            f"This key is limited to {caller.rate_limit} requests a minute.",
            error="Too Many Requests",
            status=429,
            retry_after=60 - second,
        )
