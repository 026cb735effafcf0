import pytest

from memory.models import MemoryStore, MemoryTag
from pals.legacy.ownership import give_whole_tags
from pals.models import Conversation
from reliant.projects.people import ensure_person, find_person
from tests.pals.stage import CHARLIE, GLORIA, ok
from tests.support.jobs import run_jobs

ANNAS, CLASS = f"anna-{CHARLIE}", "classroom-1"


def test_the_five_management_routes(stage, api, other_api):
    kept, dropped = stage.add(CLASS, "Term ends in May"), stage.add(CLASS, "Room 4")
    assert {"memory_id", "memory", "created_at"} <= set(kept)
    [tag] = ok(api.get("/v2/memories/"))["data"]
    assert (tag["tag"], tag["memory_count"]) == (CLASS, 2)
    assert ok(api.get(f"/v2/memories/{CLASS}/")) == {"data": [dropped, kept], "total_count": 2}
    assert "Room 4" in stage.shown(tags=[CLASS])
    path = f"/v2/memories/{CLASS}/{dropped['memory_id']}"
    assert other_api.delete(path).status_code == 404
    assert [api.delete(path).status_code for _ in range(2)] == [204, 404]
    assert "Room 4" not in stage.shown(tags=[CLASS])
    assert [api.delete(f"/v2/memories/{CLASS}").status_code for _ in range(2)] == [204, 404]
    assert api.get(f"/v2/memories/{CLASS}").status_code == 404
    assert stage.shown(tags=[CLASS]) == "Hello"


def test_a_tag_with_a_slash_is_told_from_a_tag_and_a_memory_id(stage, api):
    stage.add("class", "Outer")
    inner = stage.add("class%2F7b", "Inner")
    assert stage.in_tag("class/7b") == ["Inner"]
    assert api.delete(f"/v2/memories/class%2F7b/{inner['memory_id']}/").status_code == 204
    assert stage.in_tag("class/7b") == []
    assert api.delete("/v2/memories/class%2F7b").status_code == 204
    assert list(stage.owners()) == ["class"] and stage.in_tag("class") == ["Outer"]


@pytest.mark.parametrize("tag", ["class", "class/7b"])
def test_an_empty_memory_id_never_deletes_the_tag(stage, api, tag):
    stage.add(tag, "Kept")
    assert api.delete(f"/v2/memories/{tag}/").status_code == 400
    assert api.delete(f"/v2/memories/{tag}//").status_code == 404
    assert api.delete("/v2/memories/").status_code == 405
    assert stage.in_tag(tag) == ["Kept"]


def test_a_path_that_names_both_a_tag_and_a_memory_deletes_neither(stage, api):
    both = f"class/{stage.add('class', 'Outer')['memory_id']}"
    stage.add(both, "Inner")
    assert api.delete(f"/v2/memories/{both}").status_code == 409


@pytest.mark.parametrize(
    ("name", "in_path"), [("a/", "a/"), ("a b?", "a%20b%3F"), ("a\n", "a%0A"), ("a%2F", "a%252F")]
)
def test_any_name_that_a_conversation_gives_can_be_managed(stage, api, name, in_path):
    stage.talk(None, "I'm a nurse", tags=[name])
    assert stage.in_tag(in_path) == ["Is a nurse"]
    assert api.delete(f"/v2/memories/{in_path}").status_code == 204


def test_a_conversation_reads_from_and_adds_to_all_its_tags_whatever_the_pal(stage):
    stage.add("one", "First thing")
    stage.add("two", "Second thing")
    stage.talk(None, "I'm a nurse", tags=["one", "two"])
    assert all(text in stage.provider.requests[0].prompt for text in ("First", "Second"))
    for tag in ("one", "two"):
        assert "Is a nurse" in stage.shown(tags=[tag], pal=GLORIA)
    assert stage.shown(tags=["three"]) == "Hello"


def test_nothing_converts_between_tags_and_stores(stage):
    stage.talk(None, "I'm a nurse", tags=[ANNAS])
    assert not MemoryStore.objects.exists() and stage.shown("anna") == "Hello"
    stage.talk("anna", "I live in Ghent")
    assert stage.in_tag(ANNAS) == ["Is a nurse"]


@pytest.mark.parametrize("pupils", [("ines", "omar"), (None, None), ("ines", None), (None, "omar")])
def test_in_a_shared_tag_one_pupil_never_retires_or_joins_anothers_fact(stage, pupils):
    stage.talk(pupils[0], "I live in Ghent", "I'm a nurse", tags=[CLASS])
    stage.talk(pupils[1], "I live in Tartu", "I'm a nurse", tags=[CLASS])
    assert stage.in_tag(CLASS) == ["Is a nurse", "Is a nurse", "Lives in Ghent", "Lives in Tartu"]
    assert "Ghent" not in stage.extractions[1].text


def test_shared_facts_are_served_with_their_speaker_and_never_with_an_id(stage, api):
    stage.talk("ines-token", "I live in Ghent", tags=[CLASS])
    stage.talk("omar-token", "I live in Tartu", tags=[CLASS])
    stage.talk(None, "I'm a nurse", tags=[CLASS])
    ines, omar = (find_person(api.project.pk, who).pk for who in ("ines-token", "omar-token"))
    prompt = stage.shown("omar-token", tags=[CLASS])
    assert f"You are talking with participant {omar}." in prompt and "-token" not in prompt
    assert f'speaker="participant {ines}">Lives in Ghent' in prompt
    assert f'speaker="participant {omar}">Lives in Tartu' in prompt
    assert 'speaker="a participant">Is a nurse' in prompt
    assert [each["speaker"] for each in stage.memories(CLASS)] == [None, "omar-token", "ines-token"]


@pytest.mark.parametrize(("who", "tag"), [("ines", CLASS), (None, ANNAS)])
def test_one_known_speakers_facts_merge_and_retire(stage, who, tag):
    for text in ("I live in Ghent", "I live in Ghent", "I moved to Tartu"):
        stage.talk(who, text, tags=[tag])
    assert stage.in_tag(tag) == ["Lives in Tartu"]
    assert [len(each["sources"]) for each in stage.memories(tag, "retired")] == [2]


def test_an_unnamed_pupil_is_one_speaker_within_one_conversation(stage):
    stage.talk(None, "I'm a nurse", "Yes, I'm a nurse", tags=[CLASS])
    assert [len(each["sources"]) for each in stage.memories(CLASS)] == [2]


@pytest.mark.parametrize("tag", [CLASS, ANNAS])
def test_no_tag_carries_a_transcript_into_another_conversation(stage, tag):
    stage.talk("anna", "My badge is 5521", tags=[tag], learn=False)
    assert stage.shown("anna", tags=[tag]) == "Hello"


def test_a_deleted_tag_is_not_brought_back_by_its_conversations(stage, api):
    stage.talk(None, "I'm a nurse", tags=[CLASS], learn=False)
    active = stage.start(tags=[CLASS])
    api.delete(f"/v2/memories/{CLASS}")
    stage.say(active, "I live in Ghent")
    stage.end(active)
    run_jobs()
    assert stage.owners() == {}


def test_a_tag_is_owned_only_under_its_exact_conventional_name(stage):
    names = [ANNAS, f"a-b_{CHARLIE}", f"-{CHARLIE}", f"anna{CHARLIE}", ANNAS.upper(), "anna-p0"]
    for name in names:
        stage.add(name, "Something")
    assert stage.owners() == dict.fromkeys(names) | {ANNAS: "anna", f"a-b_{CHARLIE}": "a-b"}


@pytest.mark.parametrize("use", [{"who": "ben"}, {"pal": GLORIA}])
def test_another_person_or_pal_makes_a_tag_shared_for_good(stage, use):
    stage.talk("anna", "I'm a nurse", tags=[ANNAS])
    assert "speaker" not in stage.shown(tags=[ANNAS]) and stage.owners() == {ANNAS: "anna"}
    stage.delete(stage.start(tags=[ANNAS], **use))
    assert "speaker" in stage.shown(tags=[ANNAS]) and stage.owners() == {ANNAS: None}


def test_a_tag_that_is_older_than_its_pal_gets_the_same_owner(stage, api):
    stage.add("anna-late", "Is vegan")
    stage.start(tags=["ben_late"])
    ok(api.post("/v2/pals", json={"pal_id": "late", "system_prompt": "Hi."}))
    assert stage.owners() == {"anna-late": "anna", "ben_late": None}


def test_an_unnamed_conversation_is_the_owners_even_after_the_tag_is_shared(stage, api):
    hers = stage.start(tags=[ANNAS, f"cleo-{CHARLIE}", CLASS])
    stage.start("ben", tags=[ANNAS])
    stage.start(tags=[ANNAS])
    for who in ("anna", "cleo"):
        assert [each.thread_id for each in find_person(api.project.pk, who).parties.all()] == [hers]


def test_a_tag_migrated_whole_is_owned_until_someone_else_uses_it(stage, api):
    earlier = stage.start(tags=["notes"])
    give_whole_tags({MemoryTag.objects.get(): ensure_person(api.project.pk, "anna")})
    stage.start(tags=["notes"], pal=GLORIA)
    assert stage.owners() == {"notes": "anna"}
    assert Conversation.objects.get(pk=earlier).thread.parties.get().end_user.identifier == "anna"
    stage.start("ben", tags=["notes"])
    assert stage.owners() == {"notes": None}
