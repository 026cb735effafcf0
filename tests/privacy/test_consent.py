"""Someone who has turned memory off is answered on every door, with nothing read or stored."""

import json

import pytest
from django.core.management import CommandError

from memory.models import Learning, MemoryStore, MemoryTag, StoreFact, TagMemory, Turn
from pals import conversations
from reliant.dashboard.base import list_url, url_of
from reliant.lib.ids import digest
from reliant.privacy.models import Receipt
from reliant.projects.keys import create_key
from reliant.projects.models import EndUser
from tests.privacy.embedding import embed_everything
from tests.privacy.scene import PAL, ok, parrot, run, tables_holding
from tests.relay.conftest import APPS, sent, user
from tests.support.dashboard import Staff
from tests.support.jobs import run_jobs

CALL = {"schema_id": "contact", "provider": "openai", "model": "test-model"}


def consent(scene, person, memory):
    return scene.post("/privacy/consent", end_user_id=person, memory=memory)


def is_remembered(scene, person):
    return scene.call(person, "Hello")["metadata"].get("memory", {}).get("stored", False)


def use_tool(scene, key, name, **arguments):
    call = {"name": name, "arguments": arguments}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    return ok(scene.api.post("/mcp", json=body, headers={"Authorization": f"Bearer {key}"}))


def use_every_door(scene, person, said, receiver):
    """Returns all that the models were sent, and all that the routes of memory gave."""
    start, whose = len(scene.provider.requests), {"end_user_id": person}
    assert scene.call(person, said, external_id=said)["output"]["name"] == said
    scene.call(person, said, schema_id="shared", options={"memory": True, "recall": True})
    scene.post("/execute", key=f"{said}-1", prompt=said, **CALL, **whose)
    scene.post("/execute-batch", key=f"{said}-2", prompts=[said, said], **CALL, **whose)
    for named in (
        {"participant_tags": [person], "callback_url": receiver.url},
        {"memory_stores": [f"{person}-{PAL}"]},
        {"memory_stores": ["class"], **whose},
    ):
        about = dict.fromkeys(
            ("conversation_name", "custom_greeting", "conversational_context"), said
        )
        path = f"/v2/conversations/{scene.converse(end=False, **named, **about)}"
        assert scene.post(f"{path}/respond", key=path, text=said)["text"] == said
        assert said in scene.api.post(f"{path}/respond", json={"text": said, "stream": True}).text
        scene.post(f"{path}/end")
    for kind in APPS:
        for stream in (False, True):
            scene.provider.reply(f"So {said}")
            assert kind(scene.api, stream=stream).say(said, person=person) == f"So {said}"
    _, key = create_key(scene.project, **whose)
    use_tool(scene, key, "remember", text=said)
    scene.post("/memory/add", key=f"{said}-3", messages=[user(said)], facts=[said], **whose)
    run_jobs()
    given = [
        use_tool(scene, key, "recall", query="secret"),
        scene.post("/memory/context", query="secret", **whose),
        scene.post("/memory/search", query="secret", **whose),
        scene.post("/memory/search", query="secret", schema_id="contact", **whose),
    ]
    return json.dumps(given) + "".join(map(sent, scene.provider.requests[start:]))


@pytest.fixture(autouse=True)
def _sharing(scene):
    scene.api.create_schema("shared", memory_enabled=True, memory_profile=True)


def test_nothing_is_read_or_stored_until_they_opt_in_again(scene, word, receiver):
    use_every_door(scene, "ana", "secretbefore", receiver)
    turns = Turn.objects.count()

    receipt = consent(scene, "ana", False)
    shown = use_every_door(scene, "ana", word, receiver)

    assert (receipt["action"], receipt["status"]) == ("opt_out", "complete")
    assert "secretbefore" not in shown and "<memory>" not in shown
    assert tables_holding(word) == set() and Turn.objects.count() == turns
    assert scene.call("ana")["metadata"]["opted_out"] is True
    export = scene.export("ana")
    assert export["opted_out"] and "secretbefore" in json.dumps(export)

    assert consent(scene, "ana", True)["action"] == "opt_in"
    assert "secretbefore" in use_every_door(scene, "ana", "secretafter", receiver)
    assert "memory_turn" in tables_holding("secretafter")


@pytest.mark.parametrize("order", ["together", "before", "after", "never here"])
def test_it_outlives_an_erasure_with_no_id(scene, word, receiver, order):
    person = f"{word}-id"
    if order != "never here":
        scene.call(person, word)
    if order in ("before", "never here"):
        consent(scene, person, False)
    if order != "never here":
        scene.erase(person, memory=order != "together")
    if order == "after":
        consent(scene, person, False)
    assert scene.api.post("/privacy/export", json={"end_user_id": person}).status_code == 404

    use_every_door(scene, person, word, receiver)

    assert tables_holding(word) == set()
    assert not MemoryStore.objects.exists() and not MemoryTag.objects.exists()
    assert scene.erase(person)["counts"]["conversations"] == 3
    assert not is_remembered(scene, person)
    consent(scene, person, True)
    assert is_remembered(scene, person)
    assert EndUser.objects.get().identifier == person


def test_it_is_one_persons_in_one_project(scene, other_api):
    other_api.create_schema(memory_enabled=True)
    consent(scene, "ana", False)

    assert is_remembered(scene, "Ana")
    assert other_api.execute(end_user_id="ana").json()["metadata"]["memory"]["stored"]


@pytest.mark.parametrize("door", ["execute", "batch", "respond", "relay"])
def test_a_call_that_is_under_way_stores_nothing(scene, word, door):
    conversation = scene.converse(participant_tags=["ana"], end=False)

    def opt_out_meanwhile(request):
        consent(scene, "ana", False)
        return parrot(request)

    scene.provider.respond_with(opt_out_meanwhile)
    path, body = {
        "execute": ("/execute", CALL | {"prompt": word, "end_user_id": "ana"}),
        "batch": ("/execute-batch", CALL | {"prompts": [word] * 2, "end_user_id": "ana"}),
        "respond": (f"/v2/conversations/{conversation}/respond", {"text": word}),
        "relay": ("/v1/responses", {"model": "test-model", "user": "ana", "input": word}),
    }[door]

    assert word in json.dumps(scene.post(path, key="once", **body))
    assert tables_holding(word) == set()


@pytest.mark.parametrize("when", ["before learning", "during it"])
def test_what_was_not_yet_learned_never_is(scene, when):
    scene.converse("I like tea", participant_tags=["ana"], learn=lambda: None)
    asked = len(scene.provider.requests)
    if when == "before learning":
        consent(scene, "ana", False)
    else:
        scene.provider.respond_with(
            lambda request: consent(scene, "ana", False) and parrot(request)
        )

    run_jobs()
    consent(scene, "ana", True)
    run_jobs()

    assert (len(scene.provider.requests) == asked) == (when == "before learning")
    assert not StoreFact.objects.exists()
    assert list(Learning.objects.values_list("state", "summary")) == [("done", "")]


@pytest.mark.parametrize("first", ["opted out", "erased too", "erased when already off"])
@pytest.mark.parametrize("field", ["participant_tags", "memory_stores"])
def test_a_conversation_that_starts_at_that_instant(scene, word, monkeypatch, first, field):
    scene.call(word)
    if first == "erased when already off":
        consent(scene, word, False)
    look = conversations._opted_out_of

    def look_too_early(opening):
        monkeypatch.setattr(conversations, "_opted_out_of", look)
        seen = look(opening)
        consent(scene, word, False) if first == "opted out" else scene.erase(word, memory=False)
        return seen

    monkeypatch.setattr(conversations, "_opted_out_of", look_too_early)
    named = {field: [word if field == "participant_tags" else f"{word}-{PAL}"]}
    scene.converse(word, conversation_name=word, custom_greeting=word, **named)

    assert tables_holding(word) == ({"projects_enduser"} if first == "opted out" else set())
    assert not MemoryStore.objects.exists()


def test_a_trial_conversation_keeps_no_context(scene, word):
    consent(scene, "ana", False)
    scene.converse(participant_tags=["ana"], conversational_context=word, test_mode=True, end=False)

    assert tables_holding(word) == set()


def test_what_was_not_yet_embedded_waits_until_they_opt_in(scene, word, embeddings):
    scene.call("ana", word)
    scene.converse(word, participant_tags=["ana"])
    scene.converse(word, memory_stores=[f"ana-{PAL}"])
    consent(scene, "ana", False)
    embeddings.embedded.clear()

    embed_everything()
    assert embeddings.embedded == []
    consent(scene, "ana", True)
    embed_everything()
    assert word in str(embeddings.embedded)


@pytest.mark.parametrize("option", ["--context", "--learn", "--pin"])
@pytest.mark.parametrize("tag", ["class", f"ana-{PAL}"])
def test_a_migration_gives_their_memories_to_nobody(scene, word, tag, option):
    scene.converse(word, memory_stores=[tag], end_user_id="ana")
    consent(scene, "ana", False)
    choice = option, TagMemory.objects.get().public_id

    with pytest.raises(CommandError, match="turned memory off"):
        run("migrate_legacy_tag", tag, "--pal", PAL, "--participant", "bo", "--no-input", *choice)

    assert tables_holding(word).isdisjoint({"pals_pal", "memory_storefact", "memory_pinnedmemory"})


def test_the_choice_moves_with_an_export(scene, other_api, tmp_path):
    scene.call("ana")
    consent(scene, "ana", False)
    (file := tmp_path / "ana.json").write_text(json.dumps(scene.export("ana")))
    other_api.create_schema(memory_enabled=True)
    theirs = EndUser.objects.filter(project=other_api.project)

    run("import_history", file, "--project", "rival", "--dry-run")
    assert not theirs.exists()
    assert "memory stays off" in run("import_history", file, "--project", "rival")

    assert theirs.get().opted_out and theirs.get().threads.get().turn_count == 1


def test_nothing_can_be_added_for_them_but_what_is_there_can_be_deleted(scene, word, tmp_path):
    store = scene.post(
        "/v2/memory-stores", pal_id=PAL, participant_tag="ana", pinned_memories=["A"]
    )
    scene.post("/v2/memories/class", memory="Likes tea")
    tea = TagMemory.objects.get().public_id
    consent(scene, "ana", False)
    pins = f"/v2/memory-stores/{store['memory_store_id']}/pinned"
    turn = {"input": word, "output": {"name": word, "email": None, "phone": None}}
    whose = {"schema_id": "contact", "end_user_id": "ana"}

    for path, body in (
        (pins, {"memory": word}),
        (f"/v2/memories/ana-{PAL}", {"memory": word}),
        ("/memory/import", {"turns": [turn], **whose}),
    ):
        refused = scene.api.post(path, json=body)
        assert (refused.status_code, "memory off" in refused.text) == (409, True), path
    added = scene.post("/memory/add", end_user_id="ana", facts=[word])
    assert (added["facts_added"], added["opted_out"]) == (0, True)
    for command, record in (
        ("import_history", turn | whose),
        ("import_legacy_tags", {"tag": f"ana_{PAL}", "memory": word}),
        ("import_legacy_tags", {"tag": "class", "memory": word, "end_user_id": "ana"}),
    ):
        (file := tmp_path / "file.jsonl").write_text(json.dumps(record))
        assert "turned memory off" in run(command, file)
    with pytest.raises(CommandError, match="turned memory off"):
        run("migrate_legacy_tag", "class", "--pal", PAL, "--participant", "ana", "--learn", tea)

    assert tables_holding(word) == set() and not StoreFact.objects.exists()
    ok(scene.api.delete(f"{pins}/{MemoryStore.objects.get().pins.get().pk}"))


@pytest.mark.parametrize(
    "body",
    [{}, {"memory": "no"}, {"memory": None}, {"memroy": False}, {"memory": False, "erase": True}],
)
def test_an_unclear_request_changes_nothing(scene, body):
    response = scene.api.post("/privacy/consent", json={"end_user_id": "ana", **body})

    assert response.status_code == 400
    assert not Receipt.objects.exists() and is_remembered(scene, "ana")


def test_opting_in_does_not_store_an_erased_id_again(scene, word):
    scene.call(word)
    scene.erase(word)

    assert consent(scene, word, True)["action"] == "opt_in"
    assert tables_holding(word) == set()


def test_an_erasure_of_nobody_says_how_to_turn_memory_off(scene):
    response = scene.api.post("/privacy/erase", json={"end_user_id": "ana", "memory": False})

    assert response.status_code == 404 and "/privacy/consent" in response.json()["message"]


def test_a_dry_run_or_a_plain_key_turns_nothing_off(scene):
    scene.call("ana")
    scene.erase("ana", memory=False, dry_run=True)
    plain = {"X-Reliant-Key": create_key(scene.project)[1]}
    body = {"end_user_id": "ana", "memory": False}

    assert scene.api.post("/privacy/consent", json=body, headers=plain).status_code == 403
    assert is_remembered(scene, "ana")


def test_the_commands(scene):
    scene.call("ana-lopez")

    assert "Similar ids: 'ana-lopez'" in run("set_consent", "Ana-Lopez", "--memory", "off")
    assert "erase_user deletes it" in run("set_consent", "ana-lopez", "--memory", "OFF")
    assert not is_remembered(scene, "ana-lopez")
    run("set_consent", "ana-lopez", "--memory", "on")
    assert is_remembered(scene, "ana-lopez")
    assert "Memory is off" in run("erase_user", "ana-lopez", "--no-input", "--memory-off")
    assert not is_remembered(scene, "ana-lopez")


def test_the_dashboard(scene):
    scene.call("ana")
    person = EndUser.objects.get()
    support = Staff("sam", group="Support", projects=[scene.project])
    viewer = Staff("vera", group="Viewer", projects=[scene.project])
    assert "Turn memory off" not in viewer.get(url_of(person))
    assert viewer.post(url_of(person, "consent"), memory="off").status == 403
    assert support.post(url_of(person, "consent"), memory="").status == 400

    page = support.post(url_of(person, "consent"), memory="off")
    assert "They have turned memory off" in page and not is_remembered(scene, "ana")
    # Where the second half of a double click lands.
    question = support.post(url_of(person, "consent"), memory="on")
    assert not is_remembered(scene, "ana")
    support.submit(question)
    assert is_remembered(scene, "ana")
    assert "Receipt of an erasure" in support.fill(url_of(person, "delete"), memory_off="on")
    assert not is_remembered(scene, "ana")
    assert url_of(EndUser.objects.get()) not in support.get(list_url(EndUser)).links

    found = support.post("/admin/find/", q="ana")
    assert "has turned memory off" in found
    assert "Receipt of an opt-in" in support.submit(support.submit(found, memory="on"))
    assert is_remembered(scene, "ana")


def test_choices_are_replayed_after_a_restore(scene, tmp_path):
    for person in ("known", "returned", "changed again"):
        scene.call(person)
    consent(scene, "nameless", False)
    consent(scene, "returned", False)
    lost = [consent(scene, person, False) for person in ("known", "unknown", "changed again")]
    lost += [consent(scene, person, True) for person in ("returned", "nameless")]
    consent(scene, "changed again", True)
    (file := tmp_path / "receipts.jsonl").write_text(scene.api.get("/privacy/receipts/export").text)
    assert digest("unknown") not in file.read_text()
    # As a backup from before those choices has it.
    Receipt.objects.filter(pk__in=[each["receipt_id"] for each in lost]).delete()
    EndUser.objects.filter(digest=digest("unknown")).delete()
    EndUser.objects.filter(identifier="known").update(opted_out=False)
    EndUser.objects.filter(identifier="returned").update(opted_out=True)
    EndUser.objects.filter(identifier="nameless").update(opted_out=True, identifier="")

    assert "to be restored: 4" in run("replay_receipts", file, "--dry-run")
    assert is_remembered(scene, "known")
    assert "Choices about memory restored: 4" in run("replay_receipts", file)

    people = ("known", "unknown", "returned", "nameless", "changed again")
    assert [is_remembered(scene, each) for each in people] == [False, False, True, True, True]
    assert "Choices about memory restored: 0" in run("replay_receipts", file)
