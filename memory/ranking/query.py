"""Choosing the words of a query that are worth searching for."""

import regex

from memory.ranking.languages import STOP_WORDS, STOP_WORDS_OF_OTHER_SCRIPTS, likeliest
from memory.ranking.vocabulary import Vocabulary
from memory.ranking.words import chunks, fold, normalize, words

MAX_QUERY_LENGTH = 8000
MAX_TERMS = 32
# A lone character is often only a piece of a word, as in Chinese.
CHARACTER_WEIGHT = 0.5

_NAME = regex.compile(r"(?<=[\p{Ll},] )\p{Lu}\p{L}+")


def shorten(query: str) -> str:
    """Keep both ends of a long prompt: the question comes before or after what was pasted."""
    if len(query) <= MAX_QUERY_LENGTH:
        return query
    half = MAX_QUERY_LENGTH // 2
    return f"{query[:half]}\n{query[-half:]}"


def terms(query: str, vocabulary: Vocabulary) -> list[tuple[bytes, float]]:
    """For each telling word of the query, the slots where a form of it occurs, and its weight."""
    spellings = {fold(w): w for chunk in dict.fromkeys(chunks(query)) for w in words(chunk)}
    languages = likeliest(spellings, vocabulary.languages)
    telling = _without_stop_words(list(spellings), languages, query) or list(spellings)
    if len(telling) > 2 * MAX_TERMS:
        telling = sorted(filter(vocabulary.count, telling), key=vocabulary.count)[:MAX_TERMS]
    weights = {
        vocabulary.forms(spellings[word], languages): CHARACTER_WEIGHT if len(word) == 1 else 1.0
        for word in telling
    }
    found = [(vocabulary.slots(forms), weight) for forms, weight in weights.items() if forms]
    return sorted(found, key=lambda term: len(term[0]))[:MAX_TERMS]


def _without_stop_words(said: list[str], languages: list[str], query: str) -> list[str]:
    # A capital in mid-sentence marks a name: Will, São Paulo, The Who.
    names = {fold(normalize(name)) for name in _NAME.findall(query, concurrent=False)}
    lists = [STOP_WORDS_OF_OTHER_SCRIPTS, *(STOP_WORDS[language] for language in languages)]
    return [word for word in said if word in names or not any(word in stops for stops in lists)]
