"""The routes that list, correct, delete and pin the facts that a store has learned."""

from typing import Any

from django.http import HttpResponseBase
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from memory import facts, stores
from pals.api.base import (
    Listing,
    V2Shape,
)
from pals.api.facts import FactQuery, FactSerializer, MemoryChange, list_facts
from pals.api.stores import InStoreView, PinSerializer
from reliant.projects.api import takes
from reliant.projects.fields import (
    Fields,
    Text,
    Timestamp,
    present,
)

MAX_PREVIEWED = 100


class Correction(V2Shape):
    memory = Text(required=False, help_text="The correction. Without it, a deletion is previewed.")


class WithheldTurn(serializers.Serializer[Any]):
    conversation_id = serializers.CharField(source="thread_id")
    said = serializers.CharField(source="input")
    reply = serializers.CharField(source="output")
    created_at = Timestamp()


class RemovedSummary(serializers.Serializer[Any]):
    conversation_id = serializers.CharField(source="thread_id")
    summary = serializers.CharField()


class Twin(serializers.Serializer[Any]):
    memory_store_id = serializers.CharField(source="bucket_id")
    memory_id = serializers.CharField(source="public_id")
    memory = serializers.CharField(source="text")


class FactPreview(serializers.Serializer[Any]):
    twins = Twin(many=True, help_text="The same fact in their profile or a PAL's store.")
    pinned_memories = PinSerializer(many=True, help_text="Corrected or deleted with the fact.")
    summaries = RemovedSummary(many=True, help_text="Removed.")
    turn_count = serializers.IntegerField(help_text="Withheld from other conversations for good.")
    turns = WithheldTurn(many=True, help_text=f"The latest {MAX_PREVIEWED} of those.")
    unlearned = serializers.DictField(
        child=serializers.IntegerField(),
        help_text="By conversation, how many turns are withheld until they are learned.",
    )
    mentions = serializers.ListField(
        child=serializers.CharField(), help_text="Pins and facts that may mention it, and stay."
    )


class FactList(Listing):
    class Meta:
        item = FactSerializer


class FactsView(InStoreView):
    @takes(query=FactQuery)
    def get(self, request: Request, memory_store_id: str, query: Fields) -> HttpResponseBase:
        """Learned facts with their sources, the last said first."""
        return list_facts(FactList, self.store, query)


class FactView(InStoreView):
    @takes(body=MemoryChange)
    def patch(
        self, request: Request, memory_store_id: str, memory_id: str, body: Fields
    ) -> Response:
        """Correct a fact, and its pin. It keeps its id, and its old wording becomes history."""
        fact = facts.find_fact(self.store, memory_id)
        fact = facts.correct_fact(fact, body["memory"])
        return Response(present(FactSerializer, fact))

    def delete(self, request: Request, memory_store_id: str, memory_id: str) -> Response:
        """Delete a fact, and its pin. It is not learned again unless it is said again."""
        facts.delete_fact(facts.find_fact(self.store, memory_id))
        return Response(status=204)


class PreviewView(InStoreView):
    @takes(body=Correction)
    def post(
        self, request: Request, memory_store_id: str, memory_id: str, body: Fields
    ) -> Response:
        """What deleting or correcting a fact would remove and withhold. It changes nothing."""
        fact = facts.find_fact(self.store, memory_id)
        effects = facts.effects_of(fact, body.get("memory"))
        preview = {
            "twins": effects.twins,
            "pinned_memories": effects.pins,
            "summaries": effects.traces.summaries,
            "turn_count": len(effects.traces.turn_ids),
            "turns": effects.traces.latest_turns(MAX_PREVIEWED),
            "unlearned": effects.traces.unlearned_counts(),
            "mentions": facts.still_mentioning(fact, effects),
        }
        return Response(present(FactPreview, preview))


class PinFactView(InStoreView):
    def post(self, request: Request, memory_store_id: str, memory_id: str) -> Response:
        """Pin a current fact. The pin is corrected and deleted with it. Safe to repeat."""
        pin = stores.pin_fact(facts.find_fact(self.store, memory_id))
        return Response(present(PinSerializer, pin))
