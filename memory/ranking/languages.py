"""What is known about each language: its stop words, its stemmer and how to recognise it."""

import unicodedata
from collections.abc import Iterable

from bm25s import stopwords

from memory.ranking.words import fold, normalize

ENGLISH = "english"


def _folded(words: Iterable[str]) -> frozenset[str]:
    return frozenset(fold(normalize(word)) for word in words)


# These share one alphabet, and one's stop word is another's noun ("war", "son", "die").
# The keys are the names of Snowball stemmers.
STOP_WORDS = {
    # The list holds the halves of "won't" and "don't", which are never split here.
    ENGLISH: _folded(stopwords.STOPWORDS_EN_PLUS) - {"won", "don", "haven"},
    "portuguese": _folded(stopwords.STOPWORDS_PORTUGUESE),
    "spanish": _folded(stopwords.STOPWORDS_SPANISH),
    "french": _folded(stopwords.STOPWORDS_FRENCH),
    "german": _folded(stopwords.STOPWORDS_GERMAN),
    "italian": _folded(stopwords.STOPWORDS_ITALIAN),
    "dutch": _folded(stopwords.STOPWORDS_DUTCH),
    "swedish": _folded(stopwords.STOPWORDS_SWEDISH),
    "turkish": _folded(stopwords.STOPWORDS_TURKISH),
}
STOP_WORDS_OF_OTHER_SCRIPTS = _folded(
    word
    for word in (*stopwords.STOPWORDS_RUSSIAN, *stopwords.STOPWORDS_CHINESE)
    if not word.isascii()
)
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
