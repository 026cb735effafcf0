"""Legacy tags. A name can hold slashes, and servers decode %2F, so paths are read by look-up."""

from typing import Any

from django.db.models import Count, OuterRef, Subquery
from django.db.models.functions import Coalesce
from django.http import HttpResponseBase
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from memory import facts
from memory.models import MemoryTag, TagMemory
from pals.api.base import Listing, LongListQuery, V2View, listed
from pals.api.facts import FactQuery, FactSerializer, MemoryText, list_facts
from pals.legacy import tags
from reliant.projects.api import takes
from reliant.projects.errors import Conflict, NotFound, Refusal
from reliant.projects.fields import Fields, Identifier, Shape, Timestamp, present, validated
from reliant.projects.paging import Rows


class TagName(Shape):
    tag = Identifier()


class TagSerializer(serializers.Serializer[Any]):
    tag = serializers.CharField(source="name")
    owner = serializers.CharField(
        source="owner.identifier", allow_null=True, help_text="Null for a shared tag."
    )
    memory_count = serializers.IntegerField()
    created_at = Timestamp()
    updated_at = Timestamp()


class TagList(Listing):
    class Meta:
        item = TagSerializer


class TagMemorySerializer(FactSerializer):
    speaker = serializers.CharField(source="speaker.identifier", allow_null=True)


class TagMemoryList(Listing):
    class Meta:
        item = TagMemorySerializer


class TagsView(V2View):
    @takes(query=LongListQuery)
    def get(self, request: Request, query: Fields) -> HttpResponseBase:
        """Legacy memory tags, newest first."""
        current = TagMemory.objects.filter(bucket=OuterRef("pk"), retired_at=None)
        count = Subquery(current.values("bucket").annotate(count=Count("pk")).values("count"))
        source = MemoryTag.objects.select_related("owner").annotate(memory_count=Coalesce(count, 0))
        found = tags.visible_tags().filter(project_id=self.project_id)
        return listed(TagList, found.order_by("-created_at", "-pk"), Rows(source), query)


class TagView(V2View):
    def _find(self, name: str) -> MemoryTag | None:
        return tags.find_tag(self.project_id, name)

    def _name(self, path: str) -> str:
        """A slash at the end is part of the name only if there is a tag so named."""
        name = path if not path.endswith("/") or self._find(path) else path[:-1]
        return str(validated(TagName, {"tag": name})["tag"])

    @takes(query=FactQuery)
    def get(self, request: Request, tag: str, query: Fields) -> HttpResponseBase:
        """A tag's memories, the last said first."""
        found = self._find(self._name(tag))
        if found is None:
            raise NotFound("Memory tag")
        return list_facts(TagMemoryList, found, query, "speaker")

    @takes(body=MemoryText)
    def post(self, request: Request, tag: str, body: Fields) -> Response:
        """Add a memory to a tag, which is made if need be."""
        memory = tags.add_memory(self.project_id, self._name(tag), body["memory"])
        return Response(present(TagMemorySerializer, memory))

    def delete(self, request: Request, tag: str) -> Response:
        """Delete a tag with all its memories or, at `{tag}/{memory_id}`, one memory."""
        if tag.endswith("/") and self._find(tag[:-1]):
            raise Refusal("The memory id is empty. To delete the whole tag, leave off the slash.")
        name, _, memory_id = tag.removesuffix("/").rpartition("/")
        whole, parent = self._find(tag), self._find(name)
        memory = parent and facts.visible_facts(parent).filter(public_id=memory_id).first()
        if whole and memory:
            raise Conflict("This path names both a tag and a memory. Delete it in the dashboard.")
        if memory:
            facts.delete_fact(memory)
        elif whole:
            tags.delete_tag(whole)
        else:
            raise NotFound("Memory" if parent else "Memory tag")
        return Response(status=204)
