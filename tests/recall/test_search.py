import random

import pytest

from memory.models import ConversationThread, Turn
from memory.search import cache, thread_index, turn_rows
from reliant.projects.keys import create_key
from reliant.projects.models import EndUser
from tests.recall.notes import ANA, NOTE, bring, dated, found, scored, search, small_talk, turn


def test_a_result_is_the_turn_and_its_score(api):
    thread = bring(api, dated(["My locker is 5521", *small_talk(5)]))["conversation_id"]
    [result] = search(api, "Which lockers?")
    assert result.pop("score") > 0
    assert result == api.turns(thread)[0]


@pytest.mark.parametrize(
    ("said", "query"),
    [
        ("Moro em São Gonçalo", "sao goncalo"),
        ("我女儿对花生过敏", "花生"),
        ("来週、京都に引っ越します", "京都"),
        ("100% sure_thing \0", "'sure' %\0"),
    ],
)
def test_a_turn_in_any_script_ranks_first_among_fifty(api, said, query):
    bring(api, dated([*small_talk(25), said, *small_talk(24)]))
    assert found(api, query)[0] == said.replace("\0", "\ufffd")


def test_outputs_are_searched_even_when_cut_but_the_cut_mark_is_not(api):
    cut = {"note": "first\nwalrus " + "x " * 3000}
    bring(api, [turn("one", 0, {"note": "a\npenguin"}), turn("two " * 2000, 60, cut)])
    assert found(api, "penguin") == ["one"]
    assert [result["output_truncated"] for result in search(api, "walrus")] == [True]
    assert found(api, "truncated") == []


def test_limit_takes_the_best(api):
    bring(api, dated(small_talk(30)))
    assert len(found(api, "weather")) == 10
    assert found(api, "walk 7", limit=1) == ["Lovely weather on walk 7"]


def test_no_other_thread_shows_in_results_or_scores(api, other_api):
    bring(api, dated(["My locker is 1", "I like tea"]))
    before = scored(api, "locker tea")
    api.create_schema("diary", NOTE)
    other_api.create_schema("notes", NOTE)
    lockers = dated(f"locker {number}" for number in range(2, 20))
    bring(other_api, lockers)
    for names in ({"end_user_id": "Ana"}, {"external_id": "work"}, {"schema_id": "diary"}):
        bring(api, lockers, **names)
        assert found(api, "tea", **names) == []
    assert scored(api, "locker tea") == before


def test_searching_a_stranger_finds_nothing_and_stores_nothing(api):
    assert found(api, "locker") == []
    assert not EndUser.objects.exists()
    assert not ConversationThread.objects.exists()


@pytest.mark.parametrize(
    ("fields", "status"),
    [({"schema_id": "none"}, 404), ({"query": " "}, 400), ({"limit": 0}, 400)],
)
def test_a_bad_search_is_refused(api, fields, status):
    assert api.post("/memory/search", json={**ANA, "query": "x", **fields}).status_code == status


@pytest.mark.parametrize("path", ["/memory/search", "/memory/import"])
def test_a_key_that_cannot_manage_is_refused(api, path):
    headers = {"X-Reliant-Key": create_key(api.project)[1]}
    assert api.post(path, json=ANA, headers=headers).status_code == 403


def test_another_process_never_finds_a_deleted_turn_nor_counts_it(api, start_server):
    elsewhere = api.at(start_server())
    turns = dated(["locker 5521", "locker room", "tea room"])
    thread = bring(api, turns)["conversation_id"]
    bring(api, turns[1:], end_user_id="never said it")
    [secret] = search(elsewhere, "5521")

    api.delete(f"/memory/threads/{thread}/turns/{secret['turn_id']}")
    assert thread not in cache.indexes
    assert found(elsewhere, "5521") == []
    assert scored(elsewhere, "locker") == scored(api, "locker", end_user_id="never said it")

    api.delete(f"/memory/threads/{thread}")
    bring(api, dated(["new", "start"]))
    assert found(elsewhere, "room") == []


def test_a_turn_that_went_behind_the_index_is_not_shown(api):
    bring(api, dated(["locker 5521"]))
    assert found(api, "locker")
    Turn.objects.all().delete()
    assert found(api, "locker") == []


@pytest.mark.parametrize(("hour", "rows"), [(60, 1), (48, 2), (3, 51)])
def test_a_new_turn_is_found_by_reading_no_more_than_its_place_needs(api, monkeypatch, hour, rows):
    monkeypatch.setattr(thread_index, "REWIND_TURNS", 5)
    bring(api, dated(small_talk(50)))
    assert found(api, "locker") == []
    read, document = [], turn_rows.document
    monkeypatch.setattr(turn_rows, "document", lambda row: read.append(row) or document(row))
    bring(api, dated(["My locker is 5521"], start=hour))
    assert found(api, "locker")[0] == found(api, "5521")[0] == "My locker is 5521"
    assert len(read) == rows


@pytest.mark.parametrize("seed", range(3))
def test_results_do_not_depend_on_how_the_index_grew(api, monkeypatch, seed):
    monkeypatch.setattr(thread_index, "PAGE_TURNS", 4)
    monkeypatch.setattr(thread_index, "REWIND_TURNS", 12)
    choose = random.Random(seed)
    words = ["tea", "teas", "locker", "maçã", "maca", "não", "uma", "para", "花生", "run", "ran"]
    for step in range(15):
        minutes = [step * 20 - choose.choice([0, 0, 5, 50, 300]) for _ in range(3)]
        turns = [turn(" ".join(choose.sample(words, 3)), minute) for minute in minutes]
        thread = bring(api, turns)["conversation_id"]
        query = " ".join(choose.sample(words, 2))
        grown = search(api, query, limit=100)
        if step % 3 == 2:
            cache.forget(thread)
            assert search(api, query, limit=100) == grown
