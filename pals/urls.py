import re
from collections.abc import Callable
from typing import Any

from django.urls import URLPattern, re_path

from pals.api import conversations, pals, replies, store_facts, stores, tags


def route(template: str, view: Callable[..., Any]) -> URLPattern:
    """Clients add a trailing slash at will, and follow no redirects."""
    pattern = re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", template)
    return re_path(f"^v2/{pattern}/?$", view)


_CONVERSATION = "conversations/{conversation_id}"
_STORE = "memory-stores/{memory_store_id}"

urlpatterns = [
    route(f"{_CONVERSATION}/respond", replies.RespondView.as_view()),
    route(f"{_CONVERSATION}/end", conversations.EndView.as_view()),
    route(f"{_CONVERSATION}/retry-learning", conversations.RetryLearningView.as_view()),
    route(_CONVERSATION, conversations.ConversationView.as_view()),
    route("conversations", conversations.ConversationsView.as_view()),
    route("pals", pals.PalsView.as_view()),
    route("pals/{pal_id}", pals.PalView.as_view()),
    route("personas", pals.PalsView.as_view()),
    route("personas/{pal_id}", pals.PalView.as_view(id_field="persona_id")),
    route("memory-stores", stores.StoresView.as_view()),
    route(_STORE, stores.StoreView.as_view()),
    route(f"{_STORE}/pinned", stores.PinsView.as_view()),
    route(f"{_STORE}/pinned/{{memory_id}}", stores.PinView.as_view()),
    route(f"{_STORE}/learned", stores.LearnedView.as_view()),
    route(f"{_STORE}/facts", store_facts.FactsView.as_view()),
    route(f"{_STORE}/facts/{{memory_id}}", store_facts.FactView.as_view()),
    route(f"{_STORE}/facts/{{memory_id}}/pin", store_facts.PinFactView.as_view()),
    route(f"{_STORE}/facts/{{memory_id}}/preview", store_facts.PreviewView.as_view()),
    route(f"{_STORE}/summaries/{{conversation_id}}", stores.SummaryView.as_view()),
    route("memories", tags.TagsView.as_view()),
    re_path(r"^v2/memories/(?P<tag>[\s\S]+)$", tags.TagView.as_view()),
]
