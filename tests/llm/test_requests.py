"""What each provider is sent."""

import logging
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from reliant.llm import Completion
from tests.llm.asking import ask, failure
from tests.support.provider import HTTP_PROVIDERS, Reply

CACHED_SYSTEM = {"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}

every_provider = pytest.mark.parametrize("name", HTTP_PROVIDERS)


@every_provider
def test_a_provider_is_called_at_its_address_with_its_key(provider, name):
    provider.reply(Reply("Olá", input_tokens=7, output_tokens=2))
    assert ask(f"{name}:some-model", "Oi") == Completion("Olá", 7, 2, "stop")
    [request] = provider.requests
    assert (request.provider, request.model) == (name, "some-model")
    assert (request.system, request.prompt) == ("Be brief.", "Oi")
    assert request.headers["authorization"] == f"Bearer {provider.settings[name]['api_key']}"
    assert request.headers["content-type"] == "application/json"


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("anthropic", {"max_tokens": 8192, "system": [CACHED_SYSTEM]}),
        ("openai", {"max_completion_tokens": 8192, "store": False}),
        ("gemini", {"max_tokens": 8192}),
        ("groq", {"max_completion_tokens": 8192}),
        ("mistral", {"max_tokens": 8192}),
        ("local", {"max_tokens": 8192}),
    ],
)
def test_a_provider_gets_only_the_fields_that_it_knows(provider, name, fields):
    provider.reply("ok")
    ask(name)
    body = provider.requests[0].body
    assert {key: body[key] for key in body.keys() - {"model", "messages"}} == fields


@every_provider
def test_a_temperature_of_zero_is_sent_to_all_but_anthropic(provider, name):
    provider.reply("ok")
    ask(name, temperature=0)
    assert provider.requests[0].body.get("temperature") == (None if name == "anthropic" else 0)


def test_a_refused_temperature_is_left_out_from_then_on(provider):
    refusal = Reply(status=400, error="Unsupported value: 'temperature'")
    provider.respond_with(lambda request: refusal if "temperature" in request.body else "ok")
    assert [ask("openai:reasoner", temperature=0.2).text for _ in range(2)] == ["ok", "ok"]
    ask("openai:another", temperature=0.2)
    sent = ["temperature" in request.body for request in provider.requests]
    assert sent == [True, False, False, True, False]


@pytest.mark.parametrize("name", ["anthropic", "mistral"])
def test_turns_alternate_from_user_to_user_and_none_is_empty(provider, name):
    provider.reply("ok")
    turns = [("assistant", "Hi"), ("user", "a"), ("user", "b"), ("assistant", " \n")]
    messages = [{"role": role, "content": content} for role, content in turns]
    ask(name, system=" ", messages=messages)
    [request] = provider.requests
    assert [(turn["role"], turn["content"]) for turn in request.body["messages"]] == [
        ("user", "(empty)"),
        ("assistant", "Hi"),
        ("user", "a\n\nb"),
        ("assistant", "(empty)"),
        ("user", "(empty)"),
    ]
    assert "system" not in request.body
    assert messages[1]["content"] == "a"


@pytest.mark.parametrize("name", ["anthropic", "openai"])
def test_nul_and_half_an_emoji_pass_both_ways(provider, name):
    provider.reply(Reply("c\0d\ud83d"))
    assert ask(name, "a\0b\ud83d").text == "c\ufffdd\ufffd"
    assert provider.requests[0].prompt == "a\0b\ufffd"


@every_provider
def test_one_providers_credentials_never_reach_another(provider, settings, monkeypatch, name):
    for owner in ("openai", "anthropic"):
        for variable in ("API_KEY", "ADMIN_KEY", "AUTH_TOKEN", "ORG_ID", "PROJECT_ID"):
            monkeypatch.setenv(f"{owner.upper()}_{variable}", f"{owner}-secret")
        custom = f"X-Team: {owner}-secret\nAuthorization: Bearer {owner}-secret"
        monkeypatch.setenv(f"{owner.upper()}_CUSTOM_HEADERS", custom)
    # A new key makes a new client, which reads the environment.
    settings.LLM_PROVIDERS[name]["api_key"] = "" if name == "local" else "its-own"
    provider.reply("ok")
    ask(name)
    secrets = {
        value.removeprefix("Bearer ")
        for value in provider.requests[0].headers.values()
        if "secret" in value
    }
    assert secrets == ({f"{name}-secret"} if name in ("openai", "anthropic") else set())


@pytest.mark.parametrize("name", ["anthropic", "openai"])
def test_a_redirect_is_not_followed(provider, name):
    elsewhere = f"{provider.base_url}/groq/chat/completions"
    provider.reply(Reply(status=307, headers={"Location": elsewhere}), "ok")
    assert f"{name.upper()}_BASE_URL" in str(failure(name))
    assert len(provider.requests) == 1


def test_a_cookie_is_not_sent_back(provider, settings):
    # aiohttp keeps no cookies for a bare IP address in any case.
    address = provider.base_url.replace("127.0.0.1", "localhost")
    settings.LLM_PROVIDERS["openai"]["base_url"] = f"{address}/openai/"
    provider.reply(Reply("ok", headers={"Set-Cookie": "session=1"}), "ok")
    ask(), ask()
    assert "cookie" not in provider.requests[1].headers


@pytest.mark.parametrize("name", ["anthropic", "openai"])
def test_debug_logging_shows_no_prompt_answer_or_key(provider, settings, caplog, name):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, logger=name)
    settings.LLM_PROVIDERS[name]["api_key"] = "private-key"
    provider.reply("private answer")
    ask(name, "private prompt")
    assert "private" not in caplog.text


def test_no_sdk_is_imported_until_it_is_needed():
    code = "import sys, reliant.llm; print({'anthropic', 'openai', 'aiohttp'} & set(sys.modules))"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True)
    assert run.stdout.strip() == b"set()"


def test_calls_waiting_on_one_provider_hold_up_neither_it_nor_another(provider):
    release, callers = threading.Event(), 150
    provider.respond_with(lambda request: Reply(request.prompt, hold=release))
    with ThreadPoolExecutor(callers) as pool:
        calls = [pool.submit(ask, "openai", str(number)) for number in range(callers)]
        try:
            provider.wait_for_requests(callers)
            provider.reply("quick")
            assert ask("groq").text == "quick"
        finally:
            release.set()
    assert [call.result().text for call in calls] == [str(number) for number in range(callers)]
