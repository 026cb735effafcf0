"""Reads the dates in files that people bring."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from dateutil import parser

MAX_DATE_CHARS = 100

_NOT_A_DATE = "is not a date. Write it like 2025-03-31T14:05:00Z."
_YEAR = re.compile(r"(?<![\d+:])\d{4}(?!\d)")
# dateutil reads "GMT+1" the POSIX way, as an hour behind.
_ZONE_WORDS = re.compile(r"(?:GMT|UTC)(?=[+-])|\(.*\)$")
_WORDS = parser.parserinfo()


def parse_time(value: Any) -> datetime:
    """A date in any spelling that has one meaning, or a Unix time. With no zone, it is in UTC.

    Otherwise raises `ValueError`, with a sentence for the user.
    """
    text = str(value).strip()
    try:
        moment = _moment(text) if len(text) <= MAX_DATE_CHARS else None
        if moment is not None:
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (OverflowError, parser.ParserError):
        pass
    raise ValueError(f"{text[:MAX_DATE_CHARS]!r} {_NOT_A_DATE}")


def _moment(text: str) -> datetime | None:
    if re.fullmatch(r"\d{9,10}(\.\d+)?", text):
        return datetime.fromtimestamp(float(text), UTC)
    if re.fullmatch(r"\d{12,13}", text):
        return datetime.fromtimestamp(int(text) / 1000, UTC)
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    if not _YEAR.search(text):
        return None

    def zone(name: str | None, offset: int | None) -> int | None:
        if name and offset is None:
            raise ValueError(f"{text!r} has an unclear time zone. Give an offset, like +01:00.")
        return offset

    plain = _ZONE_WORDS.sub("", text)
    moment = parser.parse(plain, tzinfos=zone)
    if not _has_day_and_month(re.sub(r"\d", "1", plain)):
        return None
    could_swap = moment.day <= 12 and moment.day != moment.month and not _YEAR.match(text)
    if could_swap and not any(map(_WORDS.month, re.findall("[A-Za-z]+", plain))):
        raise ValueError(f"{text!r} could have the day or the month first. Write it as YYYY-MM-DD.")
    return moment


@lru_cache(maxsize=1000)
def _has_day_and_month(spelling: str) -> bool:
    """Parsing is slow, so this takes a date with 1 for every digit: a file has few of those."""
    # What a date leaves out comes from the default, so a second default shows it.
    first, second = (
        parser.parse(spelling, default=datetime.fromisoformat(default), ignoretz=True)
        for default in ("2000-01-01", "2004-03-15")
    )
    return first == second
