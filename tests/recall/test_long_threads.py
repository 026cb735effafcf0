"""Indexes that take long to build, or would outgrow the cache."""

import threading

import pytest

from memory.search import cache, thread_index, turn_rows
from tests.recall.notes import ANA, bring, dated, found, scored, small_talk
from tests.support.server import wait_for

FACT = "My locker is 5521"


def indexing(api):
    return api.post("/memory/search", json={**ANA, "query": "x"}).json()["indexing"]


@pytest.fixture
def held_build(monkeypatch):
    """Every thread counts as long, and its index is not built until this is set."""
    go, after = threading.Event(), turn_rows.after
    monkeypatch.setattr(thread_index, "INLINE_TURNS", 5)
    monkeypatch.setattr(thread_index, "SCAN_SECONDS", 30)
    monkeypatch.setattr(turn_rows, "after", lambda *page: go.wait(60) and after(*page))
    yield go
    go.set()
    wait_for(lambda: "index-builder" not in {each.name for each in threading.enumerate()})


def test_a_call_does_not_wait_for_a_long_index_and_still_recalls_an_old_turn(
    api, provider, held_build
):
    bring(api, dated([FACT, *small_talk(500)]))
    api.execute("Which lockers are mine?", **ANA, options={"recall": True})
    assert FACT in provider.requests[-1].prompt
    assert indexing(api)
    held_build.set()
    wait_for(lambda: not indexing(api))
    assert found(api, "5521") == [FACT]


def test_an_index_built_in_the_background_ranks_as_any_other(api, held_build, monkeypatch):
    held_build.set()
    thread = bring(api, dated([*small_talk(450), FACT]))["conversation_id"]
    wait_for(lambda: not indexing(api))
    slowly = scored(api, "locker walk 7")
    monkeypatch.undo()
    cache.forget(thread)
    assert scored(api, "locker walk 7") == slowly


def test_a_build_stops_when_its_thread_is_deleted(api, held_build):
    thread = bring(api, dated(small_talk(20)))["conversation_id"]
    assert indexing(api)
    api.delete(f"/memory/threads/{thread}")
    held_build.set()
    wait_for(lambda: "index-builder" not in {each.name for each in threading.enumerate()})
    assert thread not in cache.indexes


def test_an_index_that_would_outgrow_the_cache_keeps_the_latest_turns_and_stays(api, settings):
    settings.INDEX_CACHE_BYTES = 1_500_000
    codes = [" ".join(f"k{turn}x{n}" for n in range(300)) for turn in range(60)]
    thread = bring(api, dated(codes))["conversation_id"]
    bring(api, dated(["tea"]), end_user_id="bo")
    wait_for(lambda: not indexing(api))
    assert found(api, "k59x7")[0] == codes[59] and codes[0] not in found(api, "k0x7", limit=1)
    assert found(api, "tea", end_user_id="bo") == ["tea"]
    assert thread in cache.indexes
    bring(api, dated([FACT], start=100))
    assert found(api, "locker") == [FACT]
