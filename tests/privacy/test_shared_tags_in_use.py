"""Erasing someone from a shared tag while others are working with it."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from pals.conversations import delete_conversation
from pals.facts import correct_fact, delete_fact, drop_deleted_text
from pals.models import Conversation, MemoryTag, TagMemory
from pals.shelf import shelf_for
from reliant.lib import sql
from reliant.privacy import deleted_text
from reliant.privacy.erasure import begin_erasure, erase_person, finish_erasure
from reliant.privacy.receipts import Actor
from tests.privacy.scene import tables_holding
from tests.support.locks import wait_until_we_block_someone

SAM = Actor.staff("sam")


def test_another_servers_index_serves_and_keeps_nothing_of_theirs(
    scene, word, small_batches, monkeypatch
):
    def shelf():
        return shelf_for(MemoryTag.objects.get())

    # Nobody tells that server.
    monkeypatch.setattr("memory.index_cache.forget", lambda key: None)
    scene.converse("I ski", memory_stores=["class"], end_user_id="bo")
    for thing in ("badge", "car", "cat", "desk", "door"):
        scene.converse(f"My {thing} is {word}", memory_stores=["class"], end_user_id="anna")
        correct_fact(TagMemory.objects.latest("pk"), f"Her {thing} is {word}")
        assert shelf().search(word, 1)

    receipt = begin_erasure(scene.project.pk, "anna", SAM)
    assert [item.text for item in shelf().by_priority([word])] == ["I ski"]
    finish_erasure(receipt, patience=60)
    assert not shelf()._index.search(word, 1)


@pytest.mark.skipif(not sql.POSTGRESQL, reason="SQLite has one writer at a time.")
def test_an_erasure_and_the_deletion_of_one_of_its_conversations_both_succeed(
    scene, word, monkeypatch
):
    scene.converse(f"My badge is {word}", memory_stores=["class"], end_user_id="anna")
    conversation = Conversation.objects.get()
    scene.converse("I ski", memory_stores=["class"], end_user_id="anna", end=False)
    delete_fact(TagMemory.objects.get())
    deleting = []

    def delete():
        try:
            delete_conversation(conversation)
        finally:
            sql.release_connection()

    def once_the_tag_is_locked(said_in):
        deleting.append(pool.submit(delete))
        wait_until_we_block_someone()
        drop_deleted_text(said_in)

    monkeypatch.setattr(deleted_text, "drop_deleted_text", once_the_tag_is_locked)
    with ThreadPoolExecutor() as pool:
        assert erase_person(scene.project.pk, "anna", SAM).completed_at

    deleting[0].result()
    assert tables_holding(word) == set()
