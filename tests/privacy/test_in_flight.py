"""Work that is waiting for the model when its person is erased writes nothing back."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from django.db import connections

from memory.importing import writing
from reliant.privacy import erasure
from reliant.privacy.receipts import Actor
from reliant.projects.models import EndUser
from tests.privacy.scene import PAL, ok, parrot, tables_holding
from tests.support.jobs import run_jobs, run_sweeps
from tests.support.provider import Reply

CALL = {"schema_id": "contact", "provider": "openai", "model": "test-model"}
ONCE = {"Idempotency-Key": "once"}


@pytest.fixture(params=["finished", "only begun", "finished, and they are back"])
def erase(request, scene):
    def run(person):
        if request.param == "only begun":
            erasure.begin_erasure(scene.project.pk, person, Actor.staff("sam"))
            return
        scene.erase(person)
        if request.param.endswith("back"):
            scene.post(f"/v2/memories/{person}-{PAL}", memory="Hello again")
            scene.post("/v2/memory-stores", pal_id=PAL, participant_tag=person)
            scene.import_turns(person, None)

    return run


@contextmanager
def model_held(provider, work):
    """Runs `work` on a thread. The model answers it when the block ends."""
    asked, release = threading.Event(), threading.Event()

    def answer_late(request):
        asked.set()
        release.wait(60)
        return parrot(request)

    def run():
        try:
            return work()
        finally:
            connections.close_all()

    provider.respond_with(answer_late)
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(run)
        try:
            assert asked.wait(60), future.result(0)
            yield future
        finally:
            release.set()
    run_sweeps()


@pytest.mark.parametrize("memory", [True, False])
def test_a_call_is_answered_and_not_stored(scene, word, erase, memory):
    body = {**CALL, "prompt": word, "end_user_id": "anna", "options": {"memory": memory}}

    def call():
        return scene.api.post("/execute", json=body, headers=ONCE)

    with model_held(scene.provider, call) as answer:
        erase("anna")

    assert ok(answer.result())["output"]["name"] == word
    assert not memory or answer.result().json()["metadata"]["memory"]["stored"] is False
    assert tables_holding(word) == set()
    assert call().status_code == 410


def test_a_failing_call_logs_no_rejected_reply(scene, word, erase):
    scene.provider.reply(word, Reply(text=f"{word} again"))

    with model_held(scene.provider, lambda: scene.call("anna")):
        erase("anna")

    assert tables_holding(word) == set()


@pytest.mark.parametrize("memory", [True, False])
def test_the_rest_of_a_batch_is_not_stored(scene, word, erase, memory):
    body = {**CALL, "prompts": [word] * 5, "end_user_id": "anna", "options": {"memory": memory}}

    def batch():
        return scene.api.post("/execute-batch", json=body, headers=ONCE)

    with model_held(scene.provider, batch) as answer:
        erase("anna")

    assert len(ok(answer.result())["results"]) == 5
    assert tables_holding(word) == set()


def test_an_import_is_refused(scene, word, erase, monkeypatch):
    scene.call("anna")
    write_at_once = writing.write_at_once

    def erased_after_reading(staging):
        monkeypatch.undo()
        erase("anna")
        return write_at_once(staging)

    monkeypatch.setattr("memory.api.importing.write_at_once", erased_after_reading)
    turn = {"input": word, "output": {"name": word, "email": None, "phone": None}}
    body = {"schema_id": "contact", "end_user_id": "anna", "turns": [turn]}

    assert scene.api.post("/memory/import", json=body).status_code == 409
    assert tables_holding(word) == set()


MEMORIES = [
    {"participant_tags": ["anna"]},
    {"memory_stores": [f"anna-{PAL}", "class"]},
    {"memory_stores": ["class"], "end_user_id": "anna"},
]


@pytest.mark.parametrize("memory", MEMORIES)
def test_a_pals_reply_is_not_stored(scene, word, erase, memory):
    path = f"/v2/conversations/{scene.converse(end=False, **memory)}/respond"

    def respond():
        return scene.api.post(path, json={"text": word}, headers=ONCE)

    with model_held(scene.provider, respond) as answer:
        erase("anna")

    assert answer.result().status_code < 500
    assert tables_holding(word) == set()


@pytest.mark.parametrize("memory", MEMORIES)
def test_learning_stores_no_fact(scene, word, erase, memory):
    scene.converse(f"My badge is {word}", learn=lambda: None, **memory)

    with model_held(scene.provider, run_jobs) as learning:
        erase("anna")

    learning.result()
    assert tables_holding(word) == set()


def test_erasing_beside_busy_writers_fails_nobody_and_leaves_nothing_old(scene, word):
    stop = threading.Event()

    def keep_calling():
        try:
            while not stop.is_set():
                scene.call("anna")
        finally:
            connections.close_all()

    with ThreadPoolExecutor(3) as pool:
        callers = [pool.submit(keep_calling) for _ in range(3)]
        try:
            receipts = []
            for _ in range(5):
                scene.call("anna", word)
                receipts.append(scene.erase("anna"))
        finally:
            stop.set()
    for caller in callers:
        caller.result()

    assert not EndUser.objects.filter(erased_at__isnull=False).exists()
    assert all(receipt["counts"]["turns"] for receipt in receipts)
    assert tables_holding(word) == set()
