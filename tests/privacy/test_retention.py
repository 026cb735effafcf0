from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from memory.facts import delete_fact
from memory.models import (
    ConversationThread,
    Learning,
    StoreFact,
    StoreSource,
    TagMemory,
    TagSource,
    Turn,
)
from pals.models import Conversation
from reliant.idempotency.models import IdempotencyKey
from reliant.lib import sql
from reliant.privacy.erasure import begin_erasure
from reliant.privacy.receipts import Actor
from reliant.privacy.retention import apply_retention
from reliant.projects.models import Project
from reliant.projects.people import ensure_person
from schemas.models import Execution
from tests.privacy.scene import Scene, database_rows, files_holding, ok, tables_holding
from tests.support.jobs import run_sweeps
from tests.support.locks import wait_until_we_block_someone
from tests.support.statements import statements
from tests.support.transcripts import messages, pal_turns


@pytest.fixture
def later(monkeypatch):
    now = timezone.now

    def move(**time):
        monkeypatch.setattr(timezone, "now", lambda: now() + timedelta(**time))

    return move


def ago(days):
    return timezone.now() - timedelta(days=days)


def keep(scene, **days):
    fields = {f"{kind}_retention_days": value for kind, value in days.items()}
    Project.objects.filter(pk=scene.project.pk).update(**fields)


def with_content():
    return Execution.objects.filter(content__isnull=False).count()


def test_by_default_executions_lose_their_content_after_30_days_and_memory_stays(scene, later):
    scene.call("anna"), scene.call(None)
    later(days=29)
    scene.call("anna")
    run_sweeps()
    assert with_content() == 3

    later(days=31)
    run_sweeps()

    logged = ok(scene.api.get("/executions"))["executions"]
    assert [each["input_prompt"] for each in logged] == ["Hello", None, None]
    assert [each["tokens_used"] for each in logged] == [15] * 3
    assert Turn.objects.count() == 2


def test_setting_0_clears_the_log_and_a_call_that_was_in_flight_then(scene):
    scene.call("anna")
    keep(scene, execution=0)
    run_sweeps()
    assert with_content() == 0

    late = Execution.objects.get()
    late.pk, late.content = "late", {"prompt": "Hello"}
    late.created_at -= timedelta(seconds=100)
    late.save()
    run_sweeps()

    assert with_content() == 0


def test_old_turns_go_and_their_thread_stays_right(scene, word, small_batches):
    keep(scene, memory=10)
    thread = scene.import_turns("anna", *[ago(20)] * 5, text=word)["conversation_id"]
    scene.import_turns("anna", ago(5))
    search = {"schema_id": "contact", "end_user_id": "anna", "query": word}
    assert scene.post("/memory/search", **search)["results"]
    revision = ConversationThread.objects.get().revision

    run_sweeps()

    assert [turn["input"] for turn in scene.api.turns(thread)] == ["Long ago 0"]
    after = ConversationThread.objects.get()
    assert after.turn_count == 1 and after.revision > revision
    assert scene.post("/memory/search", **search)["results"] == []
    assert files_holding(word) == []


def test_threads_that_are_cleared_together_each_keep_their_own_count_and_replies(scene):
    keep(scene, memory=10)
    for old in (1, 2, 3):
        scene.import_turns(f"user-{old}", *[ago(20)] * old, *[ago(5)] * (4 - old))
    call = {"schema_id": "contact", "provider": "openai", "model": "test-model", "prompt": "Hi"}
    scene.post("/execute", key="recent", end_user_id="user-1", **call)

    run_sweeps()

    threads = ConversationThread.objects.order_by("end_user__identifier")
    assert [(each.turn_count, each.turns.count()) for each in threads] == [(4, 4), (2, 2), (1, 1)]
    assert IdempotencyKey.objects.get().reply


def test_someone_who_is_being_erased_holds_up_nobodys_retention(scene, later, small_batches):
    keep(scene, memory=10)
    for person in ("anna", "bo"):
        scene.import_turns(person, None, None, None, text=person)
        scene.converse(person, person, participant_tags=[person])
    begin_erasure(scene.project.pk, "anna", Actor.staff("sam"))
    later(days=11)

    apply_retention(seconds=60)

    assert {turn.input[:2] for turn in Turn.objects.all()} == {"an"}
    assert len(messages()) == 4


def test_many_threads_and_conversations_take_no_more_statements_than_few(scene, later):
    keep(scene, memory=10)

    def statements_to_clear(people, day):
        for person in people:
            scene.import_turns(person, None)
            scene.converse("I sing", participant_tags=[person])
        later(days=day)
        with statements() as seen:
            apply_retention(seconds=60)
        assert not Turn.objects.exists() and not messages()
        return len(seen)

    assert statements_to_clear("a", 11) + 6 >= statements_to_clear("bcdefg", 22)


def test_transcripts_and_quotes_go_and_facts_and_counts_stay(scene, later, small_batches):
    keep(scene, memory=10)
    scene.converse("I sing", "I swim", "I ski", participant_tags=["anna"])
    scene.converse("I row", memory_stores=["class"])
    later(days=9)
    run_sweeps()
    assert len(messages()) == 8

    later(days=11)
    run_sweeps()

    assert not messages()
    for source in (StoreSource, TagSource):
        assert set(source.objects.values_list("quote", flat=True)) == {""}
    assert (StoreFact.objects.count(), TagMemory.objects.count()) == (3, 1)
    assert sorted(each.message_count for each in Conversation.objects.all()) == [2, 6]


def test_a_deleted_facts_text_goes_with_the_transcript_that_said_it(scene, later, word):
    keep(scene, memory=10)
    scene.converse(f"I am {word}", memory_stores=["class"], end_user_id="anna")
    scene.converse("Hello", memory_stores=["class"], end_user_id="anna", end=False)
    Learning.objects.filter(state="open").update(state="failed")
    delete_fact(TagMemory.objects.get())
    assert "memory_learning" in tables_holding(word)

    later(days=11)
    apply_retention(seconds=60)

    assert tables_holding(word) == set()


def test_a_back_dated_import_and_a_shorter_setting_are_acted_on_at_once(scene):
    keep(scene, memory=100)
    scene.import_turns("anna", ago(50), ago(5))
    run_sweeps()

    scene.import_turns("bo", ago(500))
    run_sweeps()
    assert Turn.objects.count() == 2

    keep(scene, memory=10)
    run_sweeps()
    assert Turn.objects.count() == 1


def test_each_project_has_its_own_settings(scene, other_api, later):
    rival = Scene(other_api, scene.provider)
    keep(scene, memory=1, execution=1)
    for where in (scene, rival):
        where.call("anna"), where.converse("I sing", participant_tags=["anna"])

    later(days=2)
    run_sweeps()

    assert Turn.objects.get(output_is_text=False).thread.project == rival.project
    assert {each.thread.project for each in pal_turns()} == {rival.project}
    assert Execution.objects.get(content__isnull=False).project == rival.project


def test_with_no_time_to_spare_each_run_does_a_bounded_part(scene, later, small_batches):
    keep(scene, memory=1, execution=1)
    for person in "abcde":
        scene.import_turns(person, None, None, None)
        scene.call(person, options={"memory": False})
    later(days=2)

    left = [(Turn.objects.count(), with_content())]
    while left[-1] != (0, 0) and len(left) < 50:
        apply_retention(seconds=0)
        left.append((Turn.objects.count(), with_content()))

    assert left[:2] == [(15, 5), (13, 3)]
    assert left[-1] == (0, 0)
    assert set(ConversationThread.objects.values_list("turn_count", flat=True)) == {0}


def test_with_nothing_due_a_sweep_writes_nothing_and_visits_no_thread(scene, later):
    keep(scene, memory=100)
    scene.call("anna")
    later(days=40)
    apply_retention(seconds=60)
    before = database_rows()

    with statements() as seen:
        apply_retention(seconds=60)

    assert len(seen) <= 5, seen
    assert not any("last_active_at" in statement for statement in seen)
    assert database_rows() == before


@pytest.mark.skipif(not sql.POSTGRESQL, reason="SQLite has one writer at a time.")
def test_retention_and_the_deletion_of_a_tag_that_keeps_deleted_text_both_succeed(scene, later):
    keep(scene, memory=10)
    scene.converse("I sing", "I swim", memory_stores=["class"], end_user_id="anna")
    scene.converse("I ski", memory_stores=["class"], end_user_id="anna", end=False)
    delete_fact(TagMemory.objects.get(text="I sing"))
    later(days=11)
    deleting = []

    def once_the_quotes_are_locked(execute, statement, *rest):
        result = execute(statement, *rest)
        if statement.startswith('UPDATE "memory_tagsource"'):
            deleting.append(pool.submit(scene.api.delete, "/v2/memories/class"))
            wait_until_we_block_someone()
        return result

    with ThreadPoolExecutor() as pool, connection.execute_wrapper(once_the_quotes_are_locked):
        apply_retention(seconds=60)

    assert deleting[0].result().is_success
    assert not messages() and not TagMemory.objects.exists()


@pytest.mark.skipif(not sql.POSTGRESQL, reason="SQLite has one writer at a time.")
def test_a_locked_person_holds_up_no_other_project_and_is_cleared_later(
    scene, other_api, provider, later
):
    for each in (scene, Scene(other_api, provider)):
        keep(each, memory=10)
        each.call("anna")
    later(days=11)

    def sweep():
        try:
            apply_retention(seconds=60)
        finally:
            connection.close()

    with ThreadPoolExecutor() as pool, sql.atomic():
        ensure_person(scene.project.pk, "anna")
        pool.submit(sweep).result(timeout=10)
        assert Turn.objects.get().thread.project == scene.project

    apply_retention(seconds=60)
    assert not Turn.objects.exists()
