"""Keeps only the claims that the participant's own words support."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import regex

from memory.learning.extraction import Question
from memory.learning.passages import Line
from memory.ranking.words import chunks, fold, words
from memory.search.buckets import IndexedFact
from memory.wording import Said, fingerprint
from reliant.lib.text import storable

# A capitalised word that does not open a sentence.
_NAME = regex.compile(r"(?<=[\p{L}\p{N},] )\p{Lu}\p{L}+")
# German capitalises every noun, so there a capital does not make a name.
_GERMAN = re.compile(r"\b(?:ich|mich|mir|mein|meine[mnrs]?|wir|unsere?)\b", re.IGNORECASE)
# Arabic and Hebrew verbs show their person in the first letter.
_PREFIXED = regex.compile(r"[\p{Arabic}\p{Hebrew}](\p{L}{3,})")
_NUMBER = re.compile(r"\d{3,}")
_GROUPED = re.compile(r"\d(?:[ .,()/-]*\d)*")
_FILLERS = {"the", "and", "for", "has", "have", "are", "was", "that", "this", "with", "not", "you"}


class Claim(NamedTuple):
    text: str
    topic: str
    line: Line
    quote: str
    repeats: IndexedFact | None
    replaces: list[IndexedFact]


def _words(text: str) -> set[str]:
    found = {fold(word) for chunk in chunks(text) for word in words(chunk)}
    return found | {bare[1] for word in found if (bare := _PREFIXED.fullmatch(word))}


def _names(text: str) -> set[str]:
    return _words(" ".join(_NAME.findall(text)))


def _telling_words(text: str) -> set[str]:
    found = _words(text) - _FILLERS
    return {w for w in found if len(w) > 2 or not (w.isascii() and w.isalpha())} | _names(text)


def _stem(word: str) -> str:
    """Its first four letters, or fewer where the last of them may be an ending: fumo, fuma."""
    return word[: min(4, max(3 if word.isascii() else 2, len(word) - 1))]


def _among(word: str, others: set[str]) -> bool:
    """Whether it is there in some form, which allows for inflection without knowing a language."""
    if word in others:
        return True
    if len(word) < 3 or not word.isalpha():
        return False
    stem = _stem(word)
    return any(
        other.startswith(stem) or word.startswith(_stem(other))
        for other in others
        if len(other) > 2
    )


def _in_ascii_digits(text: str) -> str:
    return re.sub(r"(?![0-9])\d", lambda digit: str(int(digit[0])), text)


class _Support:
    """A real quote is not enough: it has to be about the claim, which may add no name or number."""

    def __init__(self, question: Question) -> None:
        shown = "\n".join(
            [*(line.text for line in question.lines), *(fact.text for fact in question.known)]
        )
        self._words = _words(shown)
        # Each run of digits, with a space wherever it was grouped.
        runs = _GROUPED.findall(_in_ascii_digits(shown))
        self._numbers = "|".join(re.sub(r"\D+", " ", run) for run in runs)

    def holds(self, text: str, quote: str, line: Line) -> bool:
        text = _in_ascii_digits(text)
        quoted = _words(_in_ascii_digits(quote))
        return (
            any(_among(word, quoted) for word in _telling_words(text))
            and self._adds_no_name(text, quote, line)
            and self._adds_no_number(text, line)
        )

    def _adds_no_name(self, text: str, quote: str, line: Line) -> bool:
        if all(_among(name, self._words) for name in _names(text)):
            return True
        # In German a claim may add a noun, but not put one in the place of those that were said.
        nouns, claimed = _names(quote), _words(text)
        kept = not nouns or any(_among(noun, claimed) for noun in nouns)
        return kept and bool(_GERMAN.search(line.text))

    def _adds_no_number(self, text: str, line: Line) -> bool:
        # A model may spell out a date that was given as "yesterday".
        years = {str(line.said_at.year + step) for step in (-1, 0, 1)}
        # It may also group digits otherwise, but not leave any off.
        claimed = (re.sub(r"\D", "", run) for run in _GROUPED.findall(text))
        regrouped = "|".join(run for run in claimed if self._was_shown(run))
        return all(
            number in years or number in regrouped or self._was_shown(number)
            for number in _NUMBER.findall(text)
        )

    def _was_shown(self, digits: str) -> bool:
        return bool(re.search(rf"(?<!\d){' ?'.join(digits)}(?!\d)", self._numbers))


def supported_claims(question: Question, facts: Iterable[Mapping[str, Any]]) -> list[Claim]:
    """One for each message that makes a claim, in the order they were said."""
    claims = _claims(question, facts)
    return sorted(claims, key=lambda claim: (claim.line.said_at, claim.line.turn_id))


def _found_in(said: Mapping[int, Said], quote: str) -> dict[int, str]:
    return {number: found for number, message in said.items() if (found := message.find(quote))}


def _claims(question: Question, facts: Iterable[Mapping[str, Any]]) -> Iterator[Claim]:
    lines = {n: line for n, line in enumerate(question.lines, 1) if line.is_theirs}
    said = {number: Said(line.text) for number, line in lines.items()}
    wording = {number: fingerprint(line.text) for number, line in lines.items()}
    known, support = dict(enumerate(question.known, 1)), _Support(question)
    for fact in facts:
        # The model saw the text escaped, and may copy it either way.
        text, quote = (
            storable(fact[key]).replace("&lt;", "<").strip() for key in ("text", "quote")
        )
        # A fact that is word for word what was said is its own quote.
        quotes = _found_in(said, quote) or _found_in(said, text)
        if not quotes:
            continue
        # Models miscount lines; the quote decides.
        named = fact["message"] if fact["message"] in quotes else min(quotes)
        if not support.holds(text, quotes[named], lines[named]):
            continue
        replaces = [known[number] for number in fact["replaces"] if number in known]
        repeats = known.get(fact["repeats"])
        if repeats in replaces:
            repeats = None
        for number, found in quotes.items():
            if wording[number] == wording[named]:
                yield Claim(text, fact["topic"], lines[number], found, repeats, replaces)
