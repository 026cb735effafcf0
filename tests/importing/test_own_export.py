import pytest
from django.core.management import CommandError

from memory import facts
from memory.models import Learning, MemoryTag, PinnedMemory, StoreFact, TagMemory, Turn
from memory.threads import delete_thread
from pals.models import Conversation
from tests.importing.samples import MARCH, chat, memory
from tests.privacy.scene import PAL, Scene
from tests.support.jobs import run_jobs

# Given anew, or kept only of calls.
OWN = {"conversation_id", "turn_id", "message_id", "store_id", "schema_id", "last_active_at"}


def without_ids(value):
    if isinstance(value, list):
        return [without_ids(each) for each in value]
    if not isinstance(value, dict):
        return value
    made_anew = {"created_at"} if value.keys() & {"turns", "pins", "memories"} else set()
    made_anew |= {"memory_id"} if "updated_at" in value else set()
    return {name: without_ids(each) for name, each in value.items() if name not in OWN | made_anew}


def memory_in(export):
    parts = ("threads", "conversations", "stores", "profile", "tags")
    return without_ids({name: export[name] for name in parts})


@pytest.fixture
def scene(api, provider, run):
    scene = Scene(api, provider)
    scene.call("ana", "I am Ana", external_id="work")
    scene.call("ana", "Long " * 2000)
    run("--from chatgpt --end-user-id ana", [chat("c"), chat("d", "Locker 5521", at=MARCH + 1)])
    run("--from mem0", [memory("Likes tea"), memory("Has locker 5521", 2)])
    facts.delete_fact(StoreFact.objects.get(text="Has locker 5521"))
    scene.post("/v2/memory-stores", pal_id=PAL, participant_tag="ana", pinned_memories=["Is 9"])
    scene.converse("I keep bees", "I sing", participant_tags=["ana"], custom_greeting="Welcome")
    facts.correct_fact(StoreFact.objects.get(text="I sing"), "I hum")
    scene.converse("I row", memory_stores=[f"ana-{PAL}"], end_user_id="ana")
    scene.post(f"/v2/memories/ana-{PAL}", memory="Is tall")
    return scene


def test_an_erased_person_comes_back_from_their_export(scene, run, provider):
    export = scene.export("ana")
    withheld = Turn.objects.exclude(withheld=0).order_by("created_at").values_list("input")
    before = list(withheld.all())
    assert ("I sing",) in before and ("Locker 5521",) in before
    scene.erase("ana")
    calls = len(provider.requests)
    assert "Skipped logged calls" in run("", export)
    assert "Imported 0 turns" in run("--from reliant", export)
    assert memory_in(scene.export("ana")) == memory_in(export)
    assert list(withheld.all()) == before
    run_jobs()
    assert len(provider.requests) == calls
    assert set(Learning.objects.values_list("state", flat=True)) == {"done"}


def test_what_is_deleted_after_the_import_goes_whole_and_stays_away(scene, run):
    export = scene.export("ana")
    scene.erase("ana")
    run("", export)
    PinnedMemory.objects.all().delete()
    for conversation in Conversation.objects.all():
        delete_thread(conversation.pk)
    run("", export)
    assert not Conversation.objects.exists() and not PinnedMemory.objects.exists()
    assert not StoreFact.objects.filter(text="I keep bees").exists()
    assert [each.text for each in TagMemory.objects.all()] == ["Is tall"]


def test_an_export_adds_nothing_to_the_project_that_still_has_it(scene, run):
    export = scene.export("ana")
    report = run("", export)
    assert f"Imported 0 turns into 0 threads; {Turn.objects.count()} already" in report
    assert memory_in(scene.export("ana")) == memory_in(export)


def test_what_has_no_place_in_another_project_is_reported_and_can_follow(
    scene, run, other_api, provider
):
    export, there = scene.export("ana"), f"--project {other_api.project.name}"
    report = run(there, export)
    assert "turns of the schema 'contact', which is not here: 2" in report
    assert f"conversations with the PAL '{PAL}', which is not here: 2" in report
    assert f"pins and facts of the PAL '{PAL}', which is not here: 4" in report
    other = Scene(other_api, provider)
    run(there, export)
    moved, original = memory_in(other.export("ana")), memory_in(export)
    for part in ("conversations", "stores", "profile"):
        assert moved[part] == original[part]
    assert sorted(map(repr, moved["threads"])) == sorted(map(repr, original["threads"]))
    assert other.memories(f"ana-{PAL}") == {"I row", "Is tall"}


def test_nothing_of_theirs_goes_into_a_tag_that_others_read(scene, run):
    scene.converse("I dive", memory_stores=["class"], end_user_id="ana")
    export = scene.export("ana")
    scene.erase("ana")
    scene.converse("I am Bo", memory_stores=[f"ana-{PAL}"], end_user_id="bo")
    report = run("", export)
    assert "which is not theirs here: 2" in report and "other people would read: 1" in report
    assert [each.text for each in TagMemory.objects.all()] == ["I am Bo"]
    assert not MemoryTag.objects.exclude(owner=None).exists()


def test_an_export_cannot_be_given_to_someone_else(scene, run):
    with pytest.raises(CommandError, match="its own person's"):
        run("--end-user-id bo", scene.export("ana"))
