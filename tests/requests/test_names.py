"""A name that the server does not understand is refused, wherever it is sent."""

import re

import pytest

from pals.models import Conversation, Pal
from reliant.projects import ignored
from reliant.reference.document import build
from schemas.models import Execution
from tests.pals.stage import CHARLIE, Stage, ok
from tests.reference.loopback import aimed_at
from tests.reference.world import ROUTES, World
from tests.support.api import JOAO
from tests.support.server import ROOT

NO_KEY = ("/health", "/ready", "/prometheus", "/openapi.json")
PAL = f"/v2/pals/{CHARLIE}"


def refusal(response):
    assert response.status_code == 400, response.text
    return message_of(response)


def message_of(response):
    """The relay's errors have the providers' shape."""
    body = response.json()
    return (body["error"] if response.url.path.startswith("/v1/") else body)["message"]


@pytest.fixture
def stage(api, provider):
    return Stage(api, provider)


def test_every_route_refuses_a_stray_name_in_its_query_and_in_its_body(provider, receiver):
    world, stray = World(provider, receiver), {"endUserId": "ana"}
    calls = len(provider.requests)
    world.api.headers["Authorization"] = f"Bearer {world.bound_key}"

    for route in (each for each in ROUTES if each.path not in NO_KEY):
        path = route.path.format(**world.ids(route))
        body = aimed_at(receiver.url, next(iter(route.examples.values()), {}))
        in_query = world.api.request(route.method, path, json=body, params=stray)
        assert refusal(in_query).startswith("endUserId: "), route.line

        is_patch = isinstance(body, list)
        body = [{**body[0], **stray}] if is_patch else {**body, **stray}
        in_body = world.api.request(route.method, path, json=body)
        assert in_body.status_code == (422 if is_patch else 400), route.line
        assert "endUserId: " in message_of(in_body), route.line
    assert len(provider.requests) == calls


def test_a_monitor_may_add_a_query_to_defeat_caches(api):
    assert api.get("/health?_=1").status_code == api.get("/ready?_=1").status_code == 200


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"externalId": "a"}, "externalId: Name this field external_id."),
        ({"endUserId": "a"}, "endUserId: Name this field end_user_id."),
        ({"userId": "a"}, "userId: Unknown name. The nearest is end_user_id."),
        ({"extrenal_id": "a"}, "extrenal_id: Unknown name. The nearest is external_id."),
        ({"memory": False}, "memory: Name this field options.memory."),
        ({"options": {"maxTokens": 9}}, "options.maxTokens: Name this field max_tokens."),
        ({"system_prompt": "Be brief."}, "system_prompt: Set it on the schema"),
        ({"tools": [{"name": "look"}]}, "tools: Unknown name."),
        ({"stream": True}, "stream: Unknown name."),
        ({"": 1}, '"": Unknown name.'),
    ],
)
def test_a_call_that_would_be_misunderstood_is_not_run(api, fields, message):
    api.create_schema(memory_enabled=True)

    assert refusal(api.execute(**fields)).startswith(message)
    assert not Execution.objects.exists()


def test_names_are_checked_in_the_items_of_a_list(api):
    example = {"input": "a", "output": JOAO, "Output": JOAO}
    body = {"name": "X", "definition": {"type": "object"}, "examples": [example]}

    assert refusal(api.post("/schemas", json=body)).startswith("examples[0].Output: ")


def test_a_schema_is_not_deactivated_by_a_field(api):
    api.create_schema()

    assert "DELETE" in refusal(api.put("/schemas/contact", json={"is_active": False}))


def test_what_the_original_clients_send_is_accepted(api, provider, stage):
    api.create_schema()
    provider.reply(JOAO)
    options = {"fallback": {"enabled": True}}
    ok(api.execute(user_id="account", contract_id=None, options=options))
    ok(api.get("/webhooks?user_id=account"))
    ok(api.get("/executions?page=&limit="))
    ok(api.get(f"{PAL}?include_settings=false&verbose=true"))
    video = dict.fromkeys(ignored.CONVERSATION, "x")
    conversation = stage.start("ana", **video, properties={"language": "english"})
    assert api.post(f"/v2/conversations/{conversation}/end", json=[]).status_code == 200
    ok(api.post("/v2/pals", json={**ok(api.get(PAL)), "pal_id": "copy", "persona_id": "copy"}))


def test_the_docs_list_every_ignored_name():
    page = (ROOT / "docs/differences.md").read_text()
    table = page.partition("### Accepted and ignored")[2].partition("\n#")[0]
    rows = [line.split("|")[2] for line in table.splitlines() if line.startswith("|")]

    in_code = {name for key, names in vars(ignored).items() if key.isupper() for name in names}
    assert set(re.findall(r"`(\w+)`", " ".join(rows))) == in_code


def test_the_reference_closes_every_body_outside_v2():
    shapes = build()["components"]["schemas"]

    assert shapes["ExecuteRequest"]["additionalProperties"] is False
    assert shapes["CallOptionsRequest"]["additionalProperties"] is False
    assert "user_id" in shapes["ExecuteRequest"]["properties"]
    assert "additionalProperties" not in shapes["NewConversationRequest"]


@pytest.mark.parametrize(
    "query",
    [
        "/executions?end_user_id=",
        "/executions?schema_id=",
        "/executions?status=",
        "/executions?end_user_id=ana&end_user_id=ben",
        "/memory/threads?end_user_id=",
        "/memory/threads?schema_id=",
        "/privacy/receipts?end_user_id=ana",
        "/v2/memory-stores?participant_tag=",
        "/v2/memory-stores?pal_id=",
        "/v2/memory-stores?end_user_id=ana",
        "/v2/memories?owner=ana",
        "/v2/conversations?status=",
        "/v2/conversations?participant_tag=ana",
        "/v2/conversations?pal_id=p1",
        "/v2/memories?user_id=ana",
    ],
)
def test_a_filter_that_would_list_everyone_is_refused(api, query):
    assert refusal(api.get(query)).startswith(re.search(r"\?(\w+)", query)[1] + ": ")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"participant_tag": "ana"}, "The nearest is participant_tags."),
        ({"participantTags": ["ana"]}, "Name this field participant_tags."),
        ({"user_id": "ana"}, "The nearest is end_user_id."),
        ({"memory_store_id": "s1"}, "The nearest is memory_stores."),
        ({"context": "A class"}, "The nearest is conversational_context."),
        ({"max_call_duration": 5}, "Name this field properties.max_call_duration."),
        ({"properties": {"participant_tags": ["ana"]}}, "properties.participant_tags: "),
        ({"document_ids": ["d1"]}, "Documents are not supported."),
    ],
)
def test_a_near_miss_starts_no_conversation(stage, fields, message):
    assert message in refusal(stage.create(**fields))
    assert not Conversation.objects.exists()


def test_a_field_that_tavus_may_add_is_let_through(stage, api):
    recording = {"enable_recording": True, "recording_s3_bucket_name": "b", "apply_greenscreen": 1}

    stage.start("ana", background_url="x", document_ids=[], properties=recording)
    ok(api.get("/v2/conversations?sort=desc"))


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("layers/llm/tools", [{"type": "function"}]),
        ("layers/llm/extra_body", {"temperature": 0}),
        ("layers/llm/model_name", "openai:big"),
        ("layers/capabilities", {"search_enabled": True}),
        ("document_ids", ["d1"]),
        ("documentIds", ["d1"]),
        ("document_tags", ["faq"]),
        ("guardrail_ids", ["g1"]),
        ("guardrails_id", "g1"),
        ("objectives_id", "o1"),
        ("tool_ids", ["t1"]),
        ("systemPrompt", "Be kind."),
    ],
)
def test_a_pal_takes_nothing_that_its_model_would_never_get(stage, api, path, value):
    nested = value
    for name in reversed(path.split("/")):
        nested = {name: nested}

    created = api.post("/v2/pals", json={"system_prompt": "Hi.", **nested})
    patched = api.patch(PAL, json=[{"op": "add", "path": f"/{path}", "value": value}])

    assert refusal(created) == refusal(patched)
    assert refusal(created).startswith(path.replace("/", ".") + ": ")


def test_empty_values_of_those_features_are_accepted(api):
    layers = {"llm": {"tools": []}, "capabilities": {"search_enabled": False}}
    empty = {"document_ids": [], "guardrail_ids": None, "objectives_id": "", "layers": layers}

    ok(api.post("/v2/pals", json={"system_prompt": "Hi.", **empty}))


def test_a_pal_that_was_stored_with_them_can_still_be_changed(stage, api):
    Pal.objects.update(extras={"document_ids": ["d1"], "layers": {"llm": {"tools": [1]}}})

    pal = ok(api.patch(PAL, json=[{"op": "replace", "path": "/greeting", "value": "Olá"}]))
    assert (pal["document_ids"], pal["layers"]["llm"]["tools"]) == (["d1"], [1])
    pal = ok(api.patch(PAL, json=[{"op": "remove", "path": "/document_ids"}]))
    assert (pal["greeting"], pal["document_ids"]) == ("Olá", [])
