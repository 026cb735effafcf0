"""What is known about each language: its stop words, its stemmer and how to recognise it."""

import re
import unicodedata
from collections.abc import Callable, Iterable

from memory.ranking import stop_words
from memory.ranking.words import chunks, fold, normalize, words

ENGLISH = "english"


def _folded(text: str) -> frozenset[str]:
    return frozenset(fold(normalize(word)) for word in text.split())


# These share one alphabet, and one's stop word is another's noun ("war", "son", "die").
STOP_WORDS = {language: _folded(words) for language, words in stop_words.IN_LATIN_SCRIPT.items()}
STOP_WORDS_OF_OTHER_SCRIPTS = _folded(stop_words.IN_OTHER_SCRIPTS)
_ANY_STOP_WORD = frozenset[str]().union(*STOP_WORDS.values())
_FOREIGN_STOP_WORDS = _ANY_STOP_WORD - STOP_WORDS[ENGLISH]
_SMALL_TALK = _folded(stop_words.SMALL_TALK)
_LETTERS = re.compile(r"[^\W\d_]+")
_STEMMER_OF_SCRIPT = {
    "CYRILLIC": "russian",
    "GREEK": "greek",
    "ARABIC": "arabic",
    "DEVANAGARI": "hindi",
}


def likeliest(said: Iterable[str], among: Iterable[str]) -> list[str]:
    """The languages that have the most stop words in a text: all of them if it has none."""
    clues = _ANY_STOP_WORD.intersection(said)
    votes = {language: len(clues & STOP_WORDS[language]) for language in among}
    most = max(votes.values())
    return [language for language, count in votes.items() if count == most]


def stemmers_for(word: str, languages: list[str]) -> list[str]:
    """The stemmers that suit a word's script, in a text that is in one of these languages."""
    script = unicodedata.name(word[0], "").partition(" ")[0]
    if script == "LATIN":
        return languages
    return [_STEMMER_OF_SCRIPT[script]] if script in _STEMMER_OF_SCRIPT else []


def is_small_talk(text: str) -> bool:
    said = _LETTERS.findall(fold(normalize(text)))
    return bool(said) and _SMALL_TALK.issuperset(said) and not any(map(str.isdigit, text))


def is_english(text: str, is_english_word: Callable[[str], bool]) -> bool:
    """By its stop words where they tell, and otherwise by how many of its words are known."""
    said = {fold(word) for chunk in chunks(text) for word in words(chunk) if word.isalpha()}
    if 2 * sum(map(str.isascii, said)) <= len(said):
        return False
    if likeliest(said, STOP_WORDS) == [ENGLISH]:
        return True
    foreign = said & _FOREIGN_STOP_WORDS
    known = sum(word.isascii() and is_english_word(word) for word in said - foreign)
    return 2 * known >= len(said) + len(foreign)
