"""Facts as the API shows them, in a store or a tag."""

from typing import Any

from django.db.models import Prefetch, QuerySet
from rest_framework import serializers

from pals import facts
from pals.api.base import LongListQuery
from pals.models import Bucket
from reliant.projects.fields import Text, Timestamp
from schemas.serializers import TextOrNull


class MemoryText(serializers.Serializer[Any]):
    memory = Text()


class FactQuery(LongListQuery):
    status = serializers.ChoiceField(["current", "retired", "all"], default="current")


class SourceSerializer(serializers.Serializer[Any]):
    conversation_id = serializers.CharField()
    message_id = serializers.CharField(allow_null=True)
    quote = TextOrNull(help_text="The participant's own words. Null once retention clears them.")
    said_at = Timestamp()


class FactSerializer(serializers.Serializer[Any]):
    memory_id = serializers.CharField(source="public_id")
    memory = serializers.CharField(source="text")
    topic = serializers.CharField()
    origin = serializers.CharField(help_text="learned, added or corrected.")
    said_at = Timestamp()
    created_at = Timestamp()
    retired_at = Timestamp(allow_null=True)
    replaced_by = serializers.CharField(source="replaced_by.public_id", allow_null=True)
    sources = SourceSerializer(many=True)


def facts_to_list(bucket: Bucket, status: str) -> QuerySet[Any]:
    """Those last said come first."""
    found = facts.visible_facts(bucket)
    if status != "all":
        found = found.filter(retired_at__isnull=status == "current")
    sources = Prefetch("sources", facts.all_sources(bucket).order_by("said_at", "pk"))
    return found.prefetch_related("replaced_by", sources).order_by("-said_at", "-pk")
