import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Event

import pytest
from django.db import connection
from django.utils import timezone

from memory.models import ConversationThread, MemoryStore, MemoryTag
from pals.models import Conversation
from reliant.lib import sql
from tests.pals.stage import CHARLIE, ok
from tests.support.jobs import run_jobs, run_sweeps
from tests.support.provider import Reply
from tests.support.transcripts import messages


def test_a_conversation_has_the_shape_that_clients_read(stage, api):
    body = {"persona_id": CHARLIE, "chat": True, "conversation_name": "Tea", "replica_id": "r1"}
    made = ok(api.post("/v2/conversations/", json={**body, "participant_tags": []}))
    assert made["conversation_id"].startswith("c") and made["conversation_url"]
    assert (made["conversation_name"], made["status"]) == ("Tea", "active")
    assert made["persona_id"] == made["pal_id"] == CHARLIE
    assert (made["memory_store_id"], made["learning"]["state"]) == (None, None)
    reply = ok(stage.respond(made["conversation_id"]))
    assert reply == {"status": "ready", "text": "I see.", "stored": True, "truncated": False}
    assert ok(api.get("/executions"))["executions"] == []


def test_the_model_gets_the_prompt_both_contexts_and_the_transcript(stage, api):
    body = {"system_prompt": "Teach.", "context": "Term ends in May.", "memories": ["Room 4."]}
    pal = ok(api.post("/v2/pals", json={**body, "greeting": "Hi!"}))["pal_id"]
    conversation = stage.start(pal=pal, conversational_context="Today: verbs.")
    stage.say(conversation, "One")
    request = stage.say(conversation, "Two")
    assert request.system == "Teach.\n\nTerm ends in May.\nRoom 4.\n\nToday: verbs."
    assert [each["content"] for each in request.messages][-4:] == ["Hi!", "One", "I see.", "Two"]
    assert stage.transcript(conversation) == ["Hi!", "One", "I see.", "Two", "I see."]
    assert stage.transcript(stage.start(pal=pal, custom_greeting="Yo")) == ["Yo"]
    assert stage.transcript(stage.start(custom_greeting=" \n")) == []


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        ({"participant_tags": ["anna"], "memory_stores": ["a"]}, "not both"),
        ({"participant_tags": ["anna", "ben"]}, "Send one tag"),
        ({"participant_tags": ["anna"], "end_user_id": "ben"}, "Leave it out"),
        ({"participant_tags": "anna"}, "participant_tags"),
        ({"participant_tags": [""]}, "participant_tags[0]"),
        ({"memory_stores": ["a\0"]}, "memory_stores[0]"),
        ({"memory_stores": [str(n) for n in range(21)]}, "20"),
        ({"pal": None}, "pal_id"),
        ({"pal": "p0"}, "Invalid pal_id"),
        ({"callback_url": "nowhere", "participant_tags": ["anna"]}, "callback_url"),
    ],
)
def test_a_bad_request_says_what_to_do_and_makes_nothing(stage, fields, advice):
    response = stage.create(**fields)
    assert response.status_code == 400 and advice in response.json()["error"]
    assert not any(kind.objects.exists() for kind in (Conversation, MemoryStore, MemoryTag))


def test_an_empty_list_beside_the_other_field_is_fine(stage):
    assert ok(stage.create("anna", memory_stores=[]))["memory_store_id"]
    assert ok(stage.create(tags=["a", "a"], participant_tags=[]))["memory_stores"] == ["a"]


def test_test_mode_makes_an_ended_conversation_and_no_memory(stage):
    assert ok(stage.create("anna", test_mode=True))["status"] == "ended"
    assert not MemoryStore.objects.exists()


def test_ending_is_safe_to_repeat_and_final(stage, api):
    active, ended = stage.start(), stage.talk("anna", "Hi")
    stage.end(ended)
    run_jobs()
    assert len(stage.extractions) == 1
    assert stage.respond(ended).json()["error"] == "Conversation ended"
    for status, expected in (("active", active), ("ended", ended)):
        listed = ok(api.get("/v2/conversations", params={"status": status}))
        assert [each["conversation_id"] for each in listed["data"]] == [expected]
    *_, shutdown, transcription = stage.get(ended, verbose="true")["events"]
    assert shutdown["properties"]["shutdown_reason"] == "end_conversation_endpoint_hit"
    assert transcription["properties"]["transcript"][0]["content"] == "Hi"


def test_another_projects_conversation_is_an_unknown_one(stage, other_api):
    path = f"/v2/conversations/{stage.start('anna')}"
    for method, tail in (("GET", ""), ("DELETE", ""), ("POST", "/end"), ("POST", "/respond")):
        response = other_api.request(method, path + tail, json={"text": "Hi"})
        assert (response.status_code, response.json()["error"]) == (400, "Invalid conversation_id")
    assert ok(other_api.get("/v2/conversations"))["data"] == []


def test_an_idle_or_overlong_conversation_ends_by_itself_and_is_learned(stage):
    idle, silent, busy = stage.start("anna"), stage.start(), stage.start()
    limited = stage.start(properties={"max_call_duration": 60})
    stage.say(idle, "I'm a nurse")
    earlier = timezone.now() - timedelta(minutes=31)
    ConversationThread.objects.filter(pk__in=[idle, silent, busy]).update(last_active_at=earlier)
    Conversation.objects.filter(pk=limited, expires_at__isnull=False).update(expires_at=earlier)
    stage.say(busy)
    run_sweeps()
    assert dict(Conversation.objects.values_list("pk", "shutdown_reason")) == {
        idle: "participant_left_timeout reached",
        silent: "participant_absent_timeout reached",
        limited: "max_call_duration reached",
        busy: "",
    }
    assert stage.known("anna") == ["Is a nurse"]


@pytest.mark.parametrize(
    ("replies", "status"),
    [
        ([Reply(status=500)] * 3, 502),
        ([Reply(status=401)], 502),
        ([Reply(status=429, headers={"Retry-After": "60"})], 429),
        ([Reply(" ")], 502),
        ([Reply(finish="refused")], 502),
        ([Reply("Here is how to", finish="refused")], 502),
        ([Reply("Late", delay=30)], 504),
    ],
)
def test_a_failed_reply_is_a_clear_error_and_stores_nothing(stage, provider, replies, status):
    conversation = stage.start("anna")
    provider.reply(*replies)
    response = stage.respond(conversation, timeout_s=0.3 if status == 504 else None)
    assert (response.status_code, response.json()["error"]) == (status, "Reply failed")
    assert stage.transcript(conversation) == []


def test_a_reply_that_was_all_thinking_says_so(stage, provider):
    provider.reply(Reply(finish="truncated"))
    assert "thinking" in stage.respond(stage.start()).json()["message"]


def test_a_rate_limit_that_lasts_is_tried_three_times_and_its_wait_is_passed_on(stage, provider):
    provider.respond_with(lambda request: Reply(status=429, headers={"Retry-After": "0.01"}))
    response = stage.respond(stage.start())
    assert (response.status_code, response.headers["Retry-After"]) == (429, "1")
    assert len(provider.requests) == 3


def test_a_passing_failure_is_tried_again_and_a_cut_reply_says_so(stage, provider):
    provider.reply(Reply(status=503), Reply("Once upon a", finish="truncated"))
    assert ok(stage.respond(stage.start()))["truncated"] is True


def test_an_unconfigured_provider_is_named(stage, settings):
    settings.LLM_PROVIDERS["openai"]["api_key"] = ""
    assert "OPENAI_API_KEY" in stage.respond(stage.start()).json()["message"]


def test_nul_and_half_an_emoji_lose_no_message(stage, api, provider):
    conversation = stage.start("anna")
    provider.reply("a\0b")
    ok(api.post(f"/v2/conversations/{conversation}/respond", content=rb'{"text":"x\u0000\ud83d"}'))
    assert stage.transcript(conversation) == ["x\ufffd\ufffd", "a\ufffdb"]


def test_messages_are_in_the_order_they_arrived_not_that_of_their_replies(stage, provider):
    conversation, slow = stage.start("anna"), Reply("Slow", hold=Event())
    provider.reply(slow, "Quick")
    with ThreadPoolExecutor() as pool:
        pool.submit(stage.respond, conversation, "My phone is 111")
        provider.wait_for_requests(1)
        stage.say(conversation, "sorry, 222")
        slow.hold.set()
    assert stage.transcript(conversation) == ["My phone is 111", "Slow", "sorry, 222", "Quick"]


def test_a_reply_that_outlives_its_conversation_is_given_and_not_stored(stage, provider):
    conversation = stage.start("anna")
    provider.respond_with(lambda request: stage.end(conversation) or "Too late")
    reply = ok(stage.respond(conversation))
    assert (reply["text"], reply["stored"]) == ("Too late", False)
    assert stage.transcript(conversation) == []


def test_whatever_is_stored_while_a_conversation_ends_is_learned(stage):
    conversation = stage.start("anna")
    for n in range(12):
        stage.extracts(f"I own locker {n}00.", f"Owns locker {n}00")
    with ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(stage.respond, conversation, f"I own locker {n}00.") for n in range(6)]
        pool.submit(stage.end, conversation)
        calls += [
            pool.submit(stage.respond, conversation, f"I own locker {n}00.") for n in range(6, 12)
        ]
    run_jobs()
    assert {call.result().status_code for call in calls} <= {200, 400}
    stored = [n for n, call in enumerate(calls) if call.result().json().get("stored")]
    assert stage.known("anna") == sorted(f"Owns locker {n}00" for n in stored)
    assert Conversation.objects.get().message_count == len(messages()) == 2 * len(stored)


@pytest.mark.parametrize("fields", [{}, {"tags": ["b", f"anna-{CHARLIE}", "a"]}])
def test_eight_first_conversations_at_once_make_each_bucket_once(stage, fields):
    with ThreadPoolExecutor(8) as pool:
        started = list(pool.map(lambda _: stage.start("anna", **fields), range(8)))
    assert len(set(started)) == 8
    assert (MemoryStore.objects.count(), MemoryTag.objects.count()) == (
        (0, 3) if fields else (1, 0)
    )


@pytest.mark.skipif(not sql.POSTGRESQL, reason="Only PostgreSQL has a pool.")
def test_no_connection_is_held_while_a_model_replies_or_extracts(stage, provider):
    pool, in_use = connection.pool, []

    def count_then_answer(request):
        stats = pool.get_stats()
        in_use.append(stats["pool_size"] - stats["pool_available"])
        return stage.model(request)

    stage.talk("ben", "Hello")
    sql.release_connection()
    count_then_answer(provider.requests[0])
    provider.respond_with(count_then_answer)
    stage.talk("anna", "Hello")
    stage.talk("anna", "Hello", tags=["a"])
    assert len(in_use) == 5 and max(in_use) == in_use[0]


@pytest.mark.parametrize("idle_minutes", [30, 0.001])
def test_a_conversation_does_not_go_idle_while_its_model_is_answering(
    stage, provider, settings, idle_minutes
):
    conversation = stage.start("anna")
    settings.CONVERSATION_IDLE_MINUTES = idle_minutes
    idle = timedelta(minutes=idle_minutes)
    ConversationThread.objects.update(last_active_at=timezone.now() - idle * 0.99)

    def slowly(request):
        ConversationThread.objects.update(last_active_at=timezone.now() - 2 * idle)
        time.sleep(0.1)
        run_sweeps()
        return "At last."

    provider.respond_with(slowly)
    assert ok(stage.respond(conversation, "Just in time"))["stored"]
    assert stage.get(conversation)["status"] == "active"
    provider.respond_with(stage.model)
    settings.CONVERSATION_IDLE_MINUTES = 0
    run_sweeps()
    assert stage.get(conversation)["status"] == "ended"
