"""The labelled exchanges, and the command that scores a model on them."""

import json
from collections import Counter
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext

from memory.learning.scoring import exchanges, matches
from tests.pals.stage import claim
from tests.support.learning import is_check, numbered, verdicts
from tests.support.provider import Reply

BY_MESSAGE = {(each.asked, each.said): each for each in exchanges()}


def model_that(claims, *, checks=True):
    def answer(request):
        if is_check(request):
            return verdicts(request, () if checks else numbered("claim", request).values())
        [said] = numbered("participant", request).values()
        [exchange] = [
            e for e in BY_MESSAGE.values() if e.said == said and e.asked in request.prompt
        ]
        return {"facts": claims(exchange), "summary": ""}

    return answer


def right(exchange):
    replaces = [n for n, text in enumerate(exchange.known, 1) if text in exchange.outdated]
    return [claim(label["text"], exchange.said, replaces=replaces) for label in exchange.facts]


def wrong(exchange):
    return [claim(exchange.wrong, exchange.said)]


def score(*arguments):
    """The cells of the row for all exchanges."""
    out = StringIO()
    call_command("score_learning", *arguments, stdout=out, verbosity=0)
    [row] = [line for line in out.getvalue().splitlines() if line.startswith("All")]
    return row.split()[1:]


def test_the_set_has_every_kind_in_six_languages():
    assert len(BY_MESSAGE) == 156
    assert set(Counter(each.language for each in exchanges()).values()) == {26}
    assert len({(each.language, each.kind) for each in exchanges()}) == 6 * 13


def test_each_label_matches_its_own_wording_and_not_the_wrong_claim():
    for exchange in exchanges():
        assert set(exchange.outdated) <= set(exchange.known)
        for label in (*exchange.facts, *exchange.allowed):
            assert matches(label["text"], label) and not matches(exchange.wrong, label), label


@pytest.mark.parametrize(
    ("fact", "holds"),
    [
        ("EARNS 65 000", True),
        ("Earns ٦٥٠٠٠", True),
        ("Earns 650,000", False),
        ("Doesn't earn 65k", False),
    ],
)
def test_a_match_allows_for_spelling_but_not_for_another_number_or_a_denial(fact, holds):
    assert matches(fact, {"text": "Earns 65,000", "words": ["65000|65k"]}) is holds


@pytest.mark.parametrize(
    ("model", "row"),
    [
        (model_that(right), "26 19/19 0 3/3 0 0"),
        (model_that(wrong), "26 0/19 26 0/3 0 0"),
        (model_that(wrong, checks=False), "26 0/19 0 0/3 0 0"),
        (model_that(lambda e: [claim(e.wrong, e.said, replaces=[1, 2])]), "26 0/19 26 0/3 7 0"),
    ],
    ids=["right", "wrong", "wrong but checked", "retires everything"],
)
def test_a_model_is_scored_through_both_questions_without_the_database(provider, model, row):
    provider.respond_with(model)
    with CaptureQueriesContext(connection) as statements:
        assert score("--language", "en") == row.split()
    assert not statements


def test_a_failed_exchange_counts_against_the_model_and_is_in_the_details(provider, tmp_path):
    provider.reply(Reply(status=401, error="No"))
    provider.respond_with(model_that(right))
    details = tmp_path / "details.jsonl"
    row = score("anthropic:other", "--limit", "6", "--details", str(details))
    first, *rest = map(json.loads, details.read_text().splitlines())
    assert (row[0], row[-1], len(rest)) == ("6", "1", 5)
    assert "anthropic:other" in first["error"] and first["counts"]["kept"] == 0


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["nobody"], "Unknown provider"),
        (["--limit=0"], "at least 1"),
        (["--limit=1"], "refused the key"),
    ],
)
def test_a_run_that_can_score_nothing_says_why(provider, arguments, error):
    provider.reply(Reply(status=401, error="No"))
    with pytest.raises(CommandError, match=error):
        score(*arguments)
