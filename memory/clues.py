"""Tells, with no model, whether a text may say a fact. One telling word is enough.

A clue is the part of such a word that its other forms share. It errs towards a match, and knows no
synonyms or translations.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import regex

from memory.ranking.languages import STOP_WORDS, STOP_WORDS_OF_OTHER_SCRIPTS, likeliest
from memory.ranking.words import PHONE_DIGITS, fold, normalize

# Facts of every kind are told with these, so they do not tell one from another.
_COMMON = """
    live lives lived living move moved like likes liked love loves prefer prefers want wants need
    needs use uses take takes work works worked name named called call year years old new get got
    go goes went say says said yes user participant person favorite favourite
    mora moro mudou mudei gosta gosto trabalha trabalho chama chamo nome anos sim
    vive vivo mudó mudé gusta trabaja trabajo llama llamo nombre años
    habite aime travaille appelle nom ans oui abita abito piace lavora lavoro chiama chiamo anni
    wohnt wohne lebt lebe mag arbeitet arbeite heißt heiße jahre alt woont woon werkt werk heet
    живёт живу любит люблю работает работаю зовут лет года
    גר גרה אני אוהב אוהבת עובד עובדת של יש أنا يسكن أسكن يعيش أعيش يحب أحب يعمل أعمل في من على
    मैं में है हूँ हैं का की के से को मेरा मेरी रहता रहती
    저는 나는 제가 내가 삽니다 산다 살아요 있습니다 있다 있어요
    住 喜 欢 叫 养 一 只 岁 搬 私 僕 好
"""
_COMMON_WORDS = frozenset(fold(normalize(_COMMON)).split()) | STOP_WORDS_OF_OTHER_SCRIPTS

_LETTER = r"[\p{L}\p{M}]"
_UNBROKEN = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(
    rf"(?<han>\p{{Han}}+)|(?<grammar>\p{{Hiragana}}+)|(?<number>\d+)"
    rf"|(?<unbroken>[{_LETTER}&&[{_UNBROKEN}]]+)|[\p{{Katakana}}ー]+"
    rf"|[{_LETTER}--[\p{{Han}}\p{{Hiragana}}\p{{Katakana}}{_UNBROKEN}]]+",
    regex.V1,
)
_NAME = regex.compile(r"(?<=[\p{L}\p{N},] )\p{Lu}\p{L}+")
_GROUPING = re.compile(r"(?<=\d)[ .,()-]{1,2}(?=\d\d)")
# What Hebrew and Arabic attach before a word, Korean after it, and the commonest endings.
_AFFIX = regex.compile(
    r"^(?:[وبفك]?ال|لل|[وبلفكבהוכלמש])(?=...)|(?<=\p{Hangul})(?:에서|에|[은는이가을를])$"
    r"|(?<=...)s$|(?<=\p{Cyrillic}{3})[аеиоуыья]$"
)
_ALPHABETIC = regex.compile(r"[\p{Latin}\p{Cyrillic}\p{Greek}]")
_END = re.compile("(?:e?s)?(?![a-z])")
_UNBROKEN_CHARS = 4


def _plain(text: str) -> str:
    return fold(normalize(text))


class _Word(NamedTuple):
    clue: str
    # 2 for a word that tells, 1 for a letter or a small number, 0 for one that any fact may have.
    weight: int


def _pieces(run: str, length: int) -> list[str]:
    return [run[at : at + length] for at in range(max(1, len(run) - length + 1))]


def _stem(word: str) -> str:
    word = _AFFIX.sub("", word)
    if regex.match(r"\p{Hangul}", word):
        return word[:2]
    return word[: min(6, max(4, len(word) - 2))]


def _words(text: str) -> Iterator[_Word]:
    plain = _plain(text)
    found = list(_WORD.finditer(plain))
    languages = likeliest((word[0] for word in found), STOP_WORDS)
    common = _COMMON_WORDS.union(*(STOP_WORDS[language] for language in languages))
    common -= {_plain(name) for name in _NAME.findall(text)}
    for word in found:
        if word["han"]:
            telling = "".join(" " if each in common else each for each in word[0]).split()
            yield from (_Word(pair, 2) for run in telling for pair in _pieces(run, 2))
            yield _Word(word[0], 0)
        elif word["unbroken"]:
            yield from (_Word(piece, 2) for piece in _pieces(word[0], _UNBROKEN_CHARS))
        elif word["number"]:
            yield _Word(word[0], 2 if len(word[0].strip("0")) > 2 else 1)
        elif word["grammar"] or word[0] in common:
            yield _Word(word[0], 0)
        else:
            yield _Word(_stem(word[0]), 2 if len(word[0]) > 1 else 1)
    for number in re.findall(r"\d{3,}", _GROUPING.sub("", plain)):
        yield _Word(number[-PHONE_DIGITS:], 2)


def of_fact(text: str, quotes: Iterable[str] = (), corrected: str = "") -> set[str]:
    """The clues to a fact. Words that its correction keeps are none, if any others tell."""
    kept = {word.clue for word in _words(corrected)}
    clues = _best(text, kept) or set(_plain(text).split())
    for quote in quotes:
        # A quote may say more than the fact, so it counts only if it puts the fact otherwise.
        if found_in(quote, clues) != clues:
            clues = clues | ({word.clue for word in _words(quote) if word.weight == 2} - kept)
    return clues


def _best(text: str, kept: set[str]) -> set[str]:
    words = list(_words(text))
    telling = {word.clue for word in words if word.weight == 2}
    return (
        telling - kept
        or {word.clue for word in words if word.weight}
        or {word.clue for word in words}
    )


def _stands_in(text: str, clue: str) -> bool:
    """A short clue is inside too many other words. No pattern holds it, since `re` caches those."""
    if len(clue) >= (PHONE_DIGITS if clue.isdigit() else 5) or not (
        clue.isdigit() or _ALPHABETIC.match(clue)
    ):
        return True
    for before, after in pairwise(text.split(clue)):
        if clue.isdigit():
            stands = not (before[-1:].isdigit() or after[:1].isdigit())
        else:
            is_whole = len(clue) > 3 or not clue.isascii() or _END.match(after)
            stands = bool(is_whole and not _ALPHABETIC.match(before[-1:]))
        if stands:
            return True
    return False


def found_in(text: str, clues: Collection[str]) -> set[str]:
    plain = _plain(text)
    if any(clue.isdigit() for clue in clues):
        plain += "\n" + _GROUPING.sub("", plain)
    return {clue for clue in clues if clue in plain and _stands_in(plain, clue)}
