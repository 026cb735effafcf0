"""What a schema's thread taught a profile goes with the thread, the turn or the person."""

from datetime import timedelta

import pytest
from django.utils import timezone

from memory.models import Turn
from reliant.privacy.retention import apply_retention
from tests.pals.stage import is_extraction, ok
from tests.privacy.scene import counted, tables_holding


@pytest.fixture
def thread(shop):
    """It replaced a fact, and said one that only it supports and one that another does too."""
    shop.call("returns", "I live in Ghent and I'm a nurse")
    shop.go_idle()
    for line in ("I moved to Tartu", "I'm a nurse", "My badge is 5521"):
        thread = shop.call("orders", line)
    shop.go_idle()
    assert set(shop.profile_facts()) == {"Lives in Tartu", "Is a nurse", "Has badge 5521"}
    return thread


def delete_turn(shop, thread, number):
    turn = shop.api.turns(thread)[number]["turn_id"]
    assert shop.api.delete(f"/memory/threads/{thread}/turns/{turn}").is_success


def test_deleting_a_thread_takes_what_only_it_taught(shop, thread):
    assert shop.api.delete(f"/memory/threads/{thread}").is_success

    assert set(shop.profile_facts()) == {"Lives in Ghent", "Is a nurse"}
    assert shop.summaries() == ["They wrote 1 times."]
    assert tables_holding("Tartu") == set()
    assert "Lives in Ghent" in shop.sent("returns")


def test_deleting_a_turn_takes_what_only_it_taught_and_its_threads_summary(shop, thread):
    assert "Tartu" in shop.shown("ana")

    delete_turn(shop, thread, 0)
    delete_turn(shop, thread, 0)

    facts = shop.profile_facts()
    assert set(facts) == {"Lives in Ghent", "Is a nurse", "Has badge 5521"}
    assert len(facts["Is a nurse"]["sources"]) == 1
    assert shop.summaries() == ["They wrote 1 times."]
    assert tables_holding("Tartu") == set()
    assert "Tartu" not in shop.shown("ana")


def test_a_turn_that_is_deleted_while_it_is_being_learned_leaves_nothing(shop, provider):
    thread = shop.call("orders", "I moved to Tartu")
    shop.call("orders", "I'm a nurse")

    def while_learning(request):
        if is_extraction(request) and "Tartu" in request.prompt:
            delete_turn(shop, thread, 0)
            return {"facts": [], "summary": "They moved to Tartu."}
        return shop.model(request)

    provider.respond_with(while_learning)
    shop.go_idle()
    shop.go_idle()

    assert tables_holding("Tartu") == set()
    assert list(shop.profile_facts()) == ["Is a nurse"]


def test_retention_clears_turns_and_quotes_and_keeps_facts(shop, thread):
    Turn.objects.update(created_at=timezone.now() - timedelta(days=9))
    shop.api.project.memory_retention_days = 7
    shop.api.project.save()

    apply_retention(10)

    facts = shop.profile_facts()
    assert set(facts) == {"Lives in Tartu", "Is a nurse", "Has badge 5521"}
    assert {source["quote"] for fact in facts.values() for source in fact["sources"]} == {None}
    shop.call("orders", "I live in Ghent")
    shop.go_idle()
    assert "Lives in Ghent" in shop.profile_facts()


def test_a_deleted_profile_starts_again_from_what_is_said_next(shop, thread):
    shop.call("orders", "I live in Ghent")
    assert shop.api.delete(shop.profile()).status_code == 204
    shop.provider.requests.clear()

    shop.call("orders", "I'm a nurse")

    assert "Ghent" not in shop.sent("returns", external_id="new")
    shop.go_idle()
    assert list(shop.profile_facts()) == ["Is a nurse"]
    assert "<assistant" not in shop.extractions[0].prompt.split("<participant")[0]


def test_a_deleted_fact_is_not_shown_or_learned_from_an_unlearned_repeat(shop, thread):
    shop.call("returns", "My badge is 5521")
    badge = shop.profile_facts()["Has badge 5521"]["memory_id"]

    assert shop.api.delete(f"{shop.profile()}/facts/{badge}").status_code == 204

    assert "5521" not in shop.sent("returns", external_id="new")
    shop.go_idle()
    assert "5521" not in shop.sent("returns", external_id="new")


def test_export_and_erasure_cover_it_and_count_alike(shop, thread, api):
    ok(api.post(f"{shop.profile()}/pinned", json={"memory": "Prefers email"}))
    shop.call("orders", "I'm a nurse", who="bo")
    shop.go_idle()
    ana = {"end_user_id": "ana"}

    exported = ok(api.post("/privacy/export", json=ana))
    preview = ok(api.post("/privacy/erase", json=ana | {"dry_run": True}))
    receipt = ok(api.post("/privacy/erase", json=ana))

    profile = exported["profile"]
    assert exported["stores"] == []
    assert [pin["memory"] for pin in profile["pins"]] == ["Prefers email"]
    quotes = {f["memory"]: [each["quote"] for each in f["sources"]] for f in profile["facts"]}
    assert quotes["Has badge 5521"] == ["My badge is 5521"] and len(quotes) == 4
    assert {each["summary"] for each in profile["summaries"]} == {
        "They wrote 1 times.",
        "They wrote 3 times.",
    }
    assert (preview["profile"], preview["pals"]) == ({"pins": 1, "facts": 4}, [])
    expected = {"threads": 2, "turns": 4, "executions": 4, "stores": 1, "pins": 1, "facts": 4}
    assert counted(preview["counts"]) == counted(receipt["counts"]) == expected
    assert tables_holding("Tartu") == tables_holding("Prefers email") == set()
    assert shop.sent("returns") == "Hello"
    assert list(shop.profile_facts("bo")) == ["Is a nurse"]


def test_a_conversations_summary_is_shown_once_and_deleted_from_both_stores(shop):
    for store in (lambda: shop.store("ana"), shop.profile):
        conversation = shop.talk("ana", "I'm a nurse")
        assert shop.shown("ana").count("<summary") == 1

        assert shop.api.delete(f"{store()}/summaries/{conversation}").status_code == 204

        assert "<summary" not in shop.shown("ana") and shop.summaries() == []
