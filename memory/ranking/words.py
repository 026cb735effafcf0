"""Splitting text of any script into the words that are indexed and searched for."""

import re
import unicodedata
from itertools import pairwise

import regex

MAX_WORD_LENGTH = 80
# The end of a phone number is the same with or without its country and area codes.
PHONE_DIGITS = 7

# Scripts written without spaces, and Korean, which attaches its particles to the word.
_UNSPACED = (
    r"[[\p{L}\p{M}\p{Nl}]&&[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}"
    r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]]"
)
_WORD = rf"[[\p{{L}}\p{{N}}]--{_UNSPACED}][[\p{{L}}\p{{M}}\p{{N}}]--{_UNSPACED}]*"
_TOKEN = regex.compile(
    rf"({_UNSPACED}+)|({_WORD}(?:[-_.@+/:&]{_WORD})*)|(\p{{Extended_Pictographic}})",
    regex.V1,
)
# F#, C++17, .NET, A* and the blood groups: without its symbol, each is another word.
_WITH_SYMBOL = re.compile(
    r"(?<![a-z0-9+#.])(?:([a-z]+)(?:\+\+|#)(?![a-z#+])|([abo]|ab)[-+*](?=[.,;:!?)]*$)|\.([a-z]{2,}))"
)
_CASE_CHANGE = regex.compile(r"\p{Ll}\p{Lu}|\p{Lu}\p{Lu}\p{Ll}{2}")
_CASED_PART = regex.compile(r"\p{Lu}?\p{Ll}+|\p{Lu}+(?!\p{Ll})")
_PART = regex.compile(r"\d+|[\p{L}\p{M}]+")
_CHARACTER = regex.compile(r"\X")
_WORD_IN_ITSELF = regex.compile(r"[\p{Han}\p{Hangul}]")
_PHONE = re.compile(r"[0-9][0-9 ().-]{5,20}[0-9]")
_NEGATION = re.compile(r"^\W*[a-z]+n['’]t\b")
# Soft hyphens, joiners, variation selectors, and the optional vowels of Hebrew and Arabic.
_UNREAD = re.compile(
    "[\u00ad\u200c\u200d\ufe00-\ufe0f\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u0652]"
)
# Only these marks are accents. Those of Hindi, Thai or kana make a different word.
_ACCENT = re.compile("[\u0300-\u036f\u0653-\u0655]")
_ARABIC_ARTICLE = re.compile("^(?:[وبفك]?ال|لل)(?=..)")
_PLAIN_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ı": "i", "œ": "oe", "æ": "ae"}
    # The shapes that Hebrew and Arabic letters take at the end of a word.
    | dict(zip("ךםןףץةى", "כמנפצهي", strict=True))
)


def normalize(text: str) -> str:
    """Remove differences of case, width and encoding. Accents stay, for the stemmers."""
    if text.isascii():
        return text.lower()
    return _UNREAD.sub("", unicodedata.normalize("NFKC", text).casefold())


def fold(word: str) -> str:
    """A normalized word as it is filed: without the accents that people often leave out."""
    if word.isascii():
        return word
    bare = _ACCENT.sub("", unicodedata.normalize("NFD", word)).translate(_PLAIN_LETTERS)
    return unicodedata.normalize("NFC", bare)


def chunks(text: str) -> list[str]:
    """The pieces of a text between spaces, normalized.

    After them come the words of each name in camel case, and the end of each phone number.
    """
    text = normalize(" ".join([text, *_cased_parts(text)]))
    numbers = ("".join(filter(str.isdigit, number)) for number in _PHONE.findall(text))
    return text.split() + [n[-PHONE_DIGITS:] for n in numbers if len(n) >= PHONE_DIGITS]


def _cased_parts(text: str) -> list[str]:
    if not _CASE_CHANGE.search(text, concurrent=False):
        return []
    names = (name for name in text.split() if _CASE_CHANGE.search(name, concurrent=False))
    parts = (part for name in names for part in _CASED_PART.findall(name, concurrent=False))
    # Shorter ones are mostly pieces of random keys.
    return [part for part in parts if len(part) > 2]


def words(chunk: str) -> list[str]:
    """The words of a chunk. An address or id gives its parts, and itself without punctuation."""
    if chunk.isascii() and chunk.isalpha():
        return [chunk[:MAX_WORD_LENGTH]]
    found: list[str] = []
    # Split at its apostrophe, "won't" would be a form of "win" and "don't" a name.
    chunk = _NEGATION.sub("not", chunk).replace("♯", "#")
    for match in _WITH_SYMBOL.finditer(chunk):
        found.append(match[0])
        # Notepad++ is still found by "notepad", but C++ is not C.
        if len(match[1] or match[2] or match[3]) == 1:
            chunk = f"{chunk[: match.start()]}{' ' * len(match[0])}{chunk[match.end() :]}"
    # Otherwise `regex` lets go of the GIL for each word, and a busy server switches threads.
    for unspaced, spaced, emoji in _TOKEN.findall(chunk, concurrent=False):
        if unspaced:
            found += _pairs(unspaced)
        elif emoji:
            found.append(emoji)
        else:
            parts = _PART.findall(_ARABIC_ARTICLE.sub("", spaced), concurrent=False)
            found += parts
            if len(parts) > 1:
                found.append("".join(parts))
    return [word[:MAX_WORD_LENGTH] for word in found]


def _pairs(run: str) -> list[str]:
    """Overlapping pairs of characters stand in for words, which need a dictionary to find."""
    characters: list[str] = list(run) if run.isalpha() else _CHARACTER.findall(run)
    if len(characters) == 1:
        return characters
    return [a + b for a, b in pairwise(characters)] + _WORD_IN_ITSELF.findall(run)
