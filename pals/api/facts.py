"""Facts as the API shows them, in a store or a tag."""

from typing import Any

from django.db.models import Prefetch
from django.http import HttpResponseBase
from rest_framework import serializers

from memory import facts
from memory.models import Bucket
from pals.api.base import Listing, LongListQuery, V2Shape, listed
from reliant.projects import ignored
from reliant.projects.fields import Fields, Text, Timestamp
from reliant.projects.paging import Rows
from schemas.serializers import TextOrNull


class MemoryText(V2Shape):
    memory = Text()


class MemoryChange(MemoryText):
    ignored = ignored.MEMORY_CHANGE


class FactQuery(LongListQuery):
    status = serializers.ChoiceField(["current", "retired", "all"], default="current")


class SourceSerializer(serializers.Serializer[Any]):
    conversation_id = serializers.CharField(source="thread_id")
    message_id = serializers.CharField(allow_null=True)
    quote = TextOrNull(
        help_text="The participant's own words. Null once retention clears them, or if a "
        "migration from a legacy tag left out words that were not known to be theirs."
    )
    said_at = Timestamp()


class FactSerializer(serializers.Serializer[Any]):
    memory_id = serializers.CharField(source="public_id")
    memory = serializers.CharField(source="text")
    topic = serializers.CharField()
    origin = serializers.CharField(help_text="learned, added or corrected.")
    first_said_at = Timestamp()
    said_at = Timestamp(help_text="When it was last said.")
    created_at = Timestamp()
    retired_at = Timestamp(allow_null=True)
    replaced_by = serializers.CharField(source="replaced_by.public_id", allow_null=True)
    sources = SourceSerializer(many=True)


def list_facts(
    listing: type[Listing], bucket: Bucket, query: Fields, *related: str
) -> HttpResponseBase:
    """Those last said come first."""
    found = facts.visible_facts(bucket)
    if query["status"] != "all":
        found = found.filter(retired_at__isnull=query["status"] == "current")
    sources = Prefetch("sources", facts.sources_to_show(bucket.facts.model))
    source = found.model.objects.prefetch_related("replaced_by", sources, *related)
    rows = Rows(source, large=("sources__quote", "sources__thread"))
    return listed(listing, found.order_by("-said_at", "-pk"), rows, query)
