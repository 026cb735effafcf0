"""Whom the operator may have meant by an id that matches nobody. Only ever a suggestion."""

import heapq
import unicodedata

import regex
from django.db import connection
from django.db.models.functions import Length
from rapidfuzz import process
from rapidfuzz.distance import OSA

from reliant.lib.rows import in_order
from reliant.projects.models import EndUser

_CHUNK = 10_000
# No id contains NUL, so it can separate many that are simplified in one go.
_SEPARATOR = "\0"
_ASCII_NOISE = bytes(code for code in range(1, 128) if not chr(code).isalnum())
_NOISE = regex.compile(r"[\p{M}\p{P}\p{Z}\p{Cf}]+")


def _plain(text: str) -> str:
    """Without letter case, accents, spacing and punctuation."""
    if not text.isascii():
        text = _NOISE.sub("", unicodedata.normalize("NFKD", text))
    return text.casefold().encode(errors="replace").translate(None, _ASCII_NOISE).decode()


def near_matches(project_id: int, identifier: str, limit: int = 5) -> list[EndUser]:
    """The project's people whose ids differ by case, spacing, punctuation or a small typo.

    The closest come first. Someone with exactly this id is left out.
    """
    wanted = _plain(identifier)
    if not wanted:
        return []
    typos = min(len(wanted) // 4, 2)
    people = EndUser.objects.filter(project_id=project_id, erased_at=None).exclude(identifier="")
    candidates = people.alias(size=Length("identifier")).filter(size__lte=2 * len(identifier) + 16)
    best: list[tuple[int, int, int]] = []
    # Straight from the cursor: the ORM's work for each row would be most of the time.
    with connection.chunked_cursor() as cursor:
        cursor.execute(*candidates.values_list("pk", "identifier").query.sql_with_params())
        while rows := cursor.fetchmany(_CHUNK):
            plain = _plain(_SEPARATOR.join([row[1] for row in rows])).split(_SEPARATOR)
            close = process.extract(
                wanted, plain, scorer=OSA.distance, score_cutoff=typos, limit=None
            )
            best += [
                (int(distance), OSA.distance(identifier, rows[at][1]), rows[at][0])
                for _, distance, at in close
                if rows[at][1] != identifier
            ]
            best = heapq.nsmallest(limit, best)
    return in_order(people, [pk for _, _, pk in best])
