"""The schema editor's form. The API's own serializers and checks decide what is valid."""

from typing import Any

from django import forms
from django.conf import settings

from reliant.dashboard.forms import Form, JSONText, LongText, Switch
from reliant.projects.errors import Invalid
from reliant.projects.fields import validated
from schemas import serializers, versions
from schemas.models import DEFAULT_QUALITY_THRESHOLD, SchemaVersion

STARTER = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "email": {"type": ["string", "null"]}},
    "required": ["name", "email"],
    "additionalProperties": False,
}


class SchemaForm(Form):
    """Makes a schema or, given the version that was on the screen, changes one."""

    name = forms.CharField(max_length=200, strip=False)
    slug = forms.CharField(
        required=False, help_text="What callers send as schema_id. Made from the name if empty."
    )
    description = LongText(rows=2)
    definition = JSONText(
        rows=18, initial=JSONText.show(STARTER), help_text="The JSON Schema that outputs satisfy."
    )
    system_prompt = LongText(rows=5)
    memory_enabled = Switch(help_text="Every call that has an end_user_id uses memory.")
    memory_window = forms.IntegerField(
        min_value=1,
        max_value=settings.MAX_MEMORY_WINDOW,
        initial=10,
        help_text="How many of the latest turns the model is shown.",
    )
    memory_recall = Switch(
        label="Recall older turns", help_text="Also show the older turns that matter to a prompt."
    )
    memory_profile = Switch(
        label="Share the person's profile",
        help_text="Calls with memory read the profile, and are learned into it.",
    )
    examples = JSONText(
        rows=5, required=False, help_text='Worked examples: [{"input": "…", "output": {…}}].'
    )
    safe_fallback = JSONText(
        rows=4, required=False, help_text="Returned when no model gives a valid output."
    )
    fallback_providers = LongText(
        rows=2, help_text="Tried in order. One provider or provider:model on each line."
    )
    quality_criteria = LongText(rows=3, help_text="If set, a model scores each valid output.")
    quality_threshold = forms.FloatField(
        min_value=0,
        max_value=1,
        required=False,
        initial=DEFAULT_QUALITY_THRESHOLD,
        help_text="A lower score is a failed attempt.",
    )

    def __init__(self, data: Any, base: SchemaVersion | None = None) -> None:
        super().__init__(data, initial=_shown(base) if base else None)
        self.base = base
        if base:
            del self.fields["slug"]

    def clean_fallback_providers(self) -> list[str]:
        return list(self.cleaned_data["fallback_providers"].replace(",", " ").split())

    def checked(self) -> dict[str, Any]:
        """What to hand to `schemas.versions`: everything for a new schema, else what changed."""
        if self.base:
            return validated(serializers.SchemaChanges, self.changes())
        given = {name: value for name, value in self.cleaned_data.items() if value != ""}
        project = given.pop("project", None)
        fields = validated(serializers.NewSchema, given)
        # The API would return that schema, with its memory settings changed to these.
        if project and "slug" not in fields and versions.identical_version(project.pk, fields):
            raise Invalid("slug", "This project has an identical schema. Give a slug for a second.")
        return fields


def _shown(version: SchemaVersion) -> dict[str, Any]:
    return {
        **{name: getattr(version, name) for name in versions.CONTENT},
        **{name: getattr(version.schema, name) for name in versions.MEMORY_SETTINGS},
        "definition": JSONText.show(version.definition),
        "examples": JSONText.show(version.examples or None),
        "safe_fallback": JSONText.show(version.safe_fallback),
        "fallback_providers": "\n".join(version.fallback_providers),
    }
