"""Replies and learning in the log of calls, and conversations among threads."""

from datetime import timedelta

from django.utils import timezone

from schemas.metrics import rollups
from schemas.models import Execution
from tests.pals.stage import CHARLIE, ok
from tests.support.api import JOAO
from tests.support.provider import Reply


def logged(api, **query):
    return ok(api.get("/executions", params=query))["executions"]


def test_replies_and_learning_are_listed_when_asked_for_and_hold_no_text(stage, api, provider):
    conversation = stage.start("anna")
    provider.reply(Reply(status=401))
    assert stage.respond(conversation, "Lost").status_code == 502
    stage.delete(conversation)
    conversation = stage.talk("anna", "I am a nurse")

    assert logged(api) == []
    calls = logged(api, kind="all", end_user_id="anna")
    assert [(each["kind"], each["status"], each["tokens_used"]) for each in calls] == [
        ("learning", "SUCCESS", 15),
        ("reply", "SUCCESS", 15),
        ("reply", "FAILED", 0),
    ]
    assert logged(api, kind="learning") == calls[:1]
    assert ok(api.get(f"/executions/{calls[1]['id']}"))["conversation_id"] == conversation
    assert "nurse" not in str(calls) and "Lost" not in str(calls)


def test_tokens_are_whole_and_counts_are_executes(stage, api, provider):
    api.create_schema()
    provider.reply(JOAO)
    ok(api.execute())
    stage.talk("anna", "I am a nurse")

    def figures():
        summary = ok(api.get("/metrics/summary"))
        return summary["total_executions"], summary["total_tokens"]

    assert figures() == (1, 45)
    Execution.objects.update(created_at=timezone.now() - timedelta(hours=1))
    rollups.roll_up()
    assert figures() == (1, 45)
    assert (len(logged(api)), len(logged(api, kind="all"))) == (1, 3)


def test_they_are_exported_and_erased_with_their_person(stage, api):
    stage.talk("bo", "I ski")
    stage.delete(stage.talk("anna", "I row"))
    unnamed = stage.talk(None, "I sing", tags=[f"anna-{CHARLIE}"])
    anna = {"end_user_id": "anna"}

    calls = ok(api.post("/privacy/export", json=anna))["model_calls"]
    assert [each["conversation_id"] == unnamed for each in calls] == [False, False, True, True]
    ok(api.post("/privacy/erase", json=anna))
    assert logged(api, kind="all") == logged(api, kind="all", end_user_id="bo") != []


def test_a_conversations_thread_is_shown_only_when_asked_for(stage, api):
    conversation = stage.start("anna", custom_greeting="Hi!")
    stage.say(conversation, "x" * 5000)
    path, pal = f"/memory/threads/{conversation}", {"kind": "pal"}

    assert ok(api.get("/memory/threads"))["threads"] == []
    assert api.get(path).status_code == api.delete(path).status_code == 404
    [thread] = ok(api.get("/memory/threads", params={"kind": "all"}))["threads"]
    assert thread == ok(api.get(path, params=pal))
    assert (thread["end_user_id"], thread["schema_id"], thread["turn_count"]) == ("anna", None, 2)
    turns = ok(api.get(f"{path}/turns", params=pal))["turns"]
    assert [(each["input"], each["output"]) for each in turns] == [
        ("", "Hi!"),
        ("x" * 5000, "I see."),
    ]
    stage.delete(conversation, hard="false")
    assert ok(api.get("/memory/threads", params=pal))["threads"] == []


def test_a_failed_reply_is_logged_with_its_cause_and_none_of_the_providers_words(
    stage, api, provider
):
    provider.reply(Reply(status=404, error="No model can answer 'I am a nurse'"))
    assert stage.respond(stage.start("anna"), "I am a nurse").status_code == 502
    [call] = logged(api, kind="reply")
    [cause] = call["retry_log"][0]["errors"]
    assert "The provider has no such model." in cause and "nurse" not in str(call)
