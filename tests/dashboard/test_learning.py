"""What the dashboard shows of learning's check and of a fact's dates."""

from datetime import UTC, datetime

from memory.models import StoreFact, Turn
from pals.models import Conversation
from reliant.dashboard.base import url_of
from tests.support.jobs import run_jobs


def test_a_conversations_page_counts_rejected_claims_over_all_its_passages(support, stage):
    stage.extracts("nuts", "Is allergic to nuts")
    stage.unsupported.add("Is allergic to nuts")
    said = ["I am not allergic to nuts", "blah " * 2397, "Are nuts healthy?"]
    doubted, plain = stage.talk("anna", *said), stage.talk("anna", "Hello")
    assert len(stage.checks) == 2
    assert "2 claims rejected" in support.get(url_of(Conversation.objects.get(pk=doubted)))
    assert "rejected" not in support.get(url_of(Conversation.objects.get(pk=plain)))


def test_a_repeated_fact_shows_when_it_was_first_said(support, stage):
    stage.extracts("knee", "Had knee surgery last week")
    stage.talk("anna", "I had knee surgery last week", learn=False)
    Turn.objects.update(created_at=datetime(2025, 3, 11, tzinfo=UTC))
    run_jobs()
    page = url_of(StoreFact.objects.get().bucket)
    assert "First said" not in support.get(page)
    stage.talk("anna", "About my knee")
    assert "First said" in support.get(page)
