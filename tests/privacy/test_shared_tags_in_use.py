"""Erasing someone from a shared tag while others are working with it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from memory import deleted_text
from memory.facts import correct_fact, delete_fact
from memory.models import MemoryTag, TagMemory
from memory.search.buckets import BucketState, index_of
from memory.threads import delete_thread
from pals.models import Conversation
from reliant.lib import sql
from reliant.privacy.erasure import begin_erasure, erase_person, finish_erasure
from reliant.privacy.receipts import Actor
from tests.privacy.scene import tables_holding

SAM = Actor.staff("sam")


def test_another_servers_index_serves_and_keeps_nothing_of_theirs(
    scene, word, small_batches, monkeypatch
):
    def index():
        return index_of(BucketState.of(MemoryTag.objects.get()))

    # Nobody tells that server.
    monkeypatch.setattr("memory.search.forget", lambda key: None)
    scene.converse("I ski", memory_stores=["class"], end_user_id="bo")
    for thing in ("badge", "car", "cat", "desk", "door"):
        scene.converse(f"My {thing} is {word}", memory_stores=["class"], end_user_id="anna")
        correct_fact(TagMemory.objects.latest("pk"), f"Her {thing} is {word}")
        assert index().search(word, 1)

    receipt = begin_erasure(scene.project.pk, "anna", SAM)
    assert [item.text for item in index().by_priority([word])] == ["I ski"]
    finish_erasure(receipt, patience=60)
    assert not index()._index.search(word, 1)


@pytest.mark.skipif(not sql.POSTGRESQL, reason="SQLite has one writer at a time.")
def test_an_erasure_and_the_deletion_of_one_of_its_conversations_both_succeed(
    scene, word, monkeypatch
):
    scene.converse(f"My badge is {word}", memory_stores=["class"], end_user_id="anna")
    conversation = Conversation.objects.get()
    scene.converse("I ski", memory_stores=["class"], end_user_id="anna", end=False)
    delete_fact(TagMemory.objects.get())
    deleting, drop = [], deleted_text.drop

    def delete():
        try:
            delete_thread(conversation.pk)
        finally:
            sql.release_connection()

    def once_the_tag_is_locked(said_in):
        drop(said_in)
        deleting.append(pool.submit(delete))
        deleting[0].result(timeout=10)

    monkeypatch.setattr(deleted_text, "drop", once_the_tag_is_locked)
    with ThreadPoolExecutor() as pool:
        assert erase_person(scene.project.pk, "anna", SAM).completed_at

    deleting[0].result()
    assert tables_holding(word) == set()
