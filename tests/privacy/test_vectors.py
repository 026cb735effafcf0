"""Vectors go with their text, however that goes."""

from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from memory.models import ConversationThread, StoreFact, TagMemory, Turn, TurnVector
from memory.models.vectors import VECTORS
from memory.threads import delete_turns
from reliant.privacy.erasure import begin_erasure
from reliant.privacy.receipts import Actor
from reliant.projects.models import Project
from tests.privacy.embedding import embed_everything, request_everything
from tests.privacy.scene import ok
from tests.support.jobs import run_jobs, run_sweeps
from tests.support.statements import statements

pytestmark = pytest.mark.usefixtures("embeddings")


def counts():
    return [table.objects.count() for table in VECTORS.values()]


def say_everywhere(scene):
    scene.call("ana", "I ski")
    scene.converse("I ski", participant_tags=["ana"])
    scene.converse("I ski", memory_stores=["class"], end_user_id="ana")


def test_deleting_a_turn_a_thread_or_a_fact_deletes_its_vector(scene):
    say_everywhere(scene)
    scene.call("ana", "I skate")
    embed_everything()
    assert counts() == [4, 1, 1]
    assert scene.export("ana")["embeddings"] == [{"model": "openai:test-embedding", "texts": 6}]
    thread = ConversationThread.objects.get(kind="execute")
    ok(scene.api.delete(f"/memory/threads/{thread.pk}/turns/{thread.turns.first().pk}"))
    assert counts() == [3, 1, 1]
    ok(scene.api.delete(f"/memory/threads/{thread.pk}"))
    fact = StoreFact.objects.get()
    ok(scene.api.delete(f"/v2/memory-stores/{fact.bucket_id}/facts/{fact.public_id}"))
    ok(scene.api.delete(f"/v2/memories/class/{TagMemory.objects.get().public_id}"))
    assert counts() == [2, 0, 0]


def test_retention_takes_the_vectors_of_the_turns_that_it_takes(scene):
    now = timezone.now()
    scene.import_turns("ana", now - timedelta(days=40), now)
    embed_everything()
    Project.objects.update(memory_retention_days=30)
    run_sweeps()
    assert TurnVector.objects.get().of == Turn.objects.get()


def test_deleting_turns_in_bulk_runs_no_statement_for_their_vectors(scene):
    scene.import_turns("ana", *[None] * 50)
    embed_everything()
    with statements() as seen:
        assert delete_turns(list(Turn.objects.values_list("pk", flat=True))) == 50
    assert counts() == [0, 0, 0] and "vector" not in repr(seen)


@pytest.mark.parametrize("during", range(4))
def test_an_erasure_while_the_model_is_at_work_leaves_nothing_written_or_sent_afterwards(
    scene, provider, during
):
    say_everywhere(scene)
    request_everything()
    requests, at_erasure = [], []

    def erase(texts):
        requests.append(texts)
        if len(requests) == during + 1:
            # Only begun, so that the texts are still there when the vectors come back.
            begin_erasure(scene.project.pk, "ana", Actor("key", "test"))
            at_erasure.extend(counts())
            connection.close()

    provider.embed_with(erase)
    run_jobs()
    assert (counts(), len(requests)) == (at_erasure, during + 1)
