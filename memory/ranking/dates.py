"""The days, months and years that a query names."""

import re
from typing import NamedTuple

from memory.ranking.words import fold, normalize

# English, Portuguese, Spanish, French, German, Italian, Dutch, and Russian in three cases.
_MONTH_NAMES = (
    "january jan janeiro enero janvier januar gennaio januari январь января январе",
    "february feb fevereiro febrero février februar febbraio februari февраль февраля феврале",
    "march mar março marzo mars märz maart март марта марте",
    "april apr abril avril aprile апрель апреля апреле",
    "may maio mayo mai maggio mei май мая мае",
    "june jun junho junio juin juni giugno июнь июня июне",
    "july jul julho julio juillet juli luglio июль июля июле",
    "august aug agosto août augustus август августа августе",
    "september sep sept setembro septiembre septembre settembre сентябрь сентября сентябре",
    "october oct outubro octubre octobre oktober ottobre октябрь октября октябре",
    "november nov novembro noviembre novembre ноябрь ноября ноябре",
    "december dec dezembro diciembre décembre dezember dicembre декабрь декабря декабре",
)
_MONTHS = {fold(name): n for n, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_CHINESE_MONTHS = "一 二 三 四 五 六 七 八 九 十 十一 十二".split()  # noqa: SIM905
# May, Marco, Julio and April are not always months: alone, one must follow a word such as these.
_BEFORE_A_MONTH = frozenset(
    {"in", "of", "during", "last", "since", "from", "early", "mid", "late"}
    | {"em", "en", "de", "im", "a", "в"}
)

_YEAR = r"(?:19|20)\d\d"
_ISO = re.compile(rf"(?<![\w-])({_YEAR})[-/](\d\d?)(?:[-/](\d\d?))?(?![\d-])")
_NUMERIC = re.compile(rf"(?<![\d./-])(\d\d?)[./-](\d\d?)[./-]({_YEAR})(?!\d)")
_EAST_ASIAN = re.compile(
    rf"(?:({_YEAR}) ?[年년] ?)?(\d\d?|十[一二]?|[一二三四五六七八九]) ?[月월]"
    r"(?: ?(\d\d?) ?[日号일])?"
)
_WRITTEN = re.compile(
    r"(?:\b(\d\d?)(?:st|nd|rd|th|er|o|\.)? (?:of |de )?)?"
    rf"\b({'|'.join(_MONTHS)})\b\.?"
    r"(?: (\d\d?)(?:st|nd|rd|th)?\b)?"
    rf"(?:,? ?(?:of |del? )?({_YEAR})\b)?"
)
_LONE_YEAR = re.compile(rf"(?<![^\s\u3000-\u9fff(])({_YEAR})(?![-./]?[0-9a-z])")

MAX_PERIODS = 8


class Period(NamedTuple):
    """A calendar period. Zero stands for any: `Period(0, 5, 0)` is every May."""

    year: int
    month: int = 0
    day: int = 0


def periods(query: str) -> list[Period]:
    """The periods named. A day brings its month, since things are told before and after."""
    text = fold(normalize(query))
    dates = _written(text) + _in_digits(text)
    found = [Period(y, m, day) for y, m, d in dates if 1 <= m <= 12 and d <= 31 for day in (0, d)]
    found = found or [Period(int(year)) for year in _LONE_YEAR.findall(text)]
    return list(dict.fromkeys(found))[:MAX_PERIODS]


def _written(text: str) -> list[Period]:
    found = []
    for match in _WRITTEN.finditer(text):
        day_before, name, day_after, year = match.groups()
        day = day_before or day_after
        word_before = text[: match.start()].rsplit(maxsplit=1)[-1:]
        if day or year or _BEFORE_A_MONTH.intersection(word_before):
            found.append(Period(int(year or 0), _MONTHS[name], int(day or 0)))
    return found


def _in_digits(text: str) -> list[Period]:
    found = [Period(int(y), int(m), int(d or 0)) for y, m, d in _ISO.findall(text)]
    for first, second, year in _NUMERIC.findall(text):
        # 3/4/2025 is in March or in April, depending on who wrote it.
        found += [Period(int(year), int(m), int(d)) for m, d in ((first, second), (second, first))]
    for year, month, day in _EAST_ASIAN.findall(text):
        number = int(month) if month.isdigit() else _CHINESE_MONTHS.index(month) + 1
        found.append(Period(int(year or 0), number, int(day or 0)))
    return found
