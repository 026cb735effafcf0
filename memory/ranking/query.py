"""Choosing the words of a query that are worth searching for."""

import regex

from memory.ranking.languages import STOP_WORDS, STOP_WORDS_OF_OTHER_SCRIPTS, likeliest
from memory.ranking.scoring import Term
from memory.ranking.vocabulary import Vocabulary
from memory.ranking.words import chunks, fold, normalize, words

MAX_QUERY_LENGTH = 8000
MAX_TERMS = 32
MAX_SCANNED_STEMS = 8
# A lone character is often only a piece of a word, as in Chinese.
CHARACTER_WEIGHT = 0.5

_NAME = regex.compile(r"(?<=[\p{Ll},] )(?!I\b)\p{Lu}\p{L}*")


def shorten(query: str) -> str:
    """Keep both ends of a long prompt: the question comes before or after what was pasted."""
    if len(query) <= MAX_QUERY_LENGTH:
        return query
    half = MAX_QUERY_LENGTH // 2
    return f"{query[:half]}\n{query[-half:]}"


def terms(query: str, vocabulary: Vocabulary) -> tuple[list[Term], float]:
    """The telling words of the query that were said, and the weight of those that never were."""
    spellings = {fold(w): w for chunk in dict.fromkeys(chunks(query)) for w in words(chunk)}
    languages = likeliest(spellings, vocabulary.languages)
    telling = _without_stop_words(list(spellings), languages, query) or list(spellings)
    if len(telling) > 2 * MAX_TERMS:
        telling = sorted(filter(vocabulary.count, telling), key=vocabulary.count)[:MAX_TERMS]
    every = [
        Term(
            *vocabulary.occurrences(spellings[word], languages),
            CHARACTER_WEIGHT if len(word) == 1 else 1.0,
        )
        for word in telling
    ]
    said = dict.fromkeys(term for term in every if term.own or term.related)
    unsaid = sum(term.weight for term in every if term not in said)
    return sorted(said, key=lambda term: len(term.own))[:MAX_TERMS], unsaid


def stems_to_scan(query: str) -> list[str]:
    """The starts of the query's longest telling words, to look for in text that is not indexed."""
    said = list({word: None for chunk in chunks(shorten(query)) for word in words(chunk)})
    telling = _without_stop_words(said, likeliest(said, STOP_WORDS), query)
    longest = sorted(telling, key=len, reverse=True)[:MAX_SCANNED_STEMS]
    return [word[: max(4, len(word) - 2)] if word.isalpha() else word for word in longest]


def _without_stop_words(said: list[str], languages: list[str], query: str) -> list[str]:
    # A capital in mid-sentence marks a name: Will, São Paulo, The Who, vitamin D.
    names = {fold(normalize(name)) for name in _NAME.findall(query, concurrent=False)}
    lists = [STOP_WORDS_OF_OTHER_SCRIPTS, *(STOP_WORDS[language] for language in languages)]
    return [word for word in said if word in names or not any(word in stops for stops in lists)]
