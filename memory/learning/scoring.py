"""Scores a model on the model-labelled exchanges in exchanges.jsonl. No memory is touched."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.resources import files
from typing import TypedDict

from memory import context
from memory.learning.asking import NoAnswer, ask
from memory.learning.extraction import Question
from memory.learning.passages import Line
from memory.search.buckets import IndexedFact
from reliant import llm
from schemas.attempts import Result

# The labels' dates are counted from this Tuesday.
SAID_AT = datetime(2025, 3, 11, 12, tzinfo=UTC)

_NEGATION = re.compile(
    r"\b(?:not|no (?:longer|more)|(?:has|have) no|never|cannot|non|quit|stopped|unmarried"
    r"|não|nunca|nicht\w*|kein\w*|nie|не|нет|لا|ليس\w*|لست|لم|غير)\b|n['’]t\b|ない|ません|非喫煙"
)
_GROUPING = re.compile(r"(?<=\d)[., ](?=\d{3}(?!\d))")


class Label(TypedDict):
    # One right wording.
    text: str
    # A fact must hold each of these. A bar separates alternatives.
    words: list[str]


@dataclass(frozen=True)
class Exchange:
    language: str
    kind: str
    said: str
    # A tempting claim that no label may match.
    wrong: str
    # The assistant's line before it.
    asked: str = ""
    known: Sequence[str] = ()
    # Those of `known` that must be retired.
    outdated: Sequence[str] = ()
    facts: Sequence[Label] = ()
    # True, but not worth a point.
    allowed: Sequence[Label] = ()

    @property
    def question(self) -> Question:
        lines = [Line(1, False, self.asked, SAID_AT)] if self.asked else []
        known = [
            IndexedFact(SAID_AT, pk, text, None, context.entry("known", text))
            for pk, text in enumerate(self.known, 1)
        ]
        return Question([*lines, Line(2, True, self.said, SAID_AT)], known, "")


@dataclass
class Outcome:
    exchange: Exchange
    # What memory would hold as said in this exchange, and what it would retire.
    learned: list[str] = field(default_factory=list)
    retired: list[str] = field(default_factory=list)
    rejected: int = 0
    tokens: int = 0
    error: str = ""

    @property
    def counts(self) -> Counter[str]:
        exchange = self.exchange
        true = [*exchange.facts, *exchange.allowed]
        rightly = sum(text in exchange.outdated for text in self.retired)
        return Counter(
            exchanges=1,
            facts=len(exchange.facts),
            kept=sum(any(matches(t, label) for t in self.learned) for label in exchange.facts),
            invented=sum(not any(matches(t, label) for label in true) for t in self.learned),
            outdated=len(exchange.outdated),
            rightly_retired=rightly,
            wrongly_retired=len(self.retired) - rightly,
            rejected=self.rejected,
            failed=int(bool(self.error)),
            tokens=self.tokens,
        )


def exchanges() -> list[Exchange]:
    lines = files("memory.learning").joinpath("exchanges.jsonl").read_text("utf-8").splitlines()
    return [Exchange(**json.loads(line)) for line in lines]


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).casefold()
    return _GROUPING.sub("", re.sub(r"\d", lambda digit: str(int(digit[0])), text))


def _holds(text: str, word: str) -> bool:
    """A number must be whole, and anything else may be part of a longer word."""
    before, after = (r"(?<!\d)" * word[0].isdigit()), (r"(?!\d)" * word[-1].isdigit())
    return bool(re.search(before + re.escape(word) + after, text))


def matches(fact: str, label: Label) -> bool:
    """Whether it has the label's words, and is a denial just if the label is."""
    text = _plain(fact)
    if bool(_NEGATION.search(text)) != bool(_NEGATION.search(_plain(label["text"]))):
        return False
    return all(
        any(_holds(text, word) for word in _plain(choices).split("|")) for choices in label["words"]
    )


def try_exchange(exchange: Exchange, model: llm.ModelRef) -> Outcome:
    outcome, question = Outcome(exchange), exchange.question

    def count_tokens(result: Result, began_at: datetime) -> None:
        outcome.tokens += result.tokens

    try:
        lesson = ask(lambda level: question, model, count_tokens)
    except NoAnswer as error:
        outcome.error = str(error)
        return outcome
    outcome.learned = sorted({(claim.repeats or claim).text for claim in lesson.claims})
    retired = {fact.text for claim in lesson.claims for fact in claim.replaces}
    # As in merging, a fact does not replace itself.
    outcome.retired, outcome.rejected = sorted(retired - {*outcome.learned}), lesson.rejected
    return outcome
