import json
import tracemalloc
from datetime import UTC, datetime

import pytest

from memory.facts import delete_fact
from memory.models import MemoryStore, MemoryTag, TagMemory, TagSource
from pals.legacy.ownership import give_whole_tags
from pals.models import Conversation
from reliant.privacy import batches, export
from reliant.privacy.models import Receipt
from reliant.privacy.receipts import Actor
from reliant.projects.errors import Conflict
from reliant.projects.people import ensure_person
from schemas.models import Execution
from tests.privacy.scene import PLACES, files_holding, tables_holding
from tests.support.transcripts import pal_turns

SAM = Actor.staff("sam")


def test_it_holds_everything_of_theirs_and_nothing_of_anyone_elses(scene, word, receiver):
    other = scene.plant("someoneelse", receiver)
    person = scene.plant(word, receiver)

    response = scene.api.post("/privacy/export", json={"end_user_id": person})

    document = response.json()
    assert [place for place in PLACES if f"{word}{place}" not in response.text] == []
    assert "someoneelse" not in response.text
    assert word not in json.dumps(scene.export(other))
    assert (document["end_user_id"], document["project"]) == (person, "shop")
    assert word not in str(response.headers)
    assert response.headers["Cache-Control"] == "no-store"
    fact = document["stores"][0]["facts"][0]
    assert fact["sources"][0]["quote"] == fact["memory"] == f"My fact is {word}fact"


def test_it_leaves_a_receipt_and_lists_earlier_ones(scene):
    scene.call(7)
    first = scene.export(7)["receipt_id"]

    [earlier] = scene.export("7")["earlier_receipts"]

    assert (earlier["receipt_id"], earlier["action"]) == (first, "export")
    assert (earlier["status"], earlier["counts"]["turns"]) == ("complete", 1)


def test_an_unknown_id_is_not_found(scene, other_api):
    scene.call("anna")

    assert other_api.post("/privacy/export", json={"end_user_id": "anna"}).status_code == 404
    assert not Receipt.objects.exists()


def test_turns_come_once_each_and_in_order_across_pages_and_equal_dates(scene):
    dates = [datetime(2024, 1, 1 + n // 130, tzinfo=UTC) for n in range(300)]
    scene.import_turns("anna", *dates)

    [thread] = scene.export("anna")["threads"]

    assert [turn["input"] for turn in thread["turns"]] == [f"Long ago {n}" for n in range(300)]


def test_short_and_long_threads_and_conversations_each_keep_their_own_lines(scene, monkeypatch):
    monkeypatch.setattr(export, "_TURNS_A_PAGE", 4)
    lengths = [1, 2, 9, 1, 4, 2, 2]
    for number, length in enumerate(lengths):
        scene.import_turns("anna", *[None] * length, text=f"T{number}", external_id=number)
        lines = [f"T{number} {n}" for n in range(length)]
        scene.converse(*lines, end_user_id="anna", end=False)

    document = scene.export("anna")

    said = [[f"T{number} {n}" for n in range(length)] for number, length in enumerate(lengths)]
    assert [[turn["input"] for turn in each["turns"]] for each in document["threads"]] == said
    assert [
        [message["content"] for message in each["messages"][::2]]
        for each in document["conversations"]
    ] == said
    counts = Receipt.objects.get().counts
    assert (counts["turns"], counts["messages"]) == (21, 42)


def test_deleted_text_that_another_persons_learning_keeps_is_exported_and_erased(scene, word):
    scene.converse("I ski", memory_stores=["notes"], end_user_id="bo", end=False)
    give_whole_tags({MemoryTag.objects.get(): ensure_person(scene.project.pk, "anna")})
    scene.converse(f"My badge is {word}", memory_stores=["notes"], end_user_id="anna")
    delete_fact(TagMemory.objects.get())
    scene.converse("I row", memory_stores=["notes"], end_user_id="cy", end=False)

    kept = {"memory": f"My badge is {word}", "store_id": None, "tag": "notes"}
    assert scene.export("anna")["deleted_memories"] == [kept]
    assert word not in json.dumps(scene.export("bo"))
    scene.erase("anna")
    assert tables_holding(word) == set()


def test_deleted_text_is_found_also_where_a_migration_took_it(scene, word):
    scene.converse(f"My badge is {word}", memory_stores=["notes"], end_user_id="anna")
    scene.converse("I ski", participant_tags=["bo"], end=False)
    said = TagSource.objects.get()
    copy = MemoryStore.objects.get().facts.create(text=said.fact.text)
    copy.sources.create(thread=said.thread, quote=said.quote, said_at=said.said_at)
    delete_fact(copy)

    kept = {"memory": f"My badge is {word}", "store_id": None, "tag": None}
    assert scene.export("anna")["deleted_memories"] == [kept]
    scene.erase("anna")
    assert tables_holding(word) == set()


def test_awkward_text_survives(scene):
    text = 'He said "olá" \\ \u2028 我 😀 </history>'
    scene.call(text, text)

    document = scene.export(text)

    assert document["end_user_id"] == document["threads"][0]["turns"][0]["input"] == text


def test_words_that_someone_else_said_in_their_tag_are_not_quoted(scene):
    scene.converse("We sing on Fridays", memory_stores=["notes"], end_user_id="bo")
    give_whole_tags({MemoryTag.objects.get(): ensure_person(scene.project.pk, "anna")})

    document = scene.export("anna")

    assert document["conversations"] == []
    assert document["tags"][0]["memories"][0]["sources"] == []


def test_a_stalled_download_holds_up_no_erasure_and_then_breaks_off(scene, word, monkeypatch):
    monkeypatch.setattr(export, "_CHUNK_CHARS", 1000)
    scene.import_turns("anna", *[None] * 250, text=word)
    download = export.export_person(scene.project.pk, "anna", SAM)
    assert word.encode() in next(download.chunks)

    assert scene.erase("anna")["status"] == "complete"

    assert files_holding(word) == []
    with pytest.raises(Conflict):
        next(download.chunks)
    assert Receipt.objects.get(pk=download.receipt.pk).status == "incomplete"


@pytest.mark.parametrize("kind", ["executions", "contexts", "messages"])
def test_memory_does_not_grow_with_the_number_of_large_rows(scene, monkeypatch, kind):
    text, rows = "x" * 100_000, 60
    for module in (batches, export):
        monkeypatch.setattr(module, "PAGE_CHARS", 2 * len(text))
    for _ in range(rows):
        if kind == "executions":
            scene.call("anna", options={"memory": False})
        else:
            scene.converse(end_user_id="anna", custom_greeting="Hello", end=False)
    scene.export("anna")
    if kind == "executions":
        Execution.objects.update(content=Execution.objects.first().content | {"prompt": text})
    elif kind == "contexts":
        Conversation.objects.update(context=text)
    else:
        pal_turns().update(output=text)

    tracemalloc.start()
    try:
        size = sum(map(len, export.export_person(scene.project.pk, "anna", SAM).chunks))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert size > rows * len(text) > 2 * peak
