"""Hebrew and Arabic, which write "and", "in", "the" and "my" as part of the word.

The same letters begin and end ordinary words, so nothing is taken off when a word is filed. A
search looks for each way that its word could have been written. All are as `fold` leaves them.
"""

import unicodedata
from itertools import product
from typing import NamedTuple

# Shorter words turn into too many others.
MIN_LETTERS = 3


class _Affixes(NamedTuple):
    prefixes: list[str]
    suffixes: list[str]
    # The feminine ending, and what it becomes before a suffix.
    feminine: tuple[str, str]


def _joined(*kinds: str) -> list[str]:
    """One or none of each kind, in this order."""
    return ["".join(parts) for parts in product(*(["", *kind.split()] for kind in kinds))]


_OF_SCRIPT = {
    "HEBREW": _Affixes(
        _joined("ו", "ש כש", "ב ל כ מ ה מה"), _joined("י ו ה כ נו כמ המ ימ ות"), ("ה", "ת")
    ),
    "ARABIC": _Affixes(
        _joined("و ف", "ب ل ك س"), _joined("ي ك ه ها نا كم هم هن ات ان ين ون"), ("ه", "ت")
    ),
}


def attached(word: str) -> set[str]:
    """The word with any affixes put on it."""
    if len(word) < MIN_LETTERS or not (affixes := _affixes_of(word)):
        return set()
    ending, joining = affixes.feminine
    stems = [word, word[:-1] + joining] if word.endswith(ending) else [word]
    return {"".join(parts) for parts in product(affixes.prefixes, stems, affixes.suffixes)}


def exchanged(word: str) -> set[str]:
    """The word with what may be its own affixes taken off, and any others put on."""
    if not (affixes := _affixes_of(word)):
        return set()
    ending, joining = affixes.feminine
    fronts = {word.removeprefix(prefix) for prefix in affixes.prefixes}
    bases = {front.removesuffix(suffix) for front in fronts for suffix in affixes.suffixes}
    bases |= {base[:-1] + ending for base in bases - fronts if base.endswith(joining)}
    return {form for base in bases - {word} for form in attached(base)}


def _affixes_of(word: str) -> _Affixes | None:
    if word.isascii():
        return None
    return _OF_SCRIPT.get(unicodedata.name(word[0], "").partition(" ")[0])
