"""`local` against a real llama.cpp server. Run with `pytest -m llama_cpp`."""

import json

import pytest
from openai import OpenAI

from memory.learning import extraction
from memory.models import Turn
from reliant.llm import OutputSchema, resolve_model
from schemas.validation import Validator
from tests.llm.asking import ask
from tests.llm.schemas import TEXT, ZOD, Visit, record
from tests.support.llama_cpp import MODEL

pytestmark = [pytest.mark.llama_cpp, pytest.mark.usefixtures("llama_cpp")]

PROMPT = "Ana is 31 and lives in Leeds. Her code is AB-12."


def test_the_model_answers_in_words():
    reply = ask(f"local:{MODEL}", "What is the capital of France?", temperature=0, max_tokens=20)
    assert "Paris" in reply.text


@pytest.mark.parametrize(
    "field",
    [
        TEXT | {"pattern": r"^[A-Z]{2}-\d{2}$"},
        TEXT | {"pattern": r"^\+?[\d .-]{3}(\w|\(x\))$"},
        TEXT | {"maxLength": 1000},
        TEXT | {"maxLength": 5000},
        TEXT | {"format": "date"},
        {"type": "integer", "minimum": -(2**53) + 1, "maximum": 2**53 - 1},
        {"type": ["string", "null"], "enum": ["a", None]},
        {
            "type": "array",
            "prefixItems": [{"const": 1}, {"const": 2}],
            "minItems": 2,
            "maxItems": 2,
        },
    ],
    ids=json.dumps,
)
def test_the_grammar_holds_the_model_to_the_schema(api, field):
    api.create_schema(definition=record(zq=field))
    options = {"temperature": 0, "max_tokens": 200}
    reply = api.execute(PROMPT, provider="local", model=MODEL, options=options).json()
    assert (reply["status"], reply["metadata"]["attempts"]) == ("SUCCESS", 1), reply


@pytest.mark.parametrize(
    "definition",
    [
        Visit.model_json_schema(),
        ZOD,
        extraction.task(small_model=False).schema.definition,
        record(zq=TEXT | {"pattern": r"\S+@.+"}),
        record(zq={"type": "array", "items": TEXT | {"maxLength": 1000}, "maxItems": 1000}),
        record(zq={"title": "Any"}, map={"type": "object", "additionalProperties": TEXT}),
        record(zq={"type": "array", "items": {"$ref": "#"}}),
    ],
    ids=["pydantic", "zod", "learning", "loose pattern", "large counts", "free-form", "recursive"],
)
def test_the_server_takes_the_native_form(definition):
    schema = OutputSchema(Validator(definition).definition)
    reply = ask(f"local:{MODEL}", "Say hello.", schema=schema, temperature=0, max_tokens=12)
    native = schema.native_for(resolve_model(f"local:{MODEL}"))
    assert "".join(reply.text.split()).startswith(f'{{"{next(iter(native["properties"]))}"')


def test_the_openai_sdk_streams_through_the_relay_and_is_remembered(api):
    client = OpenAI(base_url="http://localhost/v1", api_key=api.key, http_client=api)

    def say(text):
        *pieces, last = client.chat.completions.create(
            model=f"local:{MODEL}",
            user="ana",
            messages=[{"role": "user", "content": text}],
            stream=True,
            stream_options={"include_usage": True},
            temperature=0,
            max_tokens=16,
        )
        return "".join(piece.choices[0].delta.content or "" for piece in pieces), last.usage

    (first, alone), (second, with_memory) = say("My name is Ana."), say("What is my name?")

    assert list(Turn.objects.order_by("pk").values_list("output", flat=True)) == [first, second]
    # This model is too small to answer from memory, but its server counts what it was shown.
    assert with_memory.prompt_tokens > alone.prompt_tokens + 50
