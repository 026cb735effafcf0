"""How each provider's answers and failures are read."""

import gzip
import json
import socket
import threading
from email.utils import formatdate

import pytest
from hypothesis import HealthCheck, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from reliant.llm import Completion, ProviderError
from tests.llm.asking import CONTACT, ask, failure
from tests.support.provider import Reply

both_formats = pytest.mark.parametrize("name", ["anthropic", "openai"])


def chat(choice, **usage):
    return Reply(raw={"choices": [choice], "usage": usage})


@pytest.mark.parametrize(
    ("name", "reason", "finish"),
    [
        ("anthropic", "max_tokens", "truncated"),
        ("anthropic", "model_context_window_exceeded", "truncated"),
        ("anthropic", "refusal", "refused"),
        ("openai", "length", "truncated"),
        ("openai", "content_filter", "refused"),
        ("mistral", "model_length", "truncated"),
    ],
)
def test_why_the_model_stopped_is_reported(provider, name, reason, finish):
    provider.reply(Reply("{", finish=reason))
    assert ask(name) == Completion("{", 10, 5, finish)


def test_a_refusal_needs_no_content(provider):
    provider.reply(
        chat({"message": {"content": None, "refusal": "No."}, "finish_reason": "stop"}),
        chat({"finish_reason": "content_filter: PROHIBITED_CONTENT"}),
    )
    assert ask("openai") == Completion("No.", 0, 0, "refused")
    assert ask("gemini") == Completion("", 0, 0, "refused")


def test_output_that_anthropic_disowns_is_dropped_and_counted(provider):
    provider.reply(Reply("{}", finish="schema_enforcement_failed"))
    assert ask("anthropic") == Completion("", 10, 5, "stop")


def test_anthropics_thinking_is_skipped_and_its_cached_tokens_are_counted(provider):
    content = [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "42"}]
    usage = {"input_tokens": 1, "cache_creation_input_tokens": 20, "cache_read_input_tokens": 300}
    provider.reply(Reply(raw={"content": content, "usage": usage | {"output_tokens": 9}}))
    assert ask("anthropic") == Completion("42", 321, 9, "stop", 300, 20)


def test_thinking_that_only_the_total_shows_is_counted(provider):
    choice = {"message": {"content": "42"}}
    provider.reply(chat(choice, prompt_tokens=10, completion_tokens=1, total_tokens=91))
    assert ask("gemini") == Completion("42", 10, 81, "stop", reasoning_tokens=80)


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ([{"type": "thinking", "thinking": []}, {"type": "text", "text": "42"}], "42"),
        ('<think>Maybe {"a": 1}</think>\n\n42', "42"),
        ('Maybe {"a": 1}\n</think>\n\n42', "42"),
        ('<think>Maybe {"a": 1}', ""),
        ('{"tag": "<think>x</think>"}', '{"tag": "<think>x</think>"}'),
    ],
)
def test_thinking_is_not_part_of_the_answer(provider, content, text):
    provider.reply(chat({"message": {"content": content}}))
    assert ask("mistral").text == text


def test_output_that_groq_rejects_is_an_ordinary_attempt(provider):
    error = {"code": "json_validate_failed", "message": "Failed", "failed_generation": '{"a":'}
    provider.reply(Reply(status=400, error=error))
    assert ask("groq", definition=CONTACT) == Completion('{"a":', 0, 0, "stop")


@pytest.mark.parametrize(
    ("name", "status", "error", "kind"),
    [
        ("anthropic", 529, "Overloaded", "unavailable"),
        ("openai", 503, "Overloaded", "unavailable"),
        ("openai", 408, "Slow", "unavailable"),
        ("anthropic", 429, {"details": {"error_code": "ramp_limit_exceeded"}}, "rate_limited"),
        ("anthropic", 429, {"details": {"error_code": "enforced_spend_limit_reached"}}, "rejected"),
        ("openai", 429, {"code": "insufficient_quota"}, "rejected"),
        ("openai", 429, {"code": "credit_balance_exhausted"}, "rejected"),
        ("openai", 429, {"code": "project_spend_limit_exceeded"}, "rejected"),
        ("openai", 404, "No such model", "rejected"),
        ("gemini", 400, "API key not valid", "rejected"),
        ("anthropic", 400, "prompt is too long: 210000 tokens", "context_too_long"),
        ("openai", 400, {"code": "context_length_exceeded"}, "context_too_long"),
        ("gemini", 400, "The input token count (2000000) exceeds the maximum", "context_too_long"),
        ("groq", 413, "Request too large on tokens per minute", "context_too_long"),
        ("local", 400, "the request exceeds the available context size", "context_too_long"),
    ],
)
def test_an_error_is_classed_and_sent_once(provider, name, status, error, kind):
    provider.reply(Reply(status=status, error=error, headers={"x-should-retry": "true"}))
    raised = failure(name, definition=CONTACT, temperature=1)
    assert (raised.kind, raised.status) == (kind, status)
    assert raised.retryable == (kind in ("unavailable", "rate_limited"))
    assert len(provider.requests) == 1


@both_formats
@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "300"}, 300),
        ({"Retry-After": "9", "retry-after-ms": "1500"}, 1.5),
        ({"Retry-After": formatdate(0, usegmt=True)}, 0),
        ({"Retry-After": "nan"}, None),
        ({}, None),
    ],
)
def test_the_wait_that_a_provider_asks_for_is_passed_on(provider, name, headers, seconds):
    provider.reply(Reply(status=429, headers=headers))
    assert failure(name).retry_after == seconds


@pytest.mark.parametrize("status", [200, 401, 404, 500])
def test_an_error_is_short_and_holds_no_part_of_the_key(provider, status):
    key = provider.settings["openai"]["api_key"]
    said = f"Bad '{key}' {key[:6]}****{key[-4:]} {key[:3]}...{key[-4:]} {key[-9:]}\0" + " no" * 9000
    provider.reply(Reply(status=status, error=said))
    text = str(failure())
    assert key[:3] not in text and key[-4:] not in text and "\0" not in text
    assert len(text) <= 500


def test_an_error_names_mistrals_field_without_quoting_the_prompt(provider):
    fault = {"loc": ["body", "store"], "msg": "Extra inputs", "input": "my secret"}
    provider.reply(Reply(status=422, raw={"object": "error", "message": {"detail": [fault]}}))
    assert str(failure("mistral")) == "mistral answered 422: ['body', 'store']: Extra inputs"


@both_formats
@pytest.mark.parametrize(
    "raw",
    [
        pytest.param("<html>Sign in</html>", id="html"),
        pytest.param('{"choices": [{"mess', id="cut"),
        pytest.param("{}", id="empty"),
        pytest.param(b"\xff\xfe", id="binary"),
        pytest.param("[" * 100_000, id="deep"),
        pytest.param({"choices": [{"message": {}, "finish_reason": "error"}]}, id="failed"),
    ],
)
def test_a_200_that_is_no_completion_may_be_retried(provider, name, raw):
    provider.reply(Reply(raw=raw))
    error = failure(name)
    assert (error.kind, error.retryable) == ("bad_reply", True)


@both_formats
def test_a_compressed_reply_is_read_up_to_its_real_size(provider, name):
    small = {
        "content": [{"type": "text", "text": "ok"}],
        "choices": [{"message": {"content": "ok"}}],
    }
    for body in (json.dumps(small).encode(), b" " * 17_000_000):
        provider.reply(Reply(raw=gzip.compress(body, 1), headers={"Content-Encoding": "gzip"}))
    assert ask(name).text == "ok"
    assert "over 16 MB" in str(failure(name))


FIELDS = "choices message content text type usage error detail code prompt_tokens finish_reason"
bodies = st.recursive(
    st.none() | st.integers() | st.sampled_from(["text", "length", "\0", "json_validate_failed"]),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(FIELDS.split()), inner),
    max_leaves=12,
)


@hypothesis_settings(
    derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(st.sampled_from(["anthropic", "openai"]), st.sampled_from([200, 400, 500]), bodies)
def test_any_body_gives_a_completion_or_a_provider_error(provider, name, status, body):
    provider.reply(Reply(status=status, raw=json.dumps(body)))
    try:
        text = ask(name).text
    except ProviderError as error:
        text = str(error)
    assert "\0" not in text


@both_formats
def test_the_deadline_ends_a_silent_or_trickling_reply(provider, name):
    provider.reply("warm", Reply("x", hold=threading.Event()), Reply("x" * 9000, trickle=0.01))
    ask(name)
    assert [failure(name, seconds=0.1).kind for _ in range(2)] == ["timeout", "timeout"]


def test_nothing_is_sent_after_the_deadline(provider):
    assert failure(seconds=-1).kind == "timeout"
    assert provider.requests == []


@both_formats
def test_a_refused_connection_is_not_a_timeout_and_names_no_address(provider, settings, name):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        settings.LLM_PROVIDERS[name]["base_url"] = f"http://127.0.0.1:{closed.getsockname()[1]}"
        error = failure(name)
    assert error.kind == "unavailable"
    assert "127.0.0.1" not in str(error)


@both_formats
def test_a_connection_that_breaks_mid_reply_may_be_retried(provider, name):
    provider.reply(Reply("x", headers={"Content-Length": "9000", "Connection": "close"}))
    assert failure(name).kind == "unavailable"
