"""Writes and reads receipts as JSON Lines, to be kept apart from the backups."""

from collections.abc import Iterator
from datetime import datetime
from functools import cache
from typing import Any, BinaryIO

from django.db.models import QuerySet
from rest_framework import serializers

from reliant.lib import dates, jsonlines, jsontext, sql
from reliant.privacy.batches import ROWS, pages
from reliant.privacy.models import CONSENT_ACTIONS, Action, ActorKind, Receipt
from reliant.privacy.receipts import key_id
from reliant.privacy.serializers import Counts, LeftoverSerializer
from reliant.privacy.ties import Ties
from reliant.projects.errors import Invalid, Refusal
from reliant.projects.fields import Text, Timestamp, present, validated
from reliant.projects.models import Project
from reliant.projects.quick import QuickSerializer


class Moment(Timestamp):
    def to_internal_value(self, value: Any) -> datetime:
        try:
            return dates.parse_time(value)
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from None


class Hex(serializers.RegexField):
    def __init__(self, digits: int, **kwargs: Any) -> None:
        messages = {"invalid": f"Must be {digits} hexadecimal digits."}
        super().__init__(f"^[0-9a-fA-F]{{{digits}}}$", error_messages=messages, **kwargs)

    def to_internal_value(self, data: Any) -> str:
        return super().to_internal_value(data).lower()


class RowIds(serializers.ListField):
    child = serializers.RegexField(r"^[\w-]{1,64}$")


class TiesSerializer(serializers.Serializer[Any]):
    tags = RowIds()
    conversations = RowIds()
    shared_tags = RowIds()


class ReceiptLine(QuickSerializer):
    """A line of the file. It holds no id of a person and no name of a tag."""

    receipt_id = serializers.RegexField(r"^r[0-9a-f]{27}$", source="id")
    project = Text(help_text="Its name, for the reader. A replay goes by key_id.")
    key_id = Hex(16)
    action = serializers.ChoiceField(Action.values)
    subject_hash = Hex(64)
    sealed_digest = Hex(64, allow_blank=True, default="")
    actor_kind = serializers.ChoiceField(ActorKind.values)
    actor = Text(max_length=150)
    counts = Counts()
    unattributed = LeftoverSerializer(many=True)
    ties = TiesSerializer(allow_null=True, default=None)
    created_at = Moment()
    completed_at = Moment(allow_null=True)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if attrs["action"] in CONSENT_ACTIONS and not attrs["sealed_digest"]:
            raise serializers.ValidationError({"sealed_digest": "This action needs it."})
        return attrs


_LINE_NAMES = frozenset(ReceiptLine().fields)


def export_receipts(receipts: QuerySet[Receipt]) -> Iterator[bytes]:
    """JSON Lines, oldest first."""

    @cache
    def of_project(project_id: int) -> dict[str, str]:
        project = Project.objects.get(pk=project_id)
        sql.release_connection()
        return {"project": project.name, "key_id": key_id(project)}

    for page in pages(receipts, size=ROWS):
        lines = (present(ReceiptLine, vars(each) | of_project(each.project_id)) for each in page)
        yield "".join(f"{jsontext.dumps(line)}\n" for line in lines).encode()


def _unknown_names(record: dict[str, Any]) -> list[str]:
    return [
        *(name for name in record if name not in _LINE_NAMES),
        *(f"ties.{name}" for name in record.get("ties") or () if name not in Ties._fields),
    ]


def read_lines(file: BinaryIO) -> Iterator[tuple[int, dict[str, Any]]]:
    """The number and fields of each. `unknown` has the names that this release does not know."""
    try:
        for number, record in jsonlines.records(file):
            try:
                yield number, validated(ReceiptLine, record) | {"unknown": _unknown_names(record)}
            except Invalid as error:
                raise jsonlines.BadLine(number, error.message) from None
    except jsonlines.BadLine as error:
        raise Refusal(f"{error} Nothing was changed.") from None
