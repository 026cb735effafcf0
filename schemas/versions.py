"""Creating, changing, finding and deleting schemas. Arguments come checked by the serializers."""

import secrets
from collections.abc import Mapping, Sequence
from typing import Any

from django.db.models import QuerySet
from django.utils.text import slugify

from reliant.lib import jsontext, sql
from reliant.lib.rows import locked
from reliant.projects.errors import Conflict, Invalid, NotFound
from reliant.projects.models import Project
from schemas.models import Schema, SchemaVersion
from schemas.validation import BadDefinition, Validator, check_definition

MEMORY_SETTINGS = ("memory_enabled", "memory_window", "memory_recall", "memory_profile")
CONTENT = (
    "name",
    "description",
    "definition",
    "system_prompt",
    "examples",
    "safe_fallback",
    "fallback_providers",
    "quality_criteria",
    "quality_threshold",
)


def active_versions(project_id: int) -> QuerySet[SchemaVersion]:
    versions = SchemaVersion.objects.filter(project_id=project_id, schema__is_active=True)
    return versions.select_related("schema")


def labels_only() -> QuerySet[SchemaVersion]:
    """For lists that only name a version, whose other columns can be large."""
    return SchemaVersion.objects.only("schema", "public_id", "name", "number")


def find_version(project_id: int, schema_id: str) -> SchemaVersion:
    """The version with this id, or the latest of the schema with this slug."""
    versions = active_versions(project_id)
    version = (
        versions.filter(public_id=schema_id).first()
        or versions.filter(schema__slug=schema_id).order_by("-number").first()
    )
    if version is None:
        raise NotFound("Schema")
    return version


def versions_named(project_id: int, schema_id: str) -> dict[str, int]:
    """For filters: the version with this id, or all with this slug, deleted schemas included.

    Maps each one's row id to its schema's.
    """
    own = SchemaVersion.objects.filter(project_id=project_id).values_list("pk", "schema_id")
    return dict(own.filter(public_id=schema_id) or own.filter(schema__slug=schema_id))


def create_schema(project_id: int, fields: Mapping[str, Any]) -> SchemaVersion:
    """Make a schema or, if its slug is in use, that schema's next version.

    With no slug, an identical version is returned if there is one, so that its memory stays in use.
    """
    draft = checked_draft(fields, project_id=project_id)
    with sql.atomic():
        _lock(project_id)
        if not fields.get("slug") and (same := identical_version(project_id, fields)):
            _apply_settings(same.schema, fields)
            return same
        slug = fields.get("slug") or _unused_slug(project_id, draft.name)
        draft.public_id = fields.get("id") or draft.id
        _check_names_are_free(project_id, slug, draft.public_id)
        schema, _ = Schema.objects.get_or_create(project_id=project_id, slug=slug, is_active=True)
        settings_changed = _apply_settings(schema, fields)
        latest = schema.latest
        if settings_changed and not fields.get("id") and latest and _same_content(draft, latest):
            return find_version(project_id, latest.public_id)
        return _add_version(schema, draft)


def identical_version(project_id: int, fields: Mapping[str, Any]) -> SchemaVersion | None:
    """The newest with this content, and this id if one is given, of the oldest such schema."""
    draft = _draft(fields)
    alike = active_versions(project_id).filter(name=draft.name, definition=draft.definition)
    if fields.get("id"):
        alike = alike.filter(public_id=fields["id"])
    ids = alike.order_by("schema_id", "-number").values_list("pk", flat=True)
    # One at a time, since they can be large.
    return next((each for pk in ids if _same_content(draft, each := alike.get(pk=pk))), None)


def update_schema(
    base: SchemaVersion, changes: Mapping[str, Any], *, pinned: bool = False
) -> SchemaVersion:
    """Make the next version from `base` and the changes. Memory settings alone make none.

    If a newer version has been saved meanwhile, they apply to that one, unless `pinned`.
    """
    while True:
        # Slow, and so outside the lock.
        draft = checked_draft(changes, base)
        draft.public_id = draft.id
        with sql.atomic():
            _lock(base.project_id)
            base = find_version(base.project_id, base.public_id)
            schema = base.schema
            is_latest = schema.latest_id == base.pk
            if is_latest or pinned:
                _apply_settings(schema, changes)
                if changes.keys().isdisjoint(CONTENT) or (is_latest and _same_content(draft, base)):
                    return base
                return _add_version(schema, draft)
            base = schema.versions.get(pk=schema.latest_id)


def delete_schema(schema: Schema) -> None:
    """Deactivate every version. The memory stays, to be read, exported and erased."""
    with sql.atomic():
        _lock(schema.project_id)
        Schema.objects.filter(pk=schema.pk).update(is_active=False)


def checked_draft(
    fields: Mapping[str, Any], base: SchemaVersion | None = None, project_id: int | None = None
) -> SchemaVersion:
    """The version that saving would make, unsaved, or `Invalid`."""
    kept = {name: getattr(base, name) for name in CONTENT} if base else {}
    draft = _draft({**kept, **fields})
    project_id = base.project_id if base else project_id
    # Checking a large definition takes a second or more.
    if base is None or not _same_content(draft, base, ("definition",)):
        _check_definition(draft, project_id)
    if base is None or not _same_content(draft, base, ("definition", "examples", "safe_fallback")):
        _check_outputs(draft, project_id)
    return draft


def _lock(project_id: int) -> None:
    """Ids and slugs share one name space in a project, so its schemas change one at a time."""
    locked(Project.objects.filter(pk=project_id)).get()


def _draft(fields: Mapping[str, Any]) -> SchemaVersion:
    """An unsaved version. A field that is null or left out takes its default."""
    return SchemaVersion(**{name: fields[name] for name in CONTENT if fields.get(name) is not None})


def _check_definition(draft: SchemaVersion, project_id: int | None) -> None:
    try:
        check_definition(draft.definition, project_id)
    except BadDefinition as fault:
        raise Invalid("definition", str(fault), error="Invalid schema") from None


def _check_outputs(draft: SchemaVersion, project_id: int | None) -> None:
    outputs = {f"examples[{n}].output": each["output"] for n, each in enumerate(draft.examples)}
    if draft.safe_fallback is not None:
        outputs["safe_fallback"] = draft.safe_fallback
    if not outputs:
        return
    validator = Validator(draft.definition, project_id)
    for field, output in outputs.items():
        if errors := validator.errors(output):
            problem = f"Does not satisfy the definition: {'; '.join(errors)}"
            raise Invalid(field, problem, error="Invalid schema")


def _same_content(one: SchemaVersion, other: SchemaVersion, names: Sequence[str] = CONTENT) -> bool:
    # As text, because key order matters to a model, and because True == 1.
    return all(
        jsontext.dumps(getattr(one, name)) == jsontext.dumps(getattr(other, name)) for name in names
    )


def _unused_slug(project_id: int, name: str) -> str:
    """Never an existing one: two schemas that only share a name must not share their memory."""
    slug = slugify(name)[:80] or "schema"
    if Schema.objects.filter(project_id=project_id, slug=slug, is_active=True).exists():
        return f"{slug}-{secrets.token_hex(4)}"
    return slug


def _check_names_are_free(project_id: int, slug: str, public_id: str) -> None:
    if SchemaVersion.objects.filter(project_id=project_id, public_id=public_id).exists():
        raise Conflict("id: A schema of this project, perhaps a deleted one, already has this id.")
    others = active_versions(project_id).exclude(schema__slug=slug)
    if others.filter(schema__slug=public_id).exists():
        raise Conflict("id: This is the slug of another schema.")
    if others.filter(public_id=slug).exists():
        raise Conflict("slug: This is the id of another schema.")


def _apply_settings(schema: Schema, fields: Mapping[str, Any]) -> bool:
    changed = [
        name for name in MEMORY_SETTINGS if fields.get(name) not in (None, getattr(schema, name))
    ]
    for name in changed:
        setattr(schema, name, fields[name])
    schema.save(update_fields=changed)
    return bool(changed)


def _add_version(schema: Schema, draft: SchemaVersion) -> SchemaVersion:
    draft.project_id = schema.project_id
    draft.schema = schema
    draft.number = schema.latest.number + 1 if schema.latest else 1
    draft.save(force_insert=True)
    schema.latest = draft
    schema.save(update_fields=["latest"])
    return draft
