import pytest
from django.test import override_settings

from memory.ranking import meaning_of
from reliant.llm import embedding
from tests.ranking.documents import embedded
from tests.ranking.other_languages import SETS

pytestmark = pytest.mark.meaning

SAID = [
    "I have a phobia of birds",
    "My locker is 5521",
    "The quarterly report is due on Friday",
    "I get sick on every boat",
    "Our printer keeps jamming",
    "My brother is getting married in June",
    "I never eat meat or fish",
    "The car needs new tyres",
]


@pytest.fixture(scope="module")
def model():
    with override_settings(EMBEDDING_MODEL="Xenova/all-MiniLM-L6-v2"):
        embedding.download()
        return embedding.required_embedder()


def recalled(model, texts, query):
    hits = embedded(model, texts).search(query, 20, meaning_of(model, query), for_prompt=True)
    return [texts[hit.id] for hit in hits]


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("a good pet for my apartment?", SAID[0]),
        ("Should we book a cruise?", SAID[3]),
        ("What should I cook tonight?", SAID[6]),
    ],
)
def test_what_was_said_in_other_words_comes_first(model, query, said):
    assert recalled(model, SAID, query)[0] == said


@pytest.mark.parametrize("query", ["hi", "What is the capital of Mongolia?", "Explain recursion"])
def test_an_unrelated_message_recalls_nothing(model, query):
    assert recalled(model, SAID, query) == []


@pytest.mark.parametrize("language", SETS)
def test_other_languages_rank_no_worse_than_by_words_alone(model, language):
    index = embedded(model, [said for said, _ in SETS[language]] + SAID)
    found = 0
    for wanted, (_, query) in enumerate(SETS[language]):
        by_words = [hit.id for hit in index.search(query, 50)]
        by_both = [hit.id for hit in index.search(query, 50, meaning_of(model, query))]
        assert by_both == by_words, query
        found += by_both[:1] == [wanted]
    assert found >= 8


@pytest.mark.parametrize(
    "text", ["Has a son", "Takes metformin", "vegetarian", "Is Kubernetes on the iMac?"]
)
def test_short_or_technical_english_is_embedded(model, text):
    assert meaning_of(model, text)


def test_a_vector_does_not_depend_on_the_texts_beside_it(model):
    assert (model.embed(SAID)[0] == model.embed(SAID[:1])[0]).all()


@pytest.mark.parametrize("text", ["the \ud83d", "the \0", "the [SEP] " * 5000, "the " + "x" * 9000])
def test_any_text_can_be_embedded(model, text):
    assert model.embed([text]).shape == (1, 384)
