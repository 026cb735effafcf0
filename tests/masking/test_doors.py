"""The model is sent a secret and the caller gets all of the answer, but nothing stored has it."""

import json

import pytest

from memory.models import StoreFact, Turn
from reliant.dashboard.base import url_of
from reliant.projects.keys import create_key
from tests.masking.samples import API_KEY, CARD, PRIVATE_KEY, TAIL
from tests.privacy.embedding import embed_everything
from tests.privacy.scene import PAL, ok, run, tables_holding
from tests.relay.conftest import APPS, assistant, sent, turns, user
from tests.support.dashboard import Staff
from tests.support.jobs import run_jobs
from tests.support.provider import Reply

SAID = f"My card is {CARD} and my password is hunter2"
KEPT = "My card is [redacted:card] and my password is [redacted:password]"
BOTH = {"card": 1, "password": 1}
CALL = {"schema_id": "contact", "provider": "openai", "model": "test-model", "end_user_id": "ana"}


def named(name):
    return {"name": name, "email": None, "phone": None}


def assert_nowhere(*secrets):
    for secret in secrets or (CARD, CARD.replace(" ", ""), "hunter2"):
        assert tables_holding(secret) == set(), secret


def test_execute(scene, provider):
    provider.reply(answer := named("hunter2") | {"phone": CARD.replace(" ", "")})

    reply = scene.call("ana", SAID)

    assert SAID in provider.requests[-1].prompt
    assert (reply["output"], reply["metadata"]["masked"]) == (answer, BOTH)
    [turn] = scene.api.turns(reply["conversation_id"])
    masked = named("[redacted:password]") | {"phone": "[redacted:card]"}
    assert (turn["input"], turn["output"]) == (KEPT, masked)
    assert "masked" not in scene.call("ana", "And?")["metadata"]
    assert KEPT in provider.requests[-1].prompt
    assert_nowhere()


def test_a_failed_call_logs_no_secret_in_its_replies_or_errors(scene, provider):
    provider.reply(
        "It is hunter2", named("Ana") | {"email": "hunter2"}, Reply(status=400, error=CARD)
    )

    reply = scene.api.execute(SAID, end_user_id="ana").json()

    assert (reply["status"], reply["metadata"]["masked"]) == ("FAILED", BOTH)
    assert "[redacted:password]" in scene.api.get("/executions").text
    assert_nowhere()


def test_a_secret_that_only_the_output_names_is_masked_in_the_prompt_too(scene, provider):
    scene.api.create_schema("login", {"type": "object", "required": ["password"]})
    provider.reply({"password": "swordfish"})

    scene.call("ana", "ana / swordfish", schema_id="login", options={"memory": True})

    assert_nowhere("swordfish")


def test_a_secret_is_masked_before_its_turn_is_cut(scene, provider):
    provider.reply(named("Ana"))
    scene.call("ana", f"{'a ' * 1950}{PRIVATE_KEY} {'b ' * 900}")

    assert Turn.objects.get().truncated
    assert_nowhere("MIIEvQ")


@pytest.mark.parametrize(
    ("path", "body"),
    [("/execute", {"prompt": SAID}), ("/execute-batch", {"prompts": ["Hi", SAID, "Bye"]})],
)
def test_a_replay_has_the_whole_answer_though_no_row_can_be_read_for_it(scene, path, body):
    first = scene.post(path, key="once", **CALL, **body)
    calls = len(scene.provider.requests)

    assert "hunter2" in json.dumps(first)
    assert scene.post(path, key="once", **CALL, **body) == first
    assert len(scene.provider.requests) == calls
    assert_nowhere()
    execution = first.get("results", [first])[-1]["metadata"]["execution_id"]
    ok(scene.api.delete(f"/executions/{execution}/content"))
    again = scene.api.post(path, json=CALL | body, headers={"Idempotency-Key": "once"})
    assert again.status_code == 410


@pytest.mark.parametrize("stream", [False, True])
def test_a_conversation_its_facts_and_its_callbacks(scene, receiver, stream):
    opening = {"custom_greeting": f"Use {API_KEY}", "callback_url": receiver.url}
    conversation = scene.converse(participant_tags=["ana"], end=False, **opening)
    path = f"/v2/conversations/{conversation}"
    body, headers = {"text": SAID, "stream": stream}, {"Idempotency-Key": "once"}

    for _ in range(2):
        text = scene.api.post(f"{path}/respond", json=body, headers=headers).text
        reply = json.loads(text.rpartition("data: ")[2])
        assert (reply["text"], reply["masked"]) == (SAID, BOTH)
    scene.post(f"{path}/end")
    assert_nowhere(CARD, "hunter2", TAIL)
    run_jobs()

    assert StoreFact.objects.get().text == KEPT
    assert any(KEPT.encode() in each.body for each in receiver.received)
    assert_nowhere(CARD, "hunter2", TAIL)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("kind", APPS)
def test_the_relay_also_when_a_reply_repeats_the_resent_history(api, provider, kind, stream):
    app = kind(api, stream=stream)
    provider.reply("Noted.", "It is hunter2.")

    app.say(SAID)
    assert app.say(SAID, assistant("Noted."), "What was it?") == "It is hunter2."

    assert turns() == [(KEPT, "Noted."), ("What was it?", "It is [redacted:password].")]
    # The request holds that turn, so it is not shown a second time in its masked form.
    assert SAID in sent(provider.requests[-1]) and "redacted" not in sent(provider.requests[-1])
    assert_nowhere()


@pytest.mark.parametrize("stream", [False, True])
def test_the_relay_says_in_a_header_what_it_masked(api, provider, stream):
    def ask(text):
        provider.reply("Noted.")
        body = {"model": "test-model", "user": "ana", "messages": [user(text)], "stream": stream}
        return api.post("/v1/chat/completions", json=body).headers.get("X-Masked")

    assert (ask(SAID), ask("Hello")) == ("card=1, password=1", None)


def test_the_embedding_model_is_not_sent_one_in_a_query(scene, embeddings):
    scene.call("ana", "Hello")
    embed_everything()

    scene.post("/memory/search", schema_id="contact", end_user_id="ana", query=SAID)

    assert KEPT in embeddings.embedded and "hunter2" not in str(embeddings.embedded)


def test_added_messages_and_facts(scene):
    body = {"messages": [user(SAID), assistant("hunter2, noted.")], "facts": ["Uses hunter2"]}

    assert scene.post("/memory/add", end_user_id="ana", **body)["masked"] == BOTH
    assert scene.post("/memory/add", end_user_id="ana", **body)["turns_added"] == 0

    assert turns() == [(KEPT, "[redacted:password], noted.")]
    assert_nowhere()


def test_mcp(scene):
    _, key = create_key(scene.project, end_user_id="ana")
    call = {"name": "remember", "arguments": {"text": SAID}}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}

    reply = scene.api.post("/mcp", json=body, headers={"Authorization": f"Bearer {key}"})

    assert reply.json()["result"]["structuredContent"]["masked"] == BOTH
    assert StoreFact.objects.get().text == KEPT


def test_pins_tags_and_corrections(scene):
    store = scene.post(
        "/v2/memory-stores", pal_id=PAL, participant_tag="ana", pinned_memories=[SAID]
    )
    scene.post("/v2/memories/class", memory=SAID)
    scene.converse("I like tea", participant_tags=["ana"])
    fact, root = StoreFact.objects.get(), Staff("root", superuser=True)
    pin = fact.bucket.pins.get()
    assert pin.text == KEPT and store

    root.fill(url_of(fact.bucket, "edit_pin", pin.pk), memory=f"Now {SAID}")
    page = root.fill(url_of(fact.bucket, "fact", fact.pk), memory=f"Tea. {SAID}")
    root.submit(page)

    assert fact.bucket.pins.get().text == f"Now {KEPT}"
    assert StoreFact.objects.get(retired_at=None).text == f"Tea. {KEPT}"
    assert scene.memories("class") == {KEPT}
    assert_nowhere()


def test_imports(scene, tmp_path):
    turn = {"input": SAID, "output": named("hunter2")}
    whose = {"schema_id": "contact", "end_user_id": "ana"}
    assert scene.post("/memory/import", turns=[turn], **whose)["masked"] == BOTH
    files = {
        ("import_history",): turn | whose | {"end_user_id": "bo"},
        ("import_history", "--from", "openai", "--end-user-id", "cy"): {
            "messages": [user(SAID), assistant("hunter2?")]
        },
        ("import_history", "--from", "mem0"): {"id": "1", "memory": SAID, "user_id": "di"},
        ("import_legacy_tags",): {"tag": "class", "memory": SAID},
    }
    for (command, *options), record in files.items():
        (file := tmp_path / "file.jsonl").write_text(json.dumps(record))
        assert "Secrets masked: card=1, password=1" in run(command, file, *options), options

    assert Turn.objects.filter(input=KEPT).count() == 3
    assert_nowhere()


def test_an_export_imports_again_though_a_masked_output_no_longer_fits(scene, provider, tmp_path):
    definition = {"type": "object", "properties": {"card": {"type": "integer"}}}
    scene.api.create_schema("pay", definition, memory_enabled=True)
    provider.reply({"card": 4111111111111111})
    scene.call("ana", SAID, schema_id="pay")
    (file := tmp_path / "ana.json").write_text(json.dumps(scene.export("ana")))
    scene.erase("ana")

    run("import_history", file)

    assert turns() == [(KEPT, '{"card":"[redacted:card]"}')]


def test_a_project_chooses_its_kinds_and_no_other_is_touched(scene, other_api):
    iban = "DE89 3704 0044 0532 0130 00"
    other_api.create_schema(memory_enabled=True)

    page = Staff("root", superuser=True).fill(url_of(scene.project), masked_kinds=["iban", "card"])

    assert "Saved" in page
    assert scene.call("ana", f"{SAID}, {iban}")["metadata"]["masked"] == {"card": 1, "iban": 1}
    assert other_api.execute(f"{SAID}, {iban}").json()["metadata"]["masked"] == BOTH
    assert "hunter2" in Turn.objects.get().input
    Staff("boss", superuser=True).fill(url_of(scene.project), masked_kinds=None)
    assert "masked" not in scene.call("ana", SAID)["metadata"]
