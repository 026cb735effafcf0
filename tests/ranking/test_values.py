import pytest

from memory.ranking import searchable_text
from tests.ranking.documents import facts, found


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("plain\ntext", "plain text"),
        ([1, 2.5, ["São"], None, True], "1 2.5 São"),
        ({"home_city": "Ghent", "lockerNumber": 0}, "home city Ghent locker Number 0"),
        ({"vegan": False}, "vegan"),
        ({"phone": None, "note": "", "tags": [], "address": {"street": None}}, ""),
    ],
)
def test_a_value_gives_its_words_and_the_keys_that_hold_something(value, words):
    assert searchable_text(value).split() == words.split()


def test_a_key_finds_the_output_that_filled_it():
    outputs = [{"phone": "555 0100", "name": None}, {"phone": None, "name": "Wen"}]
    assert found(facts(map(searchable_text, outputs)), "what is my phone?") == [0]
