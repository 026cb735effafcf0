"""Owned tags go whole, shared ones lose the person's part, and the rest is listed."""

import pytest
from django.core.management import call_command

from memory.models import MemoryStore, MemoryTag, TagMemory
from pals.conversations import Opening, start_conversation
from pals.legacy.ownership import give_whole_tags
from pals.models import Conversation, MigratedMemory, Pal
from reliant.lib.ids import digest
from reliant.privacy.models import Receipt
from reliant.projects.models import EndUser
from tests.privacy.scene import PAL, counted, tables_holding
from tests.support.jobs import run_jobs


def leftovers(reply):
    return [(each["kind"], each["name"], each["memories"]) for each in reply["unattributed"]]


def tag_without_owner(scene, name, *texts):
    tag = MemoryTag.objects.create(project=scene.project, name=name, digest=digest(name))
    for text in texts:
        tag.facts.create(text=text, origin="added")
    return tag


@pytest.mark.parametrize("joint", "-_")
def test_an_owned_tag_goes_whole_with_its_conversations(scene, joint):
    tag = f"anna{joint}{PAL}"
    scene.post(f"/v2/memories/{tag}", memory="Allergic to nuts")
    scene.converse("I live in Ghent", memory_stores=[tag])

    receipt = scene.erase("anna")

    assert counted(receipt["counts"]) == {
        "tags": 1,
        "tag_memories": 2,
        "conversations": 1,
        "messages": 2,
    }
    assert receipt["unattributed"] == []
    assert not MemoryTag.objects.exists()


def test_a_shared_tag_loses_only_their_part_and_lists_what_names_nobody(scene):
    scene.post("/v2/memories/class", memory="Anna needs a front seat")
    scene.converse("I live in Ghent", memory_stores=["class"], end_user_id="anna")
    scene.converse("I play chess", memory_stores=["class", f"anna-{PAL}"])
    scene.converse("I live in Ghent", "I ski", memory_stores=["class"], end_user_id="bo")
    scene.converse("I am new", memory_stores=["class"])
    scene.post("/v2/memories/choir", memory="We meet on Fridays")

    preview, receipt = scene.erase("anna", dry_run=True), scene.erase("anna")

    assert scene.memories("class") == {
        "Anna needs a front seat",
        "I live in Ghent",
        "I ski",
        "I am new",
    }
    assert TagMemory.objects.get(text="I live in Ghent").speaker.identifier == "bo"
    assert tables_holding("chess") == set()
    assert receipt["counts"]["shared_tag_memories"] == 2
    assert leftovers(preview) == leftovers(receipt) == [("shared_tag", "class", 2)]


def test_a_tag_with_their_name_that_someone_else_used_stays_and_is_listed(scene):
    tag = f"anna-{PAL}"
    scene.post(f"/v2/memories/{tag}", memory="The door code is 12")
    scene.converse("I live in Ghent", "The door code is 12", memory_stores=[tag])
    scene.converse("I live in Tartu", memory_stores=[tag], end_user_id="bo")
    scene.post("/v2/memories/notes.anna", memory="Likes tea")
    scene.post("/v2/memories/hannah", memory="Likes coffee")
    scene.post(f"/v2/memories/anna-lena-{PAL}", memory="Likes milk")

    receipt = scene.erase("anna")

    assert scene.memories(tag) == {"The door code is 12", "I live in Tartu"}
    assert leftovers(receipt) == [("tag_name", tag, 1), ("tag_name", "notes.anna", 1)]
    assert "anna" not in repr(list(Receipt.objects.values()))
    assert scene.memories(f"anna-lena-{PAL}") == {"Likes milk"}


def test_a_person_known_only_by_a_tags_name_can_be_counted_exported_and_erased(scene, word):
    tag = tag_without_owner(scene, f"{word}-{PAL}", f"Badge {word}")
    conversation = start_conversation(Opening(Pal.objects.get()))
    conversation.tags.add(tag)
    conversation.thread.turns.create(input=word, created_at=tag.created_at)
    expected = {"tags": 1, "tag_memories": 1, "conversations": 1, "messages": 1}

    assert counted(scene.erase(word, dry_run=True)["counts"]) == expected
    exported = scene.export(word)
    assert exported["tags"][0]["memories"][0]["memory"] == f"Badge {word}"
    assert exported["conversations"][0]["messages"][0]["content"] == word
    assert not EndUser.objects.exists()
    assert counted(scene.erase(word)["counts"]) == expected
    assert tables_holding(word) == set()


def test_a_name_that_reads_as_two_peoples_or_names_no_pal_is_nobodys(scene):
    scene.create_pal(f"lena-{PAL}")
    tag_without_owner(scene, f"anna-lena-{PAL}", "Likes tea")
    tag_without_owner(scene, "anna-gloria", "Likes milk")

    for person in ("anna", "anna-lena"):
        assert scene.api.post("/privacy/erase", json={"end_user_id": person}).status_code == 404
    assert TagMemory.objects.count() == 2


def test_a_tag_that_was_migrated_whole_goes_with_its_owner(scene):
    scene.call("anna")
    scene.post("/v2/memories/old-notes", memory="Likes tea")
    give_whole_tags({MemoryTag.objects.get(): EndUser.objects.get().pk})

    assert scene.erase("anna")["counts"]["tags"] == 1
    assert tables_holding("Likes tea") == set()


def test_copies_that_a_migration_put_elsewhere_are_listed(scene):
    scene.converse("I live in Ghent", memory_stores=["class"], end_user_id="anna")
    scene.post("/v2/memories/club", memory="Anna has the key")
    for person in ("anna", "bo"):
        scene.post("/v2/memory-stores", pal_id=PAL, participant_tag=person)
    hers, his = MemoryStore.objects.order_by("end_user__identifier")
    said, added = TagMemory.objects.order_by("pk")
    for memory, store in [(said, None), (said, his), (said, hers), (added, hers)]:
        MigratedMemory.objects.create(memory=memory, pal=hers.pal, store=store)

    receipt = scene.erase("anna")

    assert leftovers(receipt) == [
        ("shared_tag", "club", 1),
        ("pal_context", "Charlie", 1),
        ("store", None, 1),
    ]
    assert receipt["unattributed"][-1]["id"] == his.pk


@pytest.mark.parametrize("order", [("anna", "bo"), ("bo", "anna")])
def test_a_conversation_on_two_peoples_own_tags_is_neithers(scene, word, receiver, order):
    tags = [f"anna-{PAL}", f"bo-{PAL}", "class"]
    start = {"memory_stores": tags, "callback_url": receiver.url, "conversation_name": word}
    conversation = scene.converse("I ski", end=False, **start)
    scene.post(f"/v2/conversations/{conversation}/respond", key="once", text="I row")
    scene.post(f"/v2/conversations/{conversation}/end")
    run_jobs()
    alone = scene.converse("I am alone", memory_stores=[f"{order[0]}-{PAL}"])

    for person, its_own in zip(order, ([alone], []), strict=True):
        assert scene.memories(f"{person}-{PAL}") >= {"I ski", "I row"}
        document, preview = scene.export(person), scene.erase(person, dry_run=True)
        receipt = scene.erase(person)

        assert [each["conversation_id"] for each in document["conversations"]] == its_own
        assert document["callbacks"] == document["stored_replies"] == []
        assert document["shared_tag_memories"] == []
        assert conversation not in str(document["tags"])
        assert document["unattributed"] == preview["unattributed"] == receipt["unattributed"]
        assert preview["counts"] == receipt["counts"]
        assert [(each["kind"], each["name"] or each["id"]) for each in receipt["unattributed"]] == [
            ("shared_tag", "class"),
            ("conversation", conversation),
        ]
        assert scene.memories("class") == {"I ski", "I row"}
        assert scene.api.get(f"/v2/conversations/{conversation}").status_code == 200
    assert not EndUser.objects.exists()


def test_so_is_one_whose_second_tag_has_no_owner_on_record(scene):
    conversation = scene.converse("I ski", memory_stores=[f"anna-{PAL}"])
    Conversation.objects.get().tags.add(tag_without_owner(scene, f"bo-{PAL}"))

    for person in ("anna", "bo"):
        document = scene.export(person)
        assert document["conversations"] == []
        assert [each["id"] for each in document["unattributed"]] == [conversation]


def test_an_export_lists_a_tag_that_is_named_exactly_as_the_person(scene, capsys):
    scene.call("anna")
    scene.post("/v2/memories/anna", memory="Likes tea")

    document = scene.export("anna")
    call_command("export_user", "anna")

    receipt = scene.api.get(f"/privacy/receipts/{document['receipt_id']}").json()
    assert leftovers(document) == leftovers(receipt) == [("tag_name", "anna", 1)]
    assert "'anna', memories: 1" in capsys.readouterr().err
