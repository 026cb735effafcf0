"""What is known about each language: its stop words, its stemmer and how to recognise it."""

import unicodedata
from collections.abc import Iterable

from memory.ranking import stop_words
from memory.ranking.words import fold, normalize

ENGLISH = "english"


def _folded(words: str) -> frozenset[str]:
    return frozenset(fold(normalize(word)) for word in words.split())


# These share one alphabet, and one's stop word is another's noun ("war", "son", "die").
STOP_WORDS = {language: _folded(words) for language, words in stop_words.IN_LATIN_SCRIPT.items()}
STOP_WORDS_OF_OTHER_SCRIPTS = _folded(stop_words.IN_OTHER_SCRIPTS)
_ANY_STOP_WORD = frozenset[str]().union(*STOP_WORDS.values())
_STEMMER_OF_SCRIPT = {
    "CYRILLIC": "russian",
    "GREEK": "greek",
    "ARABIC": "arabic",
    "DEVANAGARI": "hindi",
}


def likeliest(words: Iterable[str], among: Iterable[str]) -> list[str]:
    """The languages that have the most stop words in a text: all of them if it has none."""
    clues = _ANY_STOP_WORD.intersection(words)
    votes = {language: len(clues & STOP_WORDS[language]) for language in among}
    most = max(votes.values())
    return [language for language, count in votes.items() if count == most]


def stemmers_for(word: str, languages: list[str]) -> list[str]:
    """The stemmers that suit a word's script, in a text that is in one of these languages."""
    script = unicodedata.name(word[0], "").partition(" ")[0]
    if script == "LATIN":
        return languages
    return [_STEMMER_OF_SCRIPT[script]] if script in _STEMMER_OF_SCRIPT else []
