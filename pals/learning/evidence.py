"""Keeps only the claims that the participant's own words support."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import regex

from memory.ranking.words import chunks, fold, words
from pals.learning.extraction import Question
from pals.learning.passages import Line
from pals.models import Role
from pals.shelf import Item
from pals.wording import Said, fingerprint
from reliant.lib.text import storable

# Words with the same start count as one word, which allows for inflection in any language.
STEM_CHARS = 4
# A capitalised word that does not open a sentence.
_NAME = regex.compile(r"(?<=[\p{L}\p{N},] )\p{Lu}\p{L}+")
_NUMBER = re.compile(r"\d{3,}")
_FILLERS = {"the", "and", "for", "has", "have", "are", "was", "that", "this", "with", "not", "you"}


class Claim(NamedTuple):
    text: str
    topic: str
    line: Line
    quote: str
    repeats: Item | None
    replaces: list[Item]


def _stems(text: str) -> set[str]:
    return {fold(word)[:STEM_CHARS] for chunk in chunks(text) for word in words(chunk)}


def _telling_stems(text: str) -> set[str]:
    found = (word for chunk in chunks(text) for word in words(chunk) if word not in _FILLERS)
    telling = (word for word in found if len(word) > 2 or not (word.isascii() and word.isalpha()))
    return {fold(word)[:STEM_CHARS] for word in telling} | _stems(" ".join(_NAME.findall(text)))


def _among(stem: str, stems: Iterable[str]) -> bool:
    """A short word also matches its longer forms, as "dog" does "dogs"."""
    return any(
        stem == other
        or (min(len(stem), len(other)) > 2 and stem[:-1] == other)
        or (len(stem) > 2 and other[:-1] == stem)
        for other in stems
    )


class _Support:
    """A real quote is not enough: it has to be about the claim, which may add no name or number."""

    def __init__(self, question: Question) -> None:
        shown = " ".join(
            [*(line.text for line in question.lines), *(fact.text for fact in question.known)]
        )
        self._stems = _stems(shown)
        self._digits = re.sub(r"[ .,()/-]", "", shown)

    def holds(self, text: str, quote: str, line: Line) -> bool:
        quoted = _stems(quote)
        # A model may spell out a date that was given as "yesterday".
        years = {str(line.said_at.year + step) for step in (-1, 0, 1)}
        return (
            any(_among(stem, quoted) for stem in _telling_stems(text))
            and all(_among(stem, self._stems) for stem in _stems(" ".join(_NAME.findall(text))))
            and all(number in self._digits or number in years for number in _NUMBER.findall(text))
        )


def supported_claims(question: Question, facts: Iterable[Mapping[str, Any]]) -> list[Claim]:
    """One for each message that makes a claim, in the order they were said."""
    claims = _claims(question, facts)
    return sorted(claims, key=lambda claim: (claim.line.said_at, claim.line.message_id))


def _claims(question: Question, facts: Iterable[Mapping[str, Any]]) -> Iterator[Claim]:
    lines = {n: line for n, line in enumerate(question.lines, 1) if line.role == Role.USER}
    said = {number: Said(line.text) for number, line in lines.items()}
    wording = {number: fingerprint(line.text) for number, line in lines.items()}
    known, support = dict(enumerate(question.known, 1)), _Support(question)
    for fact in facts:
        # The model saw the text escaped, and may copy it either way.
        text, quote = (
            storable(fact[key]).replace("&lt;", "<").strip() for key in ("text", "quote")
        )
        quotes = {n: found for n, message in said.items() if (found := message.find(quote))}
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
