"""Picks the turns of a long thread that are worth indexing first, while its index is not ready."""

import re
import time
from collections import Counter
from collections.abc import Iterator

from memory.ranking.query import stems_to_scan
from memory.search import turn_rows
from memory.search.turn_rows import Row

FIRST_PAGE_TURNS = 200
PAGE_TURNS = 1000
# For the latest turns, and again for the older ones that are picked.
MAX_CHARS = 150_000
# A word that is in more turns than this tells little, and its older ones are passed over.
TURNS_PER_WORD = 20

_SET_FIELD = re.compile(r'"(\w+)":(?!null|""|\[\])')


def likely_turns(thread_id: str, query: str, deadline: float) -> list[Row]:
    """Oldest first: the latest, those with a word of the query, and the last to set each field.

    It reads backwards as far as it gets by the deadline, many times faster than indexing does.
    """
    stems, picked = stems_to_scan(query), list[Row]()
    uses, fields, chars = Counter[str](), set[str](), 0
    for row in _latest_first(thread_id, deadline):
        text = f"{row.input}\n{row.output}".lower()
        found = [stem for stem in stems if stem in text]
        sets = _SET_FIELD.findall(row.output) if row.is_json else []
        if (
            (chars < MAX_CHARS and len(picked) < FIRST_PAGE_TURNS)
            or found
            or not fields.issuperset(sets)
        ):
            picked.append(row)
            fields.update(sets)
            uses.update(found)
            stems = [stem for stem in stems if uses[stem] < TURNS_PER_WORD]
            if (chars := chars + row.chars) > 2 * MAX_CHARS:
                break
    return picked[::-1]


def _latest_first(thread_id: str, deadline: float) -> Iterator[Row]:
    place, limit = turn_rows.END, FIRST_PAGE_TURNS
    while page := turn_rows.before(thread_id, place, limit):
        yield from page
        if time.monotonic() > deadline:
            return
        place, limit = page[-1].place, PAGE_TURNS
