"""When things were said, in facts and in prompts."""

from datetime import UTC, datetime, timedelta
from importlib import import_module

import pytest
from django.apps import apps
from django.utils import timezone

from memory.models import StoreFact, TagMemory, Turn
from tests.pals.stage import claim, ok
from tests.support.jobs import run_jobs

MARCH = datetime(2025, 3, 11, 12, tzinfo=UTC)
KNEE = "Had knee surgery last week"


def today():
    return f"Today is {timezone.now():%A %Y-%m-%d}"


def said_in_march(stage, text, **fields):
    conversation = stage.talk("anna", text, learn=False, **fields)
    Turn.objects.filter(thread=conversation).update(created_at=MARCH)
    return conversation


@pytest.fixture
def knee(stage):
    stage.extracts("knee surgery", KNEE)


def test_both_questions_are_told_the_day_of_each_message(stage):
    stage.extracts("knee surgery", "Had knee surgery in the week of 2025-03-03")
    stage.talk("anna", "I had knee surgery last week", "Hello", learn=False)
    Turn.objects.filter(input__contains="knee").update(created_at=MARCH)
    run_jobs()
    assert stage.extractions[0].prompt.startswith("<day>Tuesday 2025-03-11</day>\n<participant")
    assert f"{timezone.now().date()}</day>\n<participant" in stage.extractions[0].prompt
    assert stage.checks[0].prompt.startswith("<day>Tuesday 2025-03-11</day>\n<message>")
    assert stage.known("anna") == ["Had knee surgery in the week of 2025-03-03"]


@pytest.mark.parametrize("again", [KNEE, "Had an operation on the knee"])
def test_a_repeat_leaves_a_fact_dated_from_when_it_was_first_said(stage, api, knee, again):
    said_in_march(stage, "I had knee surgery last week")
    run_jobs()
    stage.extracts("my operation", again, repeats=KNEE)
    stage.talk("anna", "About my operation")
    [fact] = stage.facts("anna")
    assert fact["first_said_at"].startswith("2025-03-11")
    assert fact["said_at"].startswith(str(timezone.now().date()))
    assert f'<fact date="2025-03-11">{KNEE}</fact>' in stage.shown("anna")
    export = ok(api.post("/privacy/export", json={"end_user_id": "anna"}))
    assert export["stores"][0]["facts"][0]["first_said_at"] == fact["first_said_at"]


def test_a_date_worked_out_anew_for_a_repeat_does_not_replace_the_first(stage, provider):
    stage.extracts("knee surgery", "Had knee surgery on 2025-03-04")
    said_in_march(stage, "I had knee surgery last Tuesday")
    run_jobs()
    stage.talk("anna", "That Tuesday's operation", learn=False)
    again = claim("Had knee surgery on 2026-12-29", "operation", repeats=1)
    provider.reply({"facts": [again], "summary": ""})
    run_jobs()
    assert stage.known("anna", "all") == ["Had knee surgery on 2025-03-04"]


def test_an_older_conversation_that_is_learned_later_moves_the_first_date(stage, knee):
    stage.talk("anna", "I had knee surgery last week")
    assert f'<fact date="{timezone.now().date()}">' in stage.shown("anna")
    said_in_march(stage, "I had knee surgery last week")
    run_jobs()
    assert '<fact date="2025-03-11">' in stage.shown("anna")


def test_the_first_date_stays_with_the_wording_until_it_is_corrected(stage, api, knee):
    first = said_in_march(stage, "I had knee surgery last week")
    stage.talk("anna", "About my knee surgery")
    stage.delete(first)
    assert f'<fact date="2025-03-11">{KNEE}' in stage.shown("anna")
    path = f"{stage.store('anna')}/facts/{stage.facts('anna')[0]['memory_id']}"
    ok(api.patch(path, json={"memory": "Had hip surgery yesterday"}))
    assert f'<fact date="{timezone.now().date()}">Had hip' in stage.shown("anna")
    assert stage.facts("anna", "retired")[0]["first_said_at"].startswith("2025-03-11")


@pytest.mark.parametrize(("kind", "fields"), [(StoreFact, {}), (TagMemory, {"tags": ["class"]})])
def test_upgrading_dates_a_fact_from_its_earliest_source(stage, knee, kind, fields):
    said_in_march(stage, "I had knee surgery last week", **fields)
    stage.talk("anna", "About my knee surgery", "I'm a nurse", **fields)
    kind.objects.update(earliest_said_at=None)
    import_module("memory.migrations.0008_first_said").date_from_sources(apps, None)
    repeated, once = kind.objects.order_by("pk")
    assert (repeated.first_said_at, once.first_said_at) == (MARCH, once.said_at)


def test_execute_is_told_the_date_and_the_day_of_each_turn_only_with_memory(api, provider):
    api.create_schema(memory_enabled=True)
    provider.respond_with(lambda request: {"name": "Ana", "email": None, "phone": None})
    api.execute("First", end_user_id="anna")
    Turn.objects.update(created_at=MARCH)
    api.execute("Second", end_user_id="anna")
    first, second = provider.requests
    assert first.prompt == "First" and first.system == second.system
    assert today() in second.prompt and '<turn date="2025-03-11"><user>First' in second.prompt


def test_a_pal_is_told_the_date_after_a_transcript_that_does_not_change(stage):
    conversation = stage.start("anna")
    assert stage.say(conversation, "One").prompt == "One"
    same_day = stage.say(conversation, "Two")
    assert same_day.prompt == "Two"
    Turn.objects.filter(input="One").update(created_at=MARCH)
    Turn.objects.filter(input="Two").update(created_at=MARCH + timedelta(days=1))
    stage.say(conversation, "Three")
    later = stage.say(conversation, "Four")
    assert [each["content"] for each in later.messages[:-1:2]] == ["One", "Two", "Three"]
    assert later.system == same_day.system and today() in later.prompt
    assert "Messages 1 to 2 above are from 2025-03-11" in later.prompt
    assert "Messages 3 to 4 above are from 2025-03-12" in later.prompt
    assert "Messages 5" not in later.prompt
