"""Replies that are valid JSON, and valid under the schema, but not the answer."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from schemas import outages
from schemas.models import SchemaVersion
from tests.support.server import wait_for
from tests.validation.examples import RUNAWAY_PATTERN, RUNAWAY_TEXT

TEXT = {"type": "string"}
LEEDS = {"city": "Leeds"}
PLACE = {"title": "Place", "type": "object", "properties": {"city": TEXT, "name": TEXT}}
FEATURE = {"type": "object", "properties": {"type": TEXT, "properties": {"type": "object"}}}
TRIP = {"properties": {"stops": {"items": {"$ref": "#/$defs/p"}}}, "$defs": {"p": PLACE}}
FENCED_DRAFT = '```json\n{"city": "York"}\n```'


def outcome(api, provider, definition, *replies):
    api.create_schema(definition=definition)
    provider.reply(*replies)
    reply = api.execute().json()
    assert reply["status"] == "SUCCESS"
    return reply["output"], reply["metadata"]["attempts"]


@pytest.mark.parametrize("name", ["openai", "anthropic"])
def test_a_draft_in_the_reasoning_is_neither_the_output_nor_the_verdict(api, provider, name):
    api.create_schema(definition=PLACE, quality_criteria="Names the city.")
    provider.reply(
        f"<thought>{FENCED_DRAFT}</thought>{json.dumps(LEEDS)}",
        '[THINK]```json\n{"critique": "", "score": 0}\n```[/THINK]{"critique": "", "score": 1}',
    )
    reply = api.execute(provider=name).json()
    assert (reply["output"], reply["metadata"]["quality_score"]) == (LEEDS, 1)


@pytest.mark.parametrize(
    ("definition", "wrong", "told"),
    [
        (PLACE, f"{FENCED_DRAFT}\nOr rather: {json.dumps(LEEDS)}", "more than one"),
        (PLACE, 'First I thought {"city": "Hull"}, but:\n{"city": "York"}', "more than one"),
        (PLACE, PLACE, "the schema itself"),
        (PLACE, {"type": "object", "title": "Place"}, "the schema itself"),
        (FEATURE, FEATURE, "the schema itself"),
        ({"type": "object"}, {"type": "object"}, "the schema itself"),
        (PLACE, {"properties": LEEDS}, 'put "city" here'),
        (PLACE, {"type": "object", "properties": LEEDS}, 'put "city" here'),
        (PLACE, {"Place": LEEDS}, 'put "city" here'),
        (PLACE, {"places": [LEEDS]}, 'put "city" here'),
        (PLACE, {"name": "output", "arguments": LEEDS}, 'put "city" here'),
        (PLACE, {"arguments": json.dumps(LEEDS)}, '"arguments" is not a property'),
        (PLACE, {"answer": "Leeds"}, '"answer" is not a property'),
        (PLACE, {"type": "object", "properties": {}}, '"properties" is not a property'),
        (TRIP, {"stops": [{"properties": LEEDS}]}, "/stops/0: "),
    ],
)
def test_the_model_is_asked_again(api, provider, definition, wrong, told):
    assert outcome(api, provider, definition, wrong, LEEDS) == (LEEDS, 2)
    assert told in provider.requests[1].prompt


@pytest.mark.parametrize(
    ("definition", "answer"),
    [
        (PLACE, {}),
        (PLACE, {"city": "Leeds", "mayor": {"name": "Ana"}}),
        (PLACE, {"city": "</think>", "type": "object"}),
        (FEATURE, {"type": "object"}),
        (FEATURE, {"type": "Feature", "properties": {"type": "string"}}),
        (PLACE | {"additionalProperties": PLACE}, {"result": LEEDS}),
        (PLACE | {"additionalProperties": True}, {"data": 1}),
        (PLACE, {"city": "Leeds", "data": 1}),
        ({"type": "object"}, {"answer": "Leeds"}),
        ({"type": "object"}, PLACE),
    ],
)
def test_an_answer_that_only_looks_like_one_of_those_is_kept(api, provider, definition, answer):
    assert outcome(api, provider, definition, answer) == (answer, 1)


@pytest.mark.parametrize("other", ['{"city": 0}', '{"name": "A", "city": "Leeds"}', "[1]"])
def test_an_invalid_or_equal_value_beside_the_answer_is_no_rival(api, provider, other):
    answer = LEEDS | {"name": "A"}
    reply = f"Given {other} I get:\n{json.dumps(answer)}"
    assert outcome(api, provider, PLACE, reply) == (answer, 1)


@pytest.mark.parametrize("name", ["openai", "anthropic", "local"])
def test_nullable_is_honoured_and_shown_to_the_model_as_json_schema(api, provider, name):
    definition = {"type": "object", "properties": {"city": TEXT | {"nullable": True}}}
    assert api.create_schema(definition=definition)["definition"] == definition
    provider.reply({"city": None})
    assert api.execute(provider=name).json()["output"] == {"city": None}
    [request] = provider.requests
    assert request.native_schema["properties"] == {"city": {"type": ["string", "null"]}}
    assert "nullable" not in request.text


def test_a_definition_that_constrains_nothing_is_refused_with_the_right_form(api):
    response = api.post("/schemas", json={"name": "A", "definition": {"name": "string"}})
    assert response.status_code == 400
    assert '"properties": {"name": {"type": "string"}}' in response.json()["message"]


def test_such_a_definition_that_is_already_stored_still_opens_and_runs(api, provider):
    api.create_schema()
    SchemaVersion.objects.update(definition={"name": "string"})
    assert api.put("/schemas/contact", json={"system_prompt": "Be brief."}).is_success
    provider.reply({"name": "Ana"})
    assert api.execute().json()["output"] == {"name": "Ana"}


@pytest.mark.faults
def test_slow_checks_end_at_the_deadline_and_hold_up_no_other_call(
    api, other_api, provider, settings
):
    settings.CALL_TIMEOUT_SECONDS = 5
    for client in (api, other_api):
        for slug in "abcde":
            client.create_schema(slug, {"pattern": RUNAWAY_PATTERN})
    provider.respond_with(lambda request: json.dumps(request.prompt))
    started = time.monotonic()
    with ThreadPoolExecutor(5) as threads:
        slow = [threads.submit(api.execute, RUNAWAY_TEXT, slug) for slug in "abcde"]
        wait_for(lambda: len(provider.requests) >= 5)
        for client in (other_api, api):
            assert client.execute("aa", "a").json()["output"] == "aa"
    assert time.monotonic() - started < 8
    assert not any(call.result().json()["success"] for call in slow)
    assert not outages.is_down("openai:test-model")
