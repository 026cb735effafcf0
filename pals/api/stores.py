from typing import Any

from django.db.models import Prefetch, QuerySet
from django.http import HttpResponseBase
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from memory import facts, stores
from memory.models import MAX_PIN_CHARS, MAX_PINS, MemoryStore
from pals.api.base import (
    Listing,
    ListQuery,
    NamesPal,
    V2Shape,
    V2View,
    listed,
    named_pal,
    required_pal,
)
from pals.api.facts import MemoryChange, MemoryText
from pals.definitions import find_pal
from pals.models import Pal
from reliant.projects.api import takes
from reliant.projects.errors import Invalid
from reliant.projects.fields import (
    Boolean,
    Fields,
    Identifier,
    List,
    Text,
    Timestamp,
    present,
)
from reliant.projects.paging import Rows
from reliant.projects.people import find_person

MAX_PROFILE_FACTS = 1000
MAX_TIMELINE_ITEMS = 50


class NewStore(NamesPal):
    participant_tag = Identifier()
    profile = Boolean(default=False, help_text="Make the person's profile, which has no PAL.")
    pinned_memories = List(
        child=Text(max_length=MAX_PIN_CHARS), required=False, allow_null=True, max_length=MAX_PINS
    )


class StoreQuery(ListQuery, NamesPal):
    participant_tag = Identifier(required=False)
    profile = serializers.BooleanField(default=False, help_text="List people's profiles instead.")


class LearnedQuery(V2Shape):
    type = serializers.ChoiceField(["profile", "timeline"], required=False)


class PinSerializer(serializers.Serializer[Any]):
    memory_id = serializers.CharField(source="id")
    memory = serializers.CharField(source="text")
    created_at = Timestamp()
    updated_at = Timestamp()


class PinList(serializers.Serializer[Any]):
    pinned_memories = PinSerializer(many=True, source="pins")


class TimelineItem(serializers.Serializer[Any]):
    conversation_id = serializers.CharField(source="thread_id")
    summary = serializers.CharField()
    started_at = Timestamp(source="thread.created_at")
    ended_at = Timestamp(source="queued_at")


class Timeline(serializers.Serializer[Any]):
    recent_conversations = TimelineItem(many=True, help_text="Newest first.")


class Learned(serializers.Serializer[Any]):
    profile = serializers.DictField(
        child=serializers.ListField(child=serializers.CharField()),
        required=False,
        help_text="Current facts by topic, newest first.",
    )
    timeline = Timeline(required=False)


class StoreSerializer(serializers.Serializer[Any]):
    memory_store_id = serializers.CharField(source="id")
    pal_id = serializers.CharField(
        source="pal.public_id", allow_null=True, help_text="Null for a profile."
    )
    persona_id = serializers.CharField(source="pal.public_id", allow_null=True)
    participant_tag = serializers.CharField(source="end_user.identifier")
    created_at = Timestamp()
    updated_at = Timestamp()


class StoreDetail(StoreSerializer, PinList):
    learned = Learned()


class StoreList(Listing):
    class Meta:
        item = StoreSerializer


def _learned(store: MemoryStore, only: str | None = None) -> dict[str, Any]:
    learned: dict[str, Any] = {}
    if only != "timeline":
        profile = learned["profile"] = {}
        newest = facts.current_facts(store).order_by("-said_at", "-pk")
        for topic, text in newest.values_list("topic", "text")[:MAX_PROFILE_FACTS]:
            profile.setdefault(topic, []).append(text)
    if only != "profile":
        learned["timeline"] = {
            "recent_conversations": store.timeline.select_related("thread")[:MAX_TIMELINE_ITEMS]
        }
    return learned


def _detail(store: Any) -> Response:
    store.learned = _learned(store)
    return Response(present(StoreDetail, store))


def _matching_stores(
    project_id: int, pal_id: str | None, participant: str | None
) -> QuerySet[MemoryStore]:
    """Each filter's row is found first, so that the database starts from the narrowest index."""
    if participant is None:
        found = stores.visible_stores().filter(project_id=project_id)
    else:
        person = find_person(project_id, participant)
        found = stores.visible_stores().filter(end_user__in=[person] if person else [])
    if pal_id is None:
        return found
    pal = Pal.objects.filter(project_id=project_id, public_id=pal_id)
    return found.filter(pal__in=list(pal.values_list("pk", flat=True)))


def _wants_profile(fields: Fields) -> bool:
    if fields["profile"] and named_pal(fields):
        raise Invalid("profile", "A profile belongs to no PAL. Send profile or pal_id, not both.")
    return bool(fields["profile"])


class StoresView(V2View):
    @takes(query=StoreQuery)
    def get(self, request: Request, query: Fields) -> HttpResponseBase:
        """PALs' Memory Stores, or people's profiles, newest first."""
        pal = named_pal(query)
        found = _matching_stores(self.project_id, pal and pal[0], query.get("participant_tag"))
        found = found.filter(pal__isnull=_wants_profile(query))
        its_id = Prefetch("pal", Pal.objects.only("public_id"))
        rows = Rows(MemoryStore.objects.select_related("end_user").prefetch_related(its_id))
        return listed(StoreList, found.order_by("-created_at", "-pk"), rows, query)

    @takes(body=NewStore)
    def post(self, request: Request, body: Fields) -> Response:
        """Create the store of one PAL and one participant, or a profile. 409 if it exists."""
        pal = None if _wants_profile(body) else find_pal(self.project_id, *required_pal(body)).pk
        pins = body.get("pinned_memories") or []
        return _detail(stores.create_store(self.project_id, pal, body["participant_tag"], pins))


class InStoreView(V2View):
    @property
    def store(self) -> MemoryStore:
        return stores.find_store(self.project_id, self.kwargs["memory_store_id"])


class StoreView(InStoreView):
    def get(self, request: Request, memory_store_id: str) -> Response:
        """One store, with its pinned and learned memory."""
        return _detail(self.store)

    def delete(self, request: Request, memory_store_id: str) -> Response:
        """Delete a store with its pinned and learned memory."""
        stores.delete_store(self.store)
        return Response(status=204)


class PinsView(InStoreView):
    def get(self, request: Request, memory_store_id: str) -> Response:
        """A store's pinned memories, oldest first."""
        return Response(present(PinList, self.store))

    @takes(body=MemoryText)
    def post(self, request: Request, memory_store_id: str, body: Fields) -> Response:
        """Pin a memory. The PAL has it from its next reply."""
        pin = stores.add_pin(self.store, body["memory"])
        return Response(present(PinSerializer, pin))


class PinView(InStoreView):
    @takes(body=MemoryChange)
    def patch(
        self, request: Request, memory_store_id: str, memory_id: str, body: Fields
    ) -> Response:
        """Replace a pinned memory's text."""
        pin = stores.find_pin(self.store, memory_id)
        pin = stores.change_pin(pin, body["memory"])
        return Response(present(PinSerializer, pin))

    def delete(self, request: Request, memory_store_id: str, memory_id: str) -> Response:
        """Delete a pinned memory."""
        stores.delete_pin(stores.find_pin(self.store, memory_id))
        return Response(status=204)


class LearnedView(InStoreView):
    @takes(query=LearnedQuery)
    def get(self, request: Request, memory_store_id: str, query: Fields) -> Response:
        """What a store has learned, as a profile and a timeline."""
        return Response(present(Learned, _learned(self.store, query.get("type"))))


class SummaryView(InStoreView):
    def delete(self, request: Request, memory_store_id: str, conversation_id: str) -> Response:
        """Delete a conversation's summary. It is not written again."""
        stores.delete_summary(self.store, conversation_id)
        return Response(status=204)
