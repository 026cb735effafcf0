import random
from datetime import timedelta

import numpy as np
import pytest

from memory.ranking import Index, meaning_of, vectors_of
from reliant.llm.embedders import Embedder
from tests.ranking.documents import documents, embedded
from tests.support import meanings

FILLER = [f"Errand {name} is done" for name in "abcdefghijklmnopqrst"]


class Scripted(Embedder):
    """With `shared`, every vector has that much in common, as those of E5 models do."""

    def __init__(self, shared=0):
        super().__init__("scripted")
        self.shared = shared

    def _vectors(self, texts, seconds):
        own = [meanings.vector(text) for text in texts]
        return np.array([[self.shared, *(v / np.linalg.norm(v))] for v in own], np.float32)


MODEL = Scripted()


def search(index, query, model=MODEL, **options):
    return index.search(query, 50, meaning_of(model, query), **options)


@pytest.mark.parametrize("model", [MODEL, Scripted(shared=2)])
@pytest.mark.parametrize("others", [0, 1, 20])
def test_only_what_is_close_in_meaning_is_recalled_whatever_the_models_scale(model, others):
    index = embedded(model, ["I fear birds", *FILLER[:others]])
    [hit] = search(index, "a good pet?", model, for_prompt=True)
    assert (hit.id, hit.by_words, hit.by_meaning) == (0, 0, hit.score)
    assert search(index, "capital of Mongolia?", model, for_prompt=True) == []


def test_most_of_the_querys_words_outrank_meaning_and_one_stray_word_does_not():
    index = embedded(MODEL, ["I fear birds", "A good pun", "Pet insurance is 4417", *FILLER])
    assert search(index, "pet insurance")[0].id == 2
    ranked = [hit.id for hit in search(index, "Suggest a good small quiet dog for flats")]
    assert ranked.index(0) < ranked.index(1)


def test_a_document_without_a_vector_is_found_by_its_words():
    index = embedded(MODEL, ["I fear birds", *FILLER])
    index.add([documents(["The pet is Rex"])[0]._replace(id=99)])
    assert index.without_vectors(10) == {21: 99}
    assert [hit.id for hit in search(index, "pet", for_prompt=True)] == [99, 0]


def test_a_passage_deep_in_a_long_message_or_in_the_answer_is_found():
    index = Index(conversational=False)
    sides = [("The talk went on. " * 150 + "I fear birds.", "Noted."), ("What now?", "A cruise")]
    index.add(documents("\n".join(pair) for pair in sides))
    index.add_vectors(dict(enumerate(vectors_of(MODEL, sides))))
    assert [search(index, query)[0].id for query in ("pet", "holiday")] == [0, 1]


@pytest.mark.parametrize("query", ["hi", "Hi there!", "Thanks a lot", "bom dia", "你好"])
def test_small_talk_recalls_nothing_but_can_be_searched_for(query):
    index = embedded(MODEL, [query, *FILLER])
    assert search(index, query, for_prompt=True) == []
    assert search(index, query)[0].id == 0


def test_a_common_word_puts_nothing_in_a_prompt_and_a_rare_one_does_in_any_query():
    index = embedded(MODEL, ["Order ZX81 shipped", *FILLER])
    pasted = " ".join(f"filler{letter}" for letter in "abcdefghijklmno")
    assert [hit.id for hit in index.search(f"{pasted} errand zx81", 50, for_prompt=True)] == [0]


def test_the_order_in_which_vectors_arrive_does_not_matter():
    texts = ["I fear birds", "my dog", *FILLER]
    index = Index(conversational=True)
    index.add(documents(texts, timedelta(days=1)))
    packed = list(enumerate(vectors_of(MODEL, [(text, "") for text in texts])))
    random.Random(1).shuffle(packed)
    for each in packed * 2:
        index.add_vectors(dict([each]))
    hits, expected = search(index, "pet"), search(embedded(MODEL, texts), "pet")
    assert np.array(hits) == pytest.approx(np.array(expected), abs=1e-5)


def test_a_replaced_document_loses_its_vector():
    index = embedded(MODEL, [*FILLER, "I fear birds"])
    index.add(documents(["Nothing much"]), replacing=1)
    assert search(index, "pet", for_prompt=True) == []
    assert list(index.without_vectors(5)) == [20]


def test_past_its_limit_the_oldest_documents_lose_their_vectors_and_keep_their_words():
    texts = ["I fear birds", *FILLER * 30, "my dog"]
    index = Index(conversational=False, max_bytes=200_000)
    index.add(documents(texts))
    while awaited := index.without_vectors(50):
        packed = vectors_of(MODEL, [(texts[position], "") for position in awaited])
        index.add_vectors(dict(zip(awaited, packed, strict=True)))
    assert index.size < 200_000
    assert [hit.id for hit in search(index, "pet", for_prompt=True)] == [601]
    assert 0 in [hit.id for hit in search(index, "birds")]


def test_a_query_of_another_width_goes_by_words():
    index = embedded(MODEL, ["I fear birds", "my pet"])
    meaning = meaning_of(MODEL, "pet")
    assert index.search("pet", 5, meaning._replace(vector=meaning.vector[:9])) == index.search(
        "pet", 5
    )
