"""The shapes that the API and import files share."""

import re
from datetime import datetime, timedelta
from typing import Any

from django.utils import timezone
from rest_framework import serializers

from reliant.lib.jsonlines import parse_time
from reliant.projects.fields import AnyJSON, Identifier, Text, Timestamp

# A local time given without its zone can be most of a day ahead.
MAX_CLOCK_LEAD = timedelta(days=1)

_MEANT_AS = {
    **dict.fromkeys(
        ("createdat", "created", "timestamp", "date", "time", "datetime"), "created_at"
    ),
    "externalid": "external_id",
}


class ThreadName(serializers.Serializer[Any]):
    schema_id = Identifier(help_text="A version's id, or the slug for the latest.")
    end_user_id = Identifier()
    external_id = Identifier(default="", allow_null=True, allow_blank=True)


class PastTime(Timestamp):
    def to_internal_value(self, value: Any) -> Any:
        if value == "":
            return None
        try:
            moment: datetime = parse_time(value)
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from None
        if moment > timezone.now() + MAX_CLOCK_LEAD:
            raise serializers.ValidationError(f"{moment.date()} is in the future.")
        return moment


class CheckedSpelling(serializers.Serializer[Any]):
    """Unknown fields are ignored, unless that would lose a date or merge two threads."""

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, dict):
            for name in sorted(data.keys() - self.fields.fields.keys()):
                meant = _MEANT_AS.get(re.sub("[^a-z]", "", name.lower()), "")
                if meant in self.fields and meant not in data:
                    raise serializers.ValidationError({name: [f"Name this field {meant}."]})
        return super().to_internal_value(data)


class ImportedTurn(CheckedSpelling):
    input = Text(allow_blank=True)
    output = AnyJSON(allow_null=True, help_text="Must satisfy the schema.")
    created_at = PastTime(
        default=None,
        allow_null=True,
        help_text="ISO 8601 or another unambiguous spelling, or a Unix time. By default, now.",
    )


class ImportRequest(CheckedSpelling, ThreadName):
    turns = ImportedTurn(many=True)


class ImportLine(ImportedTurn, ThreadName):
    """A line of an import file that holds a single turn."""
