"""The shapes that the API and import files share."""

from datetime import datetime, timedelta
from sys import maxsize
from typing import Any

from django.utils import timezone
from rest_framework import serializers

from reliant.lib.dates import parse_time
from reliant.projects import ignored
from reliant.projects.fields import AnyJSON, Identifier, List, Shape, Text, Timestamp

# A local time given without its zone can be most of a day ahead.
MAX_CLOCK_LEAD = timedelta(days=1)


class ThreadName(Shape):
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


class ImportedTurn(Shape):
    ignored = ignored.IMPORTED_TURN

    input = Text(allow_blank=True)
    output = AnyJSON(allow_null=True, help_text="Must satisfy the schema.")
    created_at = PastTime(
        default=None,
        allow_null=True,
        help_text="ISO 8601 or another unambiguous spelling, or a Unix time. By default, now.",
    )


class ImportRequest(ThreadName):
    turns = List(
        child=ImportedTurn(),
        error_messages={
            "max_length": "The limit is {max_length:,} turns. Send several requests, each turn "
            "with its created_at, or use the import_history command."
        },
    )


class ImportThreadLine(ThreadName):
    """A line of an import file that holds many turns. Only the line's length limits them."""

    turns = List(child=ImportedTurn(), max_length=maxsize)


class ImportLine(ImportedTurn, ThreadName):
    """A line of an import file that holds a single turn."""
