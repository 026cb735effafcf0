from typing import Any

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from pals import facts, stores
from pals.api.base import (
    Listing,
    ListQuery,
    NamesPal,
    V2View,
    listed,
    named_pal,
    query_of,
    required_pal,
)
from pals.api.facts import FactQuery, FactSerializer, MemoryText, facts_to_list
from pals.definitions import find_pal
from pals.models import MAX_PIN_CHARS, MAX_PINS, MemoryStore
from pals.shelf import timeline
from reliant.projects.fields import Identifier, Text, Timestamp, present, validated

MAX_PROFILE_FACTS = 1000
MAX_TIMELINE_ITEMS = 50


class NewStore(NamesPal):
    participant_tag = Identifier()
    pinned_memories = serializers.ListField(
        child=Text(max_length=MAX_PIN_CHARS), required=False, allow_null=True, max_length=MAX_PINS
    )


class StoreQuery(ListQuery, NamesPal):
    participant_tag = Identifier(required=False)


class LearnedQuery(serializers.Serializer[Any]):
    type = serializers.ChoiceField(["profile", "timeline"], required=False)


class PinSerializer(serializers.Serializer[Any]):
    memory_id = serializers.CharField(source="id")
    memory = serializers.CharField(source="text")
    created_at = Timestamp()
    updated_at = Timestamp()


class PinList(serializers.Serializer[Any]):
    pinned_memories = PinSerializer(many=True, source="pins")


class TimelineItem(serializers.Serializer[Any]):
    conversation_id = serializers.CharField(source="id")
    summary = serializers.CharField()
    started_at = Timestamp(source="created_at")
    ended_at = Timestamp()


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
    pal_id = serializers.CharField(source="pal.public_id")
    persona_id = serializers.CharField(source="pal.public_id")
    participant_tag = serializers.CharField(source="end_user.identifier")
    created_at = Timestamp()
    updated_at = Timestamp()


class StoreDetail(StoreSerializer, PinList):
    learned = Learned()


class StoreList(Listing):
    class Meta:
        item = StoreSerializer


class FactList(Listing):
    class Meta:
        item = FactSerializer


def _learned(store: MemoryStore, only: str | None = None) -> dict[str, Any]:
    learned: dict[str, Any] = {}
    if only != "timeline":
        profile = learned["profile"] = {}
        newest = facts.current_facts(store).order_by("-said_at", "-pk")
        for topic, text in newest.values_list("topic", "text")[:MAX_PROFILE_FACTS]:
            profile.setdefault(topic, []).append(text)
    if only != "profile":
        learned["timeline"] = {"recent_conversations": timeline(store)[:MAX_TIMELINE_ITEMS]}
    return learned


def _detail(store: Any) -> Response:
    store.learned = _learned(store)
    return Response(present(StoreDetail, store))


class StoresView(V2View):
    def get(self, request: Request) -> Response:
        """Memory Stores, newest first."""
        query = query_of(request, StoreQuery)
        pal = named_pal(query)
        found = stores.matching_stores(
            self.project_id, pal and pal[0], query.get("participant_tag")
        )
        found = found.select_related("end_user").prefetch_related("pal")
        return listed(StoreList, found.order_by("-created_at", "-pk"), query)

    def post(self, request: Request) -> Response:
        """Create the store of one PAL and one participant. 409 if they have one."""
        sent = validated(NewStore, request.data)
        pal = find_pal(self.project_id, *required_pal(sent))
        pins = sent.get("pinned_memories") or []
        return _detail(stores.create_store(pal, sent["participant_tag"], pins))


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

    def post(self, request: Request, memory_store_id: str) -> Response:
        """Pin a memory. The PAL has it from its next reply."""
        pin = stores.add_pin(self.store, validated(MemoryText, request.data)["memory"])
        return Response(present(PinSerializer, pin))


class PinView(InStoreView):
    def patch(self, request: Request, memory_store_id: str, memory_id: str) -> Response:
        """Replace a pinned memory's text."""
        pin = stores.find_pin(self.store, memory_id)
        pin = stores.change_pin(pin, validated(MemoryText, request.data)["memory"])
        return Response(present(PinSerializer, pin))

    def delete(self, request: Request, memory_store_id: str, memory_id: str) -> Response:
        """Delete a pinned memory."""
        stores.delete_pin(stores.find_pin(self.store, memory_id))
        return Response(status=204)


class LearnedView(InStoreView):
    def get(self, request: Request, memory_store_id: str) -> Response:
        """What a store has learned, as a profile and a timeline."""
        only = query_of(request, LearnedQuery).get("type")
        return Response(present(Learned, _learned(self.store, only)))


class FactsView(InStoreView):
    def get(self, request: Request, memory_store_id: str) -> Response:
        """Learned facts with their sources, the last said first."""
        query = query_of(request, FactQuery)
        return listed(FactList, facts_to_list(self.store, query["status"]), query)


class FactView(InStoreView):
    def patch(self, request: Request, memory_store_id: str, memory_id: str) -> Response:
        """Correct a fact. It keeps its id, and its old wording becomes history."""
        fact = facts.find_fact(self.store, memory_id)
        fact = facts.correct_fact(fact, validated(MemoryText, request.data)["memory"])
        return Response(present(FactSerializer, fact))

    def delete(self, request: Request, memory_store_id: str, memory_id: str) -> Response:
        """Delete a fact. It is not learned again unless it is said again."""
        facts.delete_fact(facts.find_fact(self.store, memory_id))
        return Response(status=204)


class PinFactView(InStoreView):
    def post(self, request: Request, memory_store_id: str, memory_id: str) -> Response:
        """Pin a fact's text. Safe to repeat."""
        pin = stores.pin_fact(facts.find_fact(self.store, memory_id))
        return Response(present(PinSerializer, pin))
