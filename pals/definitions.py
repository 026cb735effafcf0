"""Creating, changing and deleting PALs."""

from collections.abc import Mapping
from typing import Any

from django.utils import timezone

from pals.legacy import ownership
from pals.models import Pal
from pals.models.pal import new_pal_id
from reliant import llm
from reliant.lib import sql
from reliant.lib.rows import locked
from reliant.projects.errors import Conflict, Invalid, Refusal


def find_pal(project_id: int, pal_id: str, field: str = "pal_id") -> Pal:
    pal = Pal.objects.filter(project_id=project_id, public_id=pal_id, is_active=True).first()
    if pal is None:
        raise Refusal("This project has no such PAL.", error=f"Invalid {field}")
    return pal


def check_model(spec: str) -> None:
    """Empty stands for the server's default."""
    try:
        if spec:
            llm.parse_model(spec)
    except ValueError as error:
        raise Invalid("model", f"Write it as provider:model. {error}") from None


def create_pal(project_id: int, fields: Mapping[str, Any]) -> Pal:
    """`fields` are the model's own. `public_id` may be an id that an integration already uses."""
    check_model(fields.get("model", ""))
    with sql.atomic():
        pal, created = Pal.objects.get_or_create(
            project_id=project_id,
            public_id=fields.get("public_id") or new_pal_id(),
            defaults={name: value for name, value in fields.items() if name != "public_id"},
        )
        if not created:
            raise Conflict("A PAL of this project, perhaps a deleted one, already has this id.")
        if fields.get("public_id"):
            ownership.settle_tags_named_for(pal)
        return pal


def lock_pal(pal: Pal) -> Pal:
    """The PAL as it is now, for a change that builds on its fields."""
    return locked(Pal.objects.filter(pk=pal.pk)).get()


def update_pal(pal: Pal, fields: Mapping[str, Any]) -> bool:
    """False if the fields were so already. Active conversations use the change at once."""
    changes = {name: value for name, value in fields.items() if getattr(pal, name) != value}
    if not changes:
        return False
    check_model(changes.get("model", ""))
    changes["updated_at"] = timezone.now()
    for name, value in changes.items():
        setattr(pal, name, value)
    with sql.atomic():
        pal.save(update_fields=list(changes))
    return True


def delete_pal(pal: Pal) -> None:
    """It stops answering. Its stores and conversations can still be read, exported and erased."""
    update_pal(pal, {"is_active": False})
