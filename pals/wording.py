"""Compares what was said, setting aside case, spacing and punctuation."""

import unicodedata

import regex

from reliant.lib.ids import digest

# Signs and separators count where they are part of a number, and symbols always: C++ is not C.
_WORD = regex.compile(r"(?:(?<!\w)-(?=\d))?(?:[\w\p{S}#%]|(?<=\d)[.,:/](?=\d))+")


def _plain(word: str) -> str:
    return unicodedata.normalize("NFKC", word).casefold()


def fingerprint(text: str) -> str:
    return digest(" ".join(_plain(word) for word in _WORD.findall(text)) or text)
