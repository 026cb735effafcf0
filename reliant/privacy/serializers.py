"""The shapes of dry runs and receipts."""

from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from reliant.privacy.holdings import LABELS
from reliant.privacy.models import Action, ActorKind, Receipt
from reliant.privacy.unattributed import ADVICE, NamedLeftover, named
from reliant.projects.fields import Timestamp


class Counts(serializers.DictField):
    def __init__(self) -> None:
        help_text = f"Has the keys {', '.join(LABELS)}."
        super().__init__(child=serializers.IntegerField(min_value=0), help_text=help_text)


class LeftoverSerializer(serializers.Serializer[Any]):
    kind = serializers.ChoiceField(list(ADVICE))
    id = serializers.RegexField(r"^[\w-]{1,64}$")
    memories = serializers.IntegerField(min_value=0)


class NamedLeftoverSerializer(LeftoverSerializer):
    name = serializers.CharField(allow_null=True, help_text="The tag's or the PAL's.")
    advice = serializers.CharField()


class SchemaCounts(serializers.Serializer[Any]):
    schema_id = serializers.CharField()
    schema_slug = serializers.CharField()
    is_active = serializers.BooleanField()
    threads = serializers.IntegerField()
    turns = serializers.IntegerField()
    executions = serializers.IntegerField()


class PalCounts(serializers.Serializer[Any]):
    pal_id = serializers.CharField()
    pal_name = serializers.CharField()
    conversations = serializers.IntegerField()
    messages = serializers.IntegerField()
    stores = serializers.IntegerField()
    pins = serializers.IntegerField()
    facts = serializers.IntegerField()


class ProfileCounts(serializers.Serializer[Any]):
    pins = serializers.IntegerField()
    facts = serializers.IntegerField()


class PreviewSerializer(serializers.Serializer[Any]):
    dry_run = serializers.BooleanField(default=True)
    counts = Counts()
    schemas = SchemaCounts(many=True)
    pals = PalCounts(many=True)
    profile = ProfileCounts(allow_null=True, help_text="It counts as one of the stores.")
    unattributed = NamedLeftoverSerializer(many=True)


class ReceiptSummary(serializers.Serializer[Any]):
    receipt_id = serializers.CharField(source="id")
    action = serializers.ChoiceField(Action.values)
    status = serializers.ChoiceField(["complete", "in_progress", "incomplete"])
    counts = Counts()
    created_at = Timestamp()
    completed_at = Timestamp(allow_null=True)


class ReceiptSerializer(ReceiptSummary):
    subject_hash = serializers.CharField(help_text="HMAC-SHA256 of the id under the project's key.")
    actor_kind = serializers.ChoiceField(ActorKind.values)
    actor = serializers.CharField(help_text="A key's prefix, a user name or a command.")
    unattributed = serializers.SerializerMethodField()
    vacuum_owed = serializers.BooleanField(help_text="SQLite's file is yet to be rebuilt.")

    @extend_schema_field(NamedLeftoverSerializer(many=True))
    def get_unattributed(self, receipt: Receipt) -> list[NamedLeftover]:
        return named(receipt.project_id, receipt.unattributed)
