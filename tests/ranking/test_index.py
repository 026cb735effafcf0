import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from memory.ranking import Document, Index
from tests.ranking.documents import documents, facts, found, thread

CHAT = ["hello", "nice day", "indeed", "which kayak?", "red one", "lovely", "goodbye"]
WORDS = [
    "kayak",
    "kayaks",
    "the",
    "não",
    "são",
    "sao",
    "que",
    "casas",
    "casa",
    "花生",
    "\0",
    "\ud83d",
]
TEXTS = st.lists(st.sampled_from(WORDS) | st.text(max_size=8), max_size=6).map(" ".join)


def test_a_matching_turn_leads_and_its_answer_follows():
    assert found(thread(CHAT), "kayak") == [3, 4, 2, 5, 1]


def test_a_turn_lends_nothing_to_another_sitting():
    assert found(thread(CHAT, gap=timedelta(hours=1)), "kayak") == [3]


def test_facts_lend_nothing_to_each_other():
    assert found(facts(CHAT), "kayak") == [3]


def test_a_long_matching_turn_still_outranks_its_short_neighbours():
    assert found(thread(["ok", "kayak " + "and so on " * 300, "ok"]), "kayak")[0] == 1


def test_a_turn_ranks_higher_in_a_sitting_about_the_rest_of_the_query():
    index = thread(["price", *["ok"] * 5, "kayak"])
    later = documents(["price", *["ok"] * 5, "piano"])
    index.add(d._replace(id=d.id + 10, said_at=d.said_at + timedelta(days=1)) for d in later)
    ranked = found(index, "kayak price")
    assert ranked.index(0) < ranked.index(10)


def test_a_rare_word_counts_for_more_than_a_common_one():
    assert found(facts(["green kayak", "red door", "red car", "red hat"]), "red kayak")[0] == 0


def test_ties_go_to_the_later_document_also_at_the_limit():
    assert found(facts(["kayak"] * 50), "kayak", limit=3) == [49, 48, 47]


@pytest.mark.parametrize(("query", "limit"), [("", 5), (" ?! ", 5), ("piano", 5), ("kayak", 0)])
def test_nothing_relevant_gives_no_hits(query, limit):
    assert thread(CHAT).search(query, limit) == []


@pytest.mark.parametrize("texts", [[], [""], ["", "..."]])
def test_an_index_without_words_gives_no_hits(texts):
    assert thread(texts).search("kayak", 5) == []


@pytest.mark.parametrize("template", ["Which kayak? {}", "{} Which kayak?"])
def test_a_question_at_either_end_of_a_huge_prompt_is_answered(template):
    pasted = " ".join(f"row{n}" for n in range(200_000))
    assert found(thread(CHAT), template.format(pasted))[0] == 3


def test_a_source_that_fails_adds_nothing():
    def failing():
        yield from documents(["piano"])
        raise OSError

    index = thread(CHAT)
    with pytest.raises(OSError):
        index.add(failing())
    assert (len(index), found(index, "piano")) == (len(CHAT), [])


def test_one_index_never_affects_another():
    index = thread(CHAT)
    before = index.search("red kayaks", 5)
    assert found(thread(["o kayak não é red"] * 100), "red kayaks")
    assert index.search("red kayaks", 5) == before == thread(CHAT).search("red kayaks", 5)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(TEXTS, max_size=10), TEXTS, st.sampled_from([1, 90]))
def test_adding_one_at_a_time_gives_the_same_hits_as_adding_all(texts, query, minutes):
    gap = timedelta(minutes=minutes)
    index = Index(conversational=True)
    for document in documents(texts, gap):
        index.add([document])
        index.search(query, 5)
    hits = index.search(query, 5)
    assert hits == thread(texts, gap).search(query, 5) == index.search(query, 100)[:5]
    assert hits == sorted(hits, key=lambda hit: (hit.score, hit.id), reverse=True)


def test_searches_beside_a_writer_see_whole_batches():
    index = Index(conversational=False)
    added = documents(f"kayak number{n}" for n in range(2000))

    def search_until_full():
        while len(index) < len(added) and not writer.done():
            ids = found(index, "kayaks", limit=len(added))
            assert len(ids) % 10 == 0
            assert ids == list(reversed(range(len(ids))))

    with ThreadPoolExecutor(4) as pool:
        writer = pool.submit(lambda: [index.add(added[n : n + 10]) for n in range(0, 2000, 10)])
        for task in [pool.submit(search_until_full) for _ in range(3)] + [writer]:
            task.result()
    assert len(found(index, "kayak", limit=5000)) == 2000


def test_size_is_near_the_memory_held_and_dropping_the_index_frees_it():
    texts = [f"Açaí {n} for the " + "".join(chr(97 + int(d)) for d in str(n)) for n in range(2000)]
    found(thread(texts[:5]), "açaí in May")
    tracemalloc.start()
    try:
        index = thread(texts)
        for text in texts[:50]:
            index.search(text, 5)
        size, (held, _) = index.size, tracemalloc.get_traced_memory()
        del index
        gc.collect()
        left, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held / 2 < size < held * 2
    assert left < held / 20


@pytest.mark.parametrize("replacing", [1, 2, 3])
def test_replaced_documents_leave_no_trace(replacing):
    def said(*texts):
        return [Document(n, text, datetime(2025, 3, 1, n, tzinfo=UTC)) for n, text in texts]

    first = said((1, "The son won a maca"), (2, "Não há uma maçã para o cão"), (3, "maçãs, walrus"))
    instead = said((4, "A macá for my sons"), (5, "para uma"))
    changed, fresh = Index(conversational=True), Index(conversational=True)
    changed.add(first)
    changed.search("maca", 5)
    changed.add(instead, replacing=replacing)
    fresh.add(first[:-replacing] + instead)
    assert changed.size == fresh.size
    for query in ("maca", "uma maçã para", "walrus", "son in March 2025"):
        assert changed.search(query, 5) == fresh.search(query, 5)


def test_distinct_codes_take_little_room_and_each_is_found():
    codes = [[f"{n * 7919:x}q{m}z{n * m}" for m in range(100)] for n in range(200)]
    index = facts(" ".join(row) for row in codes)
    assert index.size < 100 * 200 * 70
    assert [found(index, codes[n][n // 2])[0] for n in (3, 77, 199)] == [3, 77, 199]


def test_past_the_limit_of_its_dictionary_an_index_still_finds_new_words():
    made_up = ["".join(chr(97 + int(digit)) for digit in str(n)) for n in range(1000, 4000)]
    index = Index(conversational=False, max_bytes=200_000)
    index.add(documents([" ".join(made_up), "I rented kayaks"]))
    assert not index.is_full
    assert found(index, "kayak") == [1]
