"""Retries, fallbacks, the judge and the deadline."""

import threading
from unittest.mock import patch

import pytest

from memory.models import Turn
from schemas import outages
from schemas.models import Execution
from tests.support.api import CONTACT, JOAO
from tests.support.provider import Reply

NOBODY = {"name": "unknown", "email": None, "phone": None}


@pytest.fixture
def pauses():
    """The seconds that the attempt loop would have slept."""
    with patch("reliant.llm.retrying.sleep") as sleep:
        yield lambda: [call.args[0] for call in sleep.call_args_list]


def logged(api, reply):
    return api.get(f"/executions/{reply['metadata']['execution_id']}").json()


def test_a_success_has_the_shape_that_clients_read(api, provider):
    api.create_schema()
    provider.reply(JOAO)

    response = api.execute(provider="anthropic", model="claude-sonnet-4-6", user_id="unused")

    reply = response.json()
    assert response.status_code == 200
    assert reply["metadata"].pop("latency_ms") >= 0
    assert reply["metadata"].pop("execution_id") == Execution.objects.get().id
    assert reply == {
        "success": True,
        "status": "SUCCESS",
        "output": JOAO,
        "fallback_used": False,
        "metadata": {
            "schema_version": 1,
            "attempts": 1,
            "tokens_used": 15,
            "provider": "anthropic",
            "model": "claude-sonnet-4-6",
            "original_provider": "anthropic",
            "original_model": "claude-sonnet-4-6",
            "quality_score": None,
        },
    }


def test_errors_are_fed_back_and_every_attempt_is_logged(api, provider):
    api.create_schema()
    provider.reply(
        {**JOAO, "email": "nope"}, "", 'Here:\n```json\n{"name":"J","email":null,"phone":null}\n```'
    )

    reply = api.execute("Who am I?").json()

    assert (reply["status"], reply["metadata"]["attempts"]) == ("SUCCESS", 3)
    assert reply["metadata"]["tokens_used"] == 45
    asked, answered, feedback = provider.requests[1].messages
    assert (asked["content"], answered["role"]) == ("Who am I?", "assistant")
    assert "/email" in feedback["content"]
    assert all(message["content"].strip() for message in provider.requests[2].messages)
    log = logged(api, reply)
    assert [each["outcome"] for each in log["retry_log"]] == ["invalid", "unreadable", "valid"]
    assert "/email" in log["retry_log"][0]["errors"][0]
    assert [each["tokens_used"] for each in log["retry_log"]] == [15, 15, 15]
    assert log["validation_errors"] is log["error_message"] is None


@pytest.mark.parametrize(
    "text", ['{"ok": "false", "n": 1}', '{"ok": true, "n": NaN}', '{"ok": true, "n": -4}']
)
def test_nothing_is_coerced(api, provider, text):
    fields = {"ok": {"type": "boolean"}, "n": {"type": "number", "minimum": 0}}
    api.create_schema(definition={"type": "object", "properties": fields})
    provider.reply(text)

    response = api.execute(options={"max_retries": 1})

    reply = response.json()
    assert (response.status_code, reply["status"], reply["output"]) == (207, "FAILED", None)
    assert reply["validation_errors"][0] in reply["error_message"] + "."


def test_a_null_output_is_a_success(api, provider):
    api.create_schema(definition={"type": ["string", "null"]}, memory_enabled=True)
    provider.reply("null")

    reply = api.execute(end_user_id="ana", provider="local").json()

    assert (reply["status"], reply["output"]) == ("SUCCESS", None)
    assert api.turns(reply["conversation_id"])[0]["output"] is None


def test_a_reply_cut_at_the_token_limit_is_never_a_success(api, provider):
    api.create_schema(definition={"type": "integer"}, memory_enabled=True)
    provider.respond_with(lambda request: Reply("12", finish="truncated"))

    reply = api.execute(end_user_id="ana", provider="local").json()

    assert (reply["status"], reply["metadata"]["tokens_used"]) == ("FAILED", 45)
    assert "truncated" in reply["error_message"]
    assert not Turn.objects.exists()


def test_fallback_providers_come_in_order_each_with_a_full_budget(api, provider):
    api.create_schema(fallback_providers=["groq", "anthropic:claude-x"], safe_fallback=NOBODY)
    provider.respond_with(lambda request: JOAO if request.provider == "anthropic" else "no")

    response = api.execute(options={"max_retries": 2})

    reply = response.json()
    asked = [request.provider for request in provider.requests]
    assert asked == ["openai", "openai", "groq", "groq", "anthropic"]
    assert (response.status_code, reply["success"], reply["status"]) == (207, False, "FALLBACK")
    assert (reply["output"], reply["fallback_used"]) == (JOAO, True)
    assert (reply["metadata"]["model"], reply["metadata"]["original_model"]) == (
        "claude-x",
        "test-model",
    )
    assert "openai:test-model gave no valid output" in reply["error_message"]
    assert logged(api, reply)["validation_errors"] is None


def test_a_fallback_gets_the_history_and_the_tries_that_the_first_model_had_no_room_for(
    api, provider
):
    api.create_schema(fallback_providers=["groq"], memory_enabled=True)
    provider.respond_with(lambda request: JOAO)
    for number in range(4):
        api.execute(f"turn {number}.", end_user_id="ana")
    provider.requests.clear()
    too_long = Reply(status=400, error={"code": "context_length_exceeded", "message": "Too long"})
    provider.reply(*[too_long] * 4, "no", "no")

    reply = api.execute(end_user_id="ana").json()

    assert [(each.provider, each.text.count("<turn ")) for each in provider.requests] == [
        *[("openai", turns) for turns in (4, 2, 1, 0)],
        *[("groq", 4)] * 3,
    ]
    assert (reply["output"], reply["metadata"]["memory"]["injected"]) == (JOAO, 4)


def test_the_safe_fallback_comes_last(api, provider):
    api.create_schema(fallback_providers=["groq"], safe_fallback=NOBODY)
    provider.respond_with(lambda request: {"name": 7})

    reply = api.execute().json()

    assert (reply["status"], reply["output"], reply["fallback_used"]) == ("FALLBACK", NOBODY, False)
    assert reply["metadata"]["attempts"] == 6
    assert logged(api, reply)["error_message"] == reply["error_message"]


def test_an_unconfigured_provider_is_an_error_that_names_the_setting(api, provider, settings):
    settings.LLM_PROVIDERS["groq"]["api_key"] = ""
    api.create_schema(fallback_providers=["groq"])
    provider.reply("no")

    asked = api.execute(provider="groq")
    fallen_back = api.execute(options={"max_retries": 1}).json()

    assert asked.status_code == 400
    assert "GROQ_API_KEY" in asked.json()["message"]
    assert "GROQ_API_KEY" in fallen_back["error_message"]


def test_it_backs_off_on_5xx_and_obeys_retry_after(api, provider, pauses):
    api.create_schema()
    limited = Reply(status=429, headers={"Retry-After": "7"})
    provider.reply(Reply(status=500), Reply(status=529), limited, JOAO)

    assert api.execute(options={"max_retries": 4}).json()["status"] == "SUCCESS"

    first, second, third = pauses()
    assert 0 < first < second < third == 7


@pytest.mark.parametrize(
    "hopeless",
    [
        Reply(status=401),
        Reply(status=404),
        Reply(finish="refused"),
        Reply(status=429, error={"code": "insufficient_quota", "message": "Pay first"}),
        Reply(status=429, headers={"Retry-After": "3600"}),
        Reply(status=400, error={"code": "context_length_exceeded", "message": "Too long"}),
    ],
)
def test_what_cannot_succeed_is_not_retried(api, provider, pauses, hopeless):
    api.create_schema()
    provider.respond_with(lambda request: hopeless)

    reply = api.execute().json()

    assert (reply["status"], reply["metadata"]["attempts"], pauses()) == ("FAILED", 1, [])


@pytest.mark.parametrize("stuck", [Reply(hold=threading.Event()), Reply("{}", trickle=1)])
def test_a_stuck_provider_leaves_time_for_its_fallback(api, provider, settings, stuck):
    api.create_schema(fallback_providers=["groq"])
    provider.respond_with(lambda request: JOAO)
    api.execute(provider="groq")
    settings.CALL_TIMEOUT_SECONDS = 3
    provider.reply(stuck)

    reply = api.execute().json()

    assert (reply["status"], reply["output"]) == ("FALLBACK", JOAO)
    assert [each["outcome"] for each in logged(api, reply)["retry_log"]] == ["timeout", "valid"]


def test_one_deadline_covers_every_attempt(api, provider, settings):
    settings.CALL_TIMEOUT_SECONDS = 0.5
    api.create_schema()
    provider.respond_with(lambda request: Reply("no", delay=0.2))

    reply = api.execute(options={"max_retries": 10}).json()

    assert reply["status"] == "FAILED"
    assert reply["metadata"]["attempts"] <= 3


def test_a_provider_that_is_down_stops_delaying_its_fallback_until_it_is_back(
    api, provider, pauses
):
    api.create_schema(fallback_providers=["groq"])
    provider.respond_with(lambda request: JOAO if request.provider == "groq" else Reply(status=503))
    replies = [api.execute().json() for _ in range(outages.FAILED_CALLS + 1)]

    assert [reply["metadata"]["attempts"] for reply in replies[-2:]] == [4, 1]
    assert "has been failing" in replies[-1]["error_message"]

    provider.respond_with(lambda request: JOAO)
    with patch("schemas.outages.monotonic", return_value=float("inf")):
        assert api.execute().json()["status"] == "SUCCESS"
    assert api.execute().json()["status"] == "SUCCESS"


def test_examples_come_first_as_chat_turns(api, provider):
    api.create_schema(examples=[{"input": "I am nobody", "output": NOBODY}])
    provider.reply(JOAO)

    api.execute("I am João")

    assert [(each["role"], each["content"]) for each in provider.requests[0].messages] == [
        ("user", "I am nobody"),
        ("assistant", '{"name":"unknown","email":null,"phone":null}'),
        ("user", "I am João"),
    ]


def test_temperature_is_sent_only_when_asked_for(api, provider):
    api.create_schema()
    provider.reply(JOAO, JOAO)

    api.execute()
    api.execute(options={"temperature": 0, "max_tokens": 50})

    plain, tuned = (request.body for request in provider.requests)
    assert ("temperature" in plain, plain["max_completion_tokens"]) == (False, 8192)
    assert (tuned["temperature"], tuned["max_completion_tokens"]) == (0, 50)


def test_the_whole_schema_is_checked_even_where_a_provider_takes_only_part(api, provider):
    rule = {
        "if": {"properties": {"email": {"type": "null"}}},
        "then": {"properties": {"phone": {"type": "string"}}},
    }
    api.create_schema(definition={**CONTACT, **rule})
    provider.reply(NOBODY, JOAO)

    assert api.execute().json()["metadata"]["attempts"] == 2


def test_a_low_score_is_a_failed_attempt_and_its_critique_is_fed_back(api, provider):
    api.create_schema(quality_criteria="Full names.", quality_threshold=0.8, memory_enabled=True)
    provider.reply(JOAO, {"score": 1, "critique": ""})
    api.execute("I live in Ghent", end_user_id="ana")
    provider.requests.clear()
    provider.reply(NOBODY, {"score": 0.79, "critique": "Give the surname."})
    provider.reply(JOAO, {"score": 0.8, "critique": "Good."})

    reply = api.execute("Who am I?", end_user_id="ana").json()

    answer, judge, retry, _ = provider.requests
    assert judge.prompt.startswith(answer.prompt)
    assert all(text in judge.prompt for text in ("Ghent", "Full names.", '"unknown"'))
    assert "Give the surname." in retry.prompt
    assert (reply["output"], reply["metadata"]["quality_score"]) == (JOAO, 0.8)
    assert (reply["metadata"]["attempts"], reply["metadata"]["tokens_used"]) == (2, 60)
    log = logged(api, reply)
    assert [each["quality_score"] for each in log["retry_log"]] == [0.79, log["quality_score"]]


def test_an_output_that_could_not_be_judged_is_not_a_success(api, provider):
    api.create_schema(quality_criteria="Full names.", memory_enabled=True)
    provider.reply(JOAO)
    provider.respond_with(lambda request: {"score": 11, "critique": ""})

    reply = api.execute(end_user_id="ana").json()

    assert reply["status"] == "FAILED"
    assert "could not be judged" in reply["error_message"]
    assert not Turn.objects.exists()


def test_the_ways_in_which_clients_write_nothing_are_accepted(api, provider):
    api.create_schema("plain")
    provider.reply(JOAO)

    assert api.execute(schema_id="plain", options=[], contract_id="").json()["output"] == JOAO
