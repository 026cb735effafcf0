"""Has every thread, store and tag embedded, as if each had been searched."""

from memory.models import ConversationThread, MemoryStore, MemoryTag
from memory.search import vectors
from tests.support.jobs import run_jobs


def request_everything():
    for owner in (ConversationThread, MemoryStore, MemoryTag):
        for pk in owner.objects.values_list("pk", flat=True):
            vectors.request(owner, pk)


def embed_everything():
    request_everything()
    run_jobs()
