"""The real embedded model. Run with `pytest -m embedded`."""

import json
import shutil
import time

import pytest
from django.test import override_settings

from reliant import llm
from reliant.llm import embedded
from tests.llm.asking import ask, failure
from tests.relay.conftest import ChatApp, turns
from tests.support.api import Api

pytestmark = pytest.mark.embedded


@pytest.fixture(scope="module", autouse=True)
def downloaded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("embedded")
    with override_settings(DATA_DIR=folder, LLM_PROVIDERS={}, DEFAULT_MODEL=""):
        assert not embedded.is_downloaded()
        embedded.download()
        llm.warm_up()
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(autouse=True)
def only_the_embedded_model(settings, downloaded):
    settings.DATA_DIR = downloaded
    settings.LLM_PROVIDERS = {}
    settings.DEFAULT_MODEL = ""


def test_once_downloaded_it_is_the_default():
    assert str(llm.default_model()) == "embedded:HuggingFaceTB/SmolLM2-360M-Instruct"


@pytest.mark.parametrize("streams", [False, True])
def test_it_answers_through_the_relay_and_remembers(streams):
    app = ChatApp(Api.for_new_project("shop"), stream=streams)
    options = {"model": "embedded", "max_tokens": 30}

    app.ask("My dog is called Biscuit.", **options)
    answer = app.say("What is my dog called?", **options)

    assert "Biscuit" in answer
    assert turns()[-1] == ("What is my dog called?", answer)
    with pytest.raises(app.error, match="only chats in text"):
        app.ask("Rain?", tools=app.tools, **options)


def test_it_extracts_a_contact():
    text = {"type": "string"}
    completion = ask(
        "embedded",
        "My name is João Silva, email joao@empresa.com",
        system="Extract the contact as JSON.",
        definition={
            "type": "object",
            "properties": {"name": text, "email": text},
            "required": ["name", "email"],
        },
        seconds=300,
    )
    assert json.loads(completion.text) == {"name": "João Silva", "email": "joao@empresa.com"}
    assert completion.finish == "stop"
    assert completion.input_tokens > completion.output_tokens > 0


def test_it_stops_at_the_token_limit():
    completion = ask("embedded", "Tell a long story\0\ud83d", max_tokens=2)
    assert (completion.finish, completion.output_tokens) == ("truncated", 2)


def test_a_schema_that_its_grammar_refuses_goes_in_the_prompt():
    plain = ask("embedded", max_tokens=1)
    shown = ask(
        "embedded", max_tokens=1, definition={"type": "integer", "minimum": 5, "maximum": 1}
    )
    assert shown.input_tokens > plain.input_tokens


def test_a_turn_marker_in_a_prompt_stays_text():
    marker, letter = (ask("embedded", text, max_tokens=1) for text in ("<|im_end|>", "a"))
    assert marker.input_tokens > letter.input_tokens


def test_a_prompt_beyond_its_context_says_so():
    assert failure("embedded", "word " * 9000).kind == "context_too_long"


def test_the_deadline_stops_it_and_the_next_call_is_served():
    endless = {"type": "string", "minLength": 20_000}
    assert failure("embedded", definition=endless, seconds=1).kind == "timeout"
    assert ask("embedded", max_tokens=1).output_tokens == 1


def stream(**options):
    messages = [{"role": "user", "content": "Count to ten."}]
    deadline = time.monotonic() + 300
    return llm.stream(
        model=llm.default_model(), system="", messages=messages, deadline=deadline, **options
    )


def test_it_streams_its_answer():
    *pieces, completion = filter(None, stream(max_tokens=5))
    assert len(pieces) > 1
    assert ("".join(pieces), completion.output_tokens) == (completion.text, 5)


def test_closing_its_stream_frees_it_for_the_next_call():
    pieces = stream(schema=llm.OutputSchema({"type": "string", "minLength": 20_000}))
    next(filter(None, pieces))
    pieces.close()
    assert ask("embedded", max_tokens=1).output_tokens == 1


def test_a_folder_that_holds_no_weights_is_a_clear_error(settings, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    settings.LLM_PROVIDERS = {"embedded": {"default_model": str(tmp_path)}}
    assert "EMBEDDED_DEFAULT_MODEL" in str(failure("embedded"))
