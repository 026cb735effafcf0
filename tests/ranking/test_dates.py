from datetime import UTC, datetime

import pytest

from memory.ranking import Document, Index
from tests.ranking.documents import found

DAYS = [(2023, 5, 14), (2024, 5, 14), (2024, 5, 20), (2024, 7, 14), (2025, 3, 2)]


@pytest.fixture
def index():
    index = Index(conversational=True)
    index.add(Document(n, "dentist", datetime(*day, tzinfo=UTC)) for n, day in enumerate(DAYS))
    return index


@pytest.mark.parametrize(
    "date",
    [
        "14 May 2024",
        "May 14th, 2024",
        "the 14th of May, 2024",
        "2024-05-14",
        "2024-05-14T09:00",
        "14/05/2024",
        "5/14/2024",
        "14.5.2024",
        "14 de maio de 2024",
        "14 de mayo del 2024",
        "14. Mai 2024",
        "14 мая 2024",
        "2024年5月14日",
        "2024年五月14号",
        "2024년 5월 14일",
    ],
)
def test_a_named_day_comes_first_and_then_its_month(index, date):
    assert found(index, f"dentist {date}")[:2] == [1, 2]


@pytest.mark.parametrize(
    ("query", "turns"),
    [("in May", [2, 1, 0]), ("em março", [4]), ("July 2024", [3]), ("in 2023", [0]), ("7月", [3])],
)
def test_a_date_alone_finds_what_was_said_then(index, query, turns):
    assert found(index, query) == turns


@pytest.mark.parametrize(
    "query", ["may I ask", "call Marco", "order AB-2024-7", "2024-13-45", "99 May", "0月"]
)
def test_what_only_resembles_a_date_finds_nothing(index, query):
    assert found(index, query) == []
