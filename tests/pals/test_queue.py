"""When learning runs, and what it survives."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from django.utils import timezone

from memory.models import Learning
from pals.models import Pal
from reliant.lib import jobs
from tests.pals.stage import claim, numbered
from tests.support.jobs import run_jobs, run_sweeps
from tests.support.provider import Reply
from tests.support.server import wait_for

REJECTED = Reply(status=401, error="Cannot process: I'm a nurse")


def time_passes():
    """Until every pause and lease has run out."""
    Learning.objects.exclude(due_at=None).update(due_at=timezone.now())


def later():
    time_passes()
    run_sweeps()


def test_a_conversation_shows_the_state_of_its_learning(stage, provider):
    conversation = stage.start("anna")
    stage.say(conversation)
    states = [stage.learning(conversation)["state"]]
    stage.end(conversation)
    states.append(stage.learning(conversation)["state"])
    provider.respond_with(
        lambda request: states.append(stage.learning(conversation)["state"]) or stage.model(request)
    )
    run_jobs()
    assert [*states, stage.learning(conversation)["state"]] == [
        "open",
        "pending",
        "running",
        "done",
    ]


def test_an_invalid_answer_is_repaired_by_the_attempt_loop(stage, provider):
    stage.talk("anna", "I'm a nurse", learn=False)
    provider.reply({"facts": "none"})
    run_jobs()
    assert "rejected" in stage.extractions[1].prompt and stage.known("anna") == ["Is a nurse"]


def test_a_passage_that_is_too_much_for_one_answer_is_learned_in_smaller_ones(stage, provider):
    conversation = stage.talk("anna", "I'm a nurse", "blah " * 2000, "I live in Ghent", learn=False)
    provider.respond_with(
        lambda request: '{"facts": [' if "blah " * 1500 in request.text else stage.model(request)
    )
    run_jobs()
    later()
    later()
    assert stage.learning(conversation)["state"] == "done"
    assert stage.known("anna") == ["Is a nurse", "Lives in Ghent"]


def test_conversations_wait_for_those_that_ended_before_them_in_the_same_store(stage, provider):
    first, second = stage.start("anna"), stage.start("anna")
    stage.say(second, "I live in Ghent")
    stage.say(first, "I moved to Tartu")
    stage.end(second)
    stage.end(first)
    stage.talk("ben", "I'm a nurse", learn=False)
    provider.reply(REJECTED)
    run_sweeps()
    assert (stage.known("anna"), stage.known("ben")) == ([], ["Is a nurse"])
    later()
    order = [numbered("participant", request)[1] for request in stage.extractions[2:]]
    assert order == ["I live in Ghent", "I moved to Tartu"]


def test_workers_that_start_together_learn_a_passage_once(stage):
    for _ in range(4):
        stage.talk("anna", "I'm a nurse", learn=False)
    with ThreadPoolExecutor(4) as pool:
        for done in [pool.submit(run_jobs) for _ in range(4)]:
            done.result()
    assert len(stage.extractions) == len(stage.facts("anna")[0]["sources"]) == 4


def test_a_lost_job_is_brought_back_by_the_sweep(stage):
    stage.talk("anna", "I'm a nurse", tags=["class"], learn=False)
    jobs.learning.flush()
    run_sweeps()
    assert stage.in_tag("class") == ["Is a nurse"]


def test_a_worker_that_lost_its_lease_writes_nothing(stage, provider):
    stage.talk("anna", "I'm a nurse", learn=False)

    def be_overtaken(request):
        provider.respond_with(stage.model)
        later()
        return {"facts": [claim("Works as a nurse", "I'm a nurse")], "summary": "Stale."}

    provider.respond_with(be_overtaken)
    run_jobs()
    assert stage.known("anna") == ["Is a nurse"]


def test_a_lasting_failure_is_visible_quotes_nobody_and_can_be_retried(
    stage, api, provider, caplog
):
    failing = stage.talk("anna", "I'm a nurse", "I live in Ghent", learn=False)
    stage.talk("anna", "I moved to Tartu", learn=False)
    retry = f"/v2/conversations/{failing}/retry-learning"
    provider.reply(*[REJECTED] * 5)
    for _ in range(5):
        later()
    error = (
        "openai:test-model gave no valid answer (rejected). The provider refused the key. "
        "Check OPENAI_API_KEY on the server. The HTTP status was 401."
    )
    assert stage.learning(failing) == {"state": "failed", "error": error}
    assert stage.known("anna") == ["Lives in Tartu"] and "I'm a nurse" in stage.shown("anna")
    assert "nurse" not in str([vars(record) for record in caplog.records])
    assert api.post(retry).status_code == 202
    run_jobs()
    assert stage.known("anna") == ["Is a nurse", "Lives in Tartu"]
    assert api.post(retry).status_code == 409


def test_a_passage_that_keeps_stopping_its_worker_fails_visibly(stage):
    conversation = stage.talk("anna", "I'm a nurse", learn=False)
    Learning.objects.update(state="running", tries=5)
    later()
    assert stage.learning(conversation)["state"] == "failed"


@pytest.mark.parametrize("ends", [True, False])
def test_a_participant_who_returns_before_learning_is_still_remembered(stage, ends):
    first = stage.start("anna")
    stage.say(first, "My badge is 5521")
    if ends:
        stage.end(first)
    assert "My badge is 5521" in stage.shown("anna") and stage.shown("ben") == "Hello"
    stage.end(first)
    run_jobs()
    assert "Has badge 5521" in stage.shown("anna") and "My badge" not in stage.shown("anna")


def test_facts_arrive_once_after_two_failures_and_a_killed_worker(stage, provider, start_server):
    conversation = stage.talk("anna", "I'm a nurse", learn=False)
    provider.reply(REJECTED, REJECTED, Reply(hold=Event()))
    later()
    later()
    time_passes()
    server = start_server()
    provider.wait_for_requests(4)
    server.kill()
    wait_for(lambda: stage.learning(conversation)["state"] == "running")
    run_sweeps()
    assert stage.known("anna") == []
    later()
    assert [len(fact["sources"]) for fact in stage.facts("anna")] == [1]


@pytest.mark.parametrize(("chosen", "asked"), [("openai:new", "new"), ("", "test-model")])
def test_learning_asks_the_model_that_the_pal_has_by_then(stage, provider, chosen, asked):
    Pal.objects.update(model="openai:old")
    stage.talk("anna", "I'm a nurse", learn=False)
    Pal.objects.update(model=chosen)
    provider.requests.clear()
    run_jobs()
    assert {request.body["model"] for request in provider.requests} == {asked}
