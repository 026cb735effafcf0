import json

import pytest

from reliant.llm import OutputSchema
from tests.llm.asking import CONTACT, ask, failure
from tests.support.provider import HTTP_PROVIDERS, Reply

ALL = " ".join(HTTP_PROVIDERS)
STRICT = "openai groq mistral"
TEXT = {"type": "string"}


def record(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def nested(levels):
    return record(inner=nested(levels - 1)) if levels else TEXT


# Each schema with the providers that take it natively.
SCHEMAS = {
    "closed": (CONTACT, ALL),
    "keywords as names": (record(pattern=TEXT, oneOf=TEXT, required=TEXT), ALL),
    "definitions": (record(a={"$ref": "#/$defs/a"}) | {"$defs": {"a": TEXT}}, ALL),
    "optional field": (CONTACT | {"required": ["name"]}, "anthropic gemini local"),
    "open": ({"type": "object", "properties": {"a": TEXT}}, "gemini local"),
    "free-form": (record(a={"type": "object"}), "local"),
    "map": ({"type": "object", "additionalProperties": TEXT}, "local"),
    "any value": (record(a={}), "local"),
    "array root": ({"type": "array", "items": TEXT}, "local"),
    "union root": ({"anyOf": [CONTACT, TEXT]}, "local"),
    "bounds": (record(a={"type": "integer", "minimum": 0}), f"{STRICT} gemini local"),
    "length": (record(a=TEXT | {"maxLength": 3}), "local"),
    "pattern": (record(a=TEXT | {"pattern": "^a+$"}), f"anthropic {STRICT} local"),
    "uri": (record(a=TEXT | {"format": "uri"}), "anthropic local"),
    "deep": (nested(12), "anthropic gemini local"),
    "recursive": (record(a={"type": "array", "items": {"$ref": "#"}}), f"{STRICT} gemini local"),
    "many unions": (
        record(**{f"a{n}": {"type": ["string", "null"]} for n in range(17)}),
        f"{STRICT} gemini local",
    ),
    "lookahead": (record(a=TEXT | {"pattern": "^(?=a)"}), ""),
    "inner pointer": (record(a=TEXT, b={"$ref": "#/properties/a"}), ""),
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
