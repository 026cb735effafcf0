"""When a profile learns from a thread that never closes, and with which model."""

from datetime import timedelta

from django.utils import timezone

from memory.learning.ongoing import GROWN_TURNS
from memory.learning.passages import PASSAGE_CHARS
from memory.models import Learning
from tests.pals.stage import GLORIA, is_extraction, numbered
from tests.support.api import JOAO
from tests.support.jobs import run_jobs, run_sweeps
from tests.support.provider import Reply


def lines_read(shop):
    return [line for each in shop.extractions for line in numbered("participant", each).values()]


def test_it_waits_until_the_thread_has_grown_and_reads_each_turn_once(shop):
    lines = [f"Line {number}" for number in range(GROWN_TURNS + 2)]
    for number, line in enumerate(lines, 1):
        shop.call("orders", line)
        if number >= GROWN_TURNS - 1:
            run_sweeps()
        assert len(shop.extractions) == (number >= GROWN_TURNS)

    shop.go_idle()
    shop.go_idle()

    assert len(shop.extractions) == 2
    assert lines_read(shop) == lines
    assert list(Learning.objects.values_list("state", flat=True)) == ["done"]


def test_it_reopens_and_a_later_fact_replaces_one_from_another_schema(shop):
    shop.call("orders", "I live in Ghent")
    shop.call("returns")
    shop.go_idle()
    thread = shop.call("returns", "I moved to Tartu")
    shop.go_idle()

    [(text, fact)] = shop.profile_facts().items()
    assert text == "Lives in Tartu"
    assert [(each["conversation_id"], each["quote"]) for each in fact["sources"]] == [
        (thread, "I moved to Tartu")
    ]


def test_a_slow_calls_turn_is_not_missed(shop, provider):
    def slowly(request):
        provider.respond_with(shop.model)
        shop.call("orders", "I'm a nurse")
        shop.go_idle()
        return JOAO

    provider.respond_with(slowly)
    thread = shop.call("orders", "I live in Ghent")
    assert [turn["input"] for turn in shop.api.turns(thread)] == ["I live in Ghent", "I'm a nurse"]

    assert "I live in Ghent" in shop.sent("returns")
    shop.go_idle()
    assert set(shop.profile_facts()) == {"Is a nurse", "Lives in Ghent"}


def test_a_busy_thread_is_not_chased_call_by_call(shop, provider):
    def while_learning(request):
        if is_extraction(request) and len(shop.extractions) < 4:
            shop.call("orders", "I'm a nurse")
        return shop.model(request)

    for _ in range(GROWN_TURNS):
        shop.call("orders")
    provider.respond_with(while_learning)

    run_sweeps()
    run_sweeps()

    assert len(shop.extractions) == 1
    provider.respond_with(shop.model)
    shop.go_idle()
    assert list(shop.profile_facts()) == ["Is a nurse"]


def test_a_long_import_is_learned_to_its_end_in_one_go(shop):
    lines = [f"Line {number}" for number in range(100)]
    turns = [{"input": line, "output": JOAO} for line in lines]
    body = {"schema_id": "orders", "end_user_id": "ana", "turns": turns}
    assert shop.api.post("/memory/import", json=body).is_success

    run_sweeps()

    assert lines_read(shop) == lines


def test_ending_a_conversation_learns_what_is_left_and_nothing_twice(shop):
    conversation = shop.start("ana", tags=[], custom_greeting="Are you a nurse?")
    for _ in range(GROWN_TURNS):
        shop.say(conversation)
    run_sweeps()
    assert "Are you a nurse?" in shop.extractions[0].prompt
    shop.say(conversation, "I'm a nurse")

    shop.end(conversation)
    run_jobs()

    assert lines_read(shop) == ["Hello"] * GROWN_TURNS + ["I'm a nurse"]
    assert list(shop.profile_facts()) == ["Is a nurse"]


def test_the_model_that_answered_learns_unless_the_server_names_one(shop, settings):
    shop.call("orders", provider="anthropic", model="answerer")
    shop.go_idle()
    assert [each.body["model"] for each in shop.extractions] == ["answerer"]

    settings.LEARNING_MODEL = "openai:scribe"
    shop.call("orders", provider="anthropic", model="answerer")
    shop.talk("ana", "Hello")
    shop.go_idle()

    assert [each.body["model"] for each in shop.extractions[1:]] == ["scribe"] * 3


def test_learning_that_was_given_up_is_taken_up_after_the_next_call(shop, provider):
    shop.call("orders", "I live in Ghent")
    provider.respond_with(lambda request: Reply(status=400, error="No"))
    while Learning.objects.get().state != "failed":
        Learning.objects.update(due_at=timezone.now() - timedelta(seconds=1))
        shop.go_idle()
    provider.respond_with(shop.model)

    shop.call("orders", "I'm a nurse")
    shop.go_idle()

    assert set(shop.profile_facts()) == {"Lives in Ghent", "Is a nurse"}


def test_a_first_message_that_is_longer_than_a_passage_is_learned_whole(shop):
    shop.talk("ana", "I live in Ghent. " + "And so on. " * (PASSAGE_CHARS // 10) + "I'm a nurse")

    assert set(shop.profile_facts()) == {"Lives in Ghent", "Is a nurse"}


def test_a_change_told_to_a_schema_retires_the_fact_in_a_pals_store_too(shop):
    shop.talk("ana", "I live in Ghent. I'm a nurse")
    shop.talk("ana", "I live in Ghent", pal=GLORIA)
    shop.set_pal(GLORIA, memory_profile=False)
    assert "<summary" in shop.shown("ana")

    thread = shop.call("orders", "I moved to Tartu")
    shop.go_idle()

    shown = shop.shown("ana")
    assert "Lives in Tartu" in shown and "Is a nurse" in shown and "Ghent" not in shown
    assert shown.count("<summary") == 1 and shop.known("ana") == ["Is a nurse"]
    assert "Ghent" in shop.shown("ana", pal=GLORIA)
    assert shop.api.delete(f"/memory/threads/{thread}").is_success
    assert shop.known("ana") == ["Is a nurse", "Lives in Ghent"]


def test_a_pal_that_heard_the_change_keeps_its_own_history_of_it(shop):
    shop.talk("ana", "I live in Ghent")
    conversation = shop.start("ana")
    for said in ("I moved to Tartu", *["Thanks"] * GROWN_TURNS):
        shop.say(conversation, said)
    run_sweeps()
    shop.end(conversation)
    run_jobs()

    [old], [new] = shop.facts("ana", "retired"), shop.facts("ana")
    assert old["replaced_by"] == new["memory_id"]
