import json

import pytest

from memory.learning import extraction
from reliant.llm import OutputSchema
from schemas.validation import Validator
from tests.llm.asking import CONTACT, ask, failure
from tests.llm.schemas import TEXT, ZOD, Visit, record
from tests.support.provider import HTTP_PROVIDERS, Reply

ALL = " ".join(HTTP_PROVIDERS)
STRICT = "openai groq mistral"


def list_of(reference):
    return record(a={"type": "array", "items": {"$ref": reference}})


def nested(levels):
    return record(inner=nested(levels - 1)) if levels else TEXT


# Each schema with the providers that take it natively.
SCHEMAS = {
    "closed": (CONTACT, ALL),
    "keywords as names": (record(pattern=TEXT, oneOf=TEXT, required=TEXT), ALL),
    "definitions": (record(a={"$ref": "#/$defs/a"}) | {"$defs": {"a": TEXT}}, ALL),
    "optional field": (record(a=TEXT, b=TEXT) | {"required": ["a"]}, "anthropic gemini local"),
    "others allowed": (CONTACT | {"additionalProperties": True}, "local"),
    "free-form": (record(a={"type": "object"}), "local"),
    "map": ({"type": "object", "additionalProperties": TEXT}, "local"),
    "any value": (record(a={}), "local"),
    "array root": ({"type": "array", "items": TEXT}, "local"),
    "union root": ({"anyOf": [CONTACT, TEXT]}, "local"),
    "deep": (nested(12), "anthropic gemini local"),
    "recursive": (
        list_of("#/$defs/a") | {"$defs": {"a": list_of("#/$defs/a")}},
        f"{STRICT} gemini local",
    ),
    "many unions": (
        record(**{f"a{n}": {"type": ["string", "null"]} for n in range(17)}),
        f"{STRICT} gemini local",
    ),
    "unlisted field": ({"type": "object", "required": ["a"]}, ""),
    "condition": (CONTACT | {"not": {"required": ["a"]}}, ""),
    "draft 7 tuple": (record(a={"type": "array", "items": [TEXT, TEXT]}), ""),
    "boolean property": (record(a=True), ""),
    "empty": ({}, ""),
    "true": (True, ""),
    "false": (False, ""),
}


@pytest.mark.parametrize("label", SCHEMAS)
def test_a_schema_reaches_every_provider_unchanged(provider, label):
    definition, native = SCHEMAS[label]
    schema = OutputSchema(definition)
    provider.respond_with(lambda request: "{}")
    for name in HTTP_PROVIDERS:
        ask(name, schema=schema)
        request = provider.requests[-1]
        assert request.native_schema == (definition if name in native else None), name
        if name in native and name != "local":
            assert request.system == "Be brief."
        else:
            assert request.system.startswith("Be brief.\n\n")
            assert json.loads(request.system.splitlines()[-1]) == definition


def sent(provider, name, definition):
    provider.reply("{}")
    ask(name, definition=definition)
    return provider.requests[-1].native_schema


@pytest.mark.parametrize(
    ("limit", "enforced_by"),
    [
        ({"minimum": 0}, f"{STRICT} gemini local"),
        ({"maxLength": 3}, "local"),
        ({"maxLength": 5000}, ""),
        ({"pattern": "^a+$"}, f"anthropic {STRICT} local"),
        ({"pattern": "^a.+$"}, f"anthropic {STRICT}"),
        ({"pattern": "a+"}, f"anthropic {STRICT}"),
        ({"pattern": "^(?=a)"}, ""),
        ({"format": "uri"}, "anthropic"),
    ],
)
def test_a_limit_that_a_provider_lacks_moves_into_the_description(provider, limit, enforced_by):
    field = {"type": "integer" if "minimum" in limit else "string", "description": "Its name."}
    described = field | {"description": f"Its name. {json.dumps(limit, separators=',:')}"}
    for name in HTTP_PROVIDERS:
        expected = field | limit if name in enforced_by else described
        assert sent(provider, name, record(a=field | limit)) == record(a=expected), name


@pytest.mark.parametrize(
    ("names", "definition", "native"),
    [
        (ALL, {"type": "object", "properties": {"a": TEXT}, "required": ["a"]}, record(a=TEXT)),
        (STRICT, CONTACT | {"required": ["name"]}, CONTACT),
        ("anthropic gemini local", *[CONTACT | {"required": ["name"]}] * 2),
        (
            STRICT,
            record(a=TEXT | {"default": "x"}) | {"required": []},
            record(a=TEXT | {"description": '{"default":"x"}'}),
        ),
        (
            ALL,
            record(a=TEXT, b={"$ref": "#/properties/a"}),
            record(a=TEXT, b={"$ref": "#/$defs/a"}) | {"$defs": {"a": TEXT}},
        ),
        (ALL, {"$ref": "#/definitions/c", "definitions": {"c": CONTACT}}, CONTACT),
        (ALL, record(a={"oneOf": [TEXT, CONTACT]}), record(a={"anyOf": [TEXT, CONTACT]})),
        (f"{STRICT} gemini", list_of("#"), list_of("#")),
        ("anthropic", list_of("#"), None),
        ("local", list_of("#"), list_of("#/$defs/_") | {"$defs": {"_": list_of("#/$defs/_")}}),
        ("gemini", record(a={"const": "x"}), record(a=TEXT | {"enum": ["x"]})),
        (
            "anthropic",
            record(a={"type": ["string", "null"], "enum": ["x", None]}),
            record(a={"anyOf": [TEXT | {"enum": ["x"]}, {"type": "null"}]}),
        ),
        (
            "local",
            record(a=TEXT | {"pattern": r"^\d{3}-[\w.]+$"}),
            record(a=TEXT | {"pattern": "^[0-9]{3}-[0-9A-Za-z_.]+$"}),
        ),
    ],
)
def test_a_schema_is_sent_in_the_form_that_the_provider_takes(provider, names, definition, native):
    for name in names.split():
        assert sent(provider, name, definition) == native, name


VISIT = {"name": "Ana", "age": 31, "mood": "calm", "follow_up": {"kind": "letter"}}


@pytest.mark.parametrize(
    ("definition", "answer"),
    [
        (Visit.model_json_schema(), VISIT | {"day": None, "tags": []}),
        (ZOD, {"name": "Ana", "age": 31, "email": "ana@example.com", "size": None}),
        (extraction.task(small_model=False).schema.definition, {"facts": [], "summary": ""}),
    ],
    ids=["pydantic", "zod", "learning"],
)
def test_ordinary_schemas_go_natively_everywhere_and_need_no_invented_value(
    provider, definition, answer
):
    assert Validator(definition).errors(answer) == []
    for name in HTTP_PROVIDERS:
        native = sent(provider, name, definition)
        assert native["additionalProperties"] is False, name
        assert Validator(native).errors(answer) == [], name


def test_what_the_provider_was_not_asked_to_enforce_is_still_validated(api, provider):
    api.create_schema(definition=record(a=TEXT | {"maxLength": 3}))
    provider.reply({"a": "long"}, {"a": "ok"})
    assert api.execute().json()["output"] == {"a": "ok"}


def test_naming_the_draft_does_not_rule_out_native_output(provider):
    provider.reply("{}")
    ask(definition={"$schema": "http://json-schema.org/draft-07/schema#"} | CONTACT)
    assert provider.requests[0].native_schema == CONTACT


def test_the_system_text_does_not_depend_on_the_messages(provider):
    provider.reply("1", "2")
    ask(prompt="One", definition=TEXT), ask(prompt="Two", definition=TEXT)
    assert provider.requests[0].system == provider.requests[1].system


@pytest.mark.parametrize(("name", "status"), [("anthropic", 400), ("mistral", 422)])
def test_a_refused_schema_moves_to_the_prompt_for_that_model(provider, name, status):
    schema = OutputSchema(CONTACT)
    provider.reply(Reply(status=status, error="Invalid argument"), "1", "2", "3", "4")
    assert ask(name, schema=schema).text == "1"
    ask(name, schema=schema)
    ask(f"{name}:another", schema=schema)
    ask(name, definition=record(a=TEXT))
    native = [request.native_schema is not None for request in provider.requests]
    assert native == [True, False, False, True, True]
    assert '"phone"' in provider.requests[1].system


def test_a_rejection_with_another_cause_is_reported_and_not_remembered(provider):
    schema = OutputSchema(CONTACT)
    provider.reply(*[Reply(status=400, error="No such model")] * 2, "{}")
    assert "No such model" in str(failure(schema=schema))
    ask(schema=schema)
    assert provider.requests[2].native_schema == CONTACT


def test_a_refused_temperature_leaves_the_native_schema(provider):
    provider.reply(Reply(status=400, error="temperature is not supported"), "{}")
    ask("openai:thinker", definition=CONTACT, temperature=0)
    assert provider.requests[1].native_schema == CONTACT
    assert "temperature" not in provider.requests[1].body
