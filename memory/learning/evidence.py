"""Ties each claim to the participant's own message. What it means is for the check to judge."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from memory.learning.extraction import Question
from memory.learning.passages import Line
from memory.search.buckets import IndexedFact
from memory.wording import Said, fingerprint
from reliant.lib.text import storable

_NUMBER = re.compile(r"\d+(?:[., -]\d{3,})*")
_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")


class Claim(NamedTuple):
    text: str
    topic: str
    line: Line
    quote: str
    repeats: IndexedFact | None
    replaces: list[IndexedFact]


def _numbers(text: str) -> set[str]:
    """Without grouping or thousands, so that 65k is 65,000."""
    runs = (re.findall(r"\d", number) for number in _NUMBER.findall(text))
    return {re.sub("000+$", "", "".join(str(int(digit)) for digit in run)) for run in runs}


def _with_numbers_compared(claim: Claim) -> Claim:
    """Another dose or price is a change, though a model calls it a repeat."""
    old = claim.repeats
    # A deleted fact has no row, and its repeats stay out however they are worded.
    if old is None or old.pk < 0:
        return claim
    before, now = _numbers(old.text), _numbers(claim.text)
    new = now - before
    if any(year not in claim.line.text for year in _YEAR.findall(claim.text)):
        # The model worked out a date, whose numbers are not the participant's.
        new &= _numbers(claim.line.text)
    if new and before - now:
        return claim._replace(repeats=None, replaces=[*claim.replaces, old])
    return claim


def _copies_an_old_number(claim: Claim) -> bool:
    """Whether it takes its number from the fact that it repeats, where the quote has another."""
    if claim.repeats is None or claim.repeats.pk < 0:
        return False
    copied = _numbers(claim.text) & _numbers(claim.repeats.text)
    said = _numbers(claim.quote)
    return bool(copied and said) and said.isdisjoint(_numbers(claim.text))


def quoted_claims(
    question: Question, facts: Iterable[Mapping[str, Any]]
) -> tuple[list[Claim], int]:
    """One for each message that makes a claim, in the order said, and how many facts gave none."""
    quoted = _Quotes(question)
    found = [quoted.claims_of(fact) for fact in facts]
    claims: dict[tuple[Line, str], Claim] = {}
    for claim in (claim for each in found for claim in each):
        key = claim.line, fingerprint(claim.text)
        if twin := claims.get(key):
            more = [fact for fact in claim.replaces if fact not in twin.replaces]
            claims[key] = twin._replace(replaces=[*twin.replaces, *more])
        else:
            claims[key] = claim
    in_order = sorted(claims.values(), key=lambda claim: (claim.line.said_at, claim.line.turn_id))
    return in_order, found.count([])


class _Quotes:
    def __init__(self, question: Question) -> None:
        self._lines = {n: line for n, line in enumerate(question.lines, 1) if line.is_theirs}
        self._said = {number: Said(line.text) for number, line in self._lines.items()}
        self._wording = {number: fingerprint(line.text) for number, line in self._lines.items()}
        self._known = dict(enumerate(question.known, 1))

    def _find(self, quote: str) -> dict[int, str]:
        return {number: found for number, said in self._said.items() if (found := said.find(quote))}

    def claims_of(self, fact: Mapping[str, Any]) -> list[Claim]:
        # The model saw the text escaped, and may copy it either way.
        text, quote = (
            storable(fact[key]).replace("&lt;", "<").strip() for key in ("text", "quote")
        )
        # A fact that is word for word what was said is its own quote.
        quotes = self._find(quote) or self._find(text)
        if not (text and quotes):
            return []
        # Models miscount lines; the quote decides.
        named = fact["message"] if fact["message"] in quotes else min(quotes)
        replaces = [self._known[number] for number in fact["replaces"] if number in self._known]
        repeats = self._known.get(fact["repeats"])
        if repeats in replaces:
            repeats = None
        claim = Claim(text, fact["topic"], self._lines[named], quotes[named], repeats, replaces)
        claim = _with_numbers_compared(claim)
        if _copies_an_old_number(claim):
            return []
        return [
            claim._replace(line=self._lines[number], quote=found)
            for number, found in quotes.items()
            if self._wording[number] == self._wording[named]
        ]
