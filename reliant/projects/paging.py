"""Lists: which rows a page has, and a reply that holds only a few large rows at a time."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from django.db.models import QuerySet
from django.db.models.functions import Length
from django.http import HttpResponse, HttpResponseBase, StreamingHttpResponse
from rest_framework import serializers
from rest_framework.response import Response

from reliant.lib import json_stream, sql
from reliant.lib.rows import fitting, in_order
from reliant.projects.fields import Shape, present

MAX_LIMIT = 100
# Rows are read together until their large columns add up to this.
BATCH_CHARS = 1_000_000


class PageQuery(Shape):
    page = serializers.IntegerField(default=1, help_text="From 1.")
    limit = serializers.IntegerField(default=20, help_text=f"Clamped to 1 to {MAX_LIMIT}.")

    def validate_page(self, page: int) -> int:
        return max(page, 1)

    def validate_limit(self, limit: int) -> int:
        return min(max(limit, 1), MAX_LIMIT)


class PaginationSerializer(serializers.Serializer[Any]):
    page = serializers.IntegerField()
    limit = serializers.IntegerField()
    total = serializers.IntegerField()
    pages = serializers.IntegerField()


class Page(NamedTuple):
    ids: list[Any]
    pagination: dict[str, int]


def ids_of(rows: QuerySet[Any]) -> list[Any]:
    return list(rows.values_list("pk", flat=True))


def paginate(
    rows: QuerySet[Any],
    query: dict[str, Any],
    *,
    total: int | None = None,
    ids_between: Callable[[int, int], list[Any]] | None = None,
) -> Page:
    """Give `total` and `ids_between` where they are known without counting or skipping rows."""
    page, limit = query["page"], query["limit"]
    total = rows.count() if total is None else total
    start = (page - 1) * limit
    if start >= total:
        ids = []
    elif ids_between:
        ids = ids_between(start, start + limit)
    else:
        # Skipping over ids alone lets a far page be found in the index, without reading rows.
        ids = ids_of(rows[start : start + limit])
    return Page(ids, {"page": page, "limit": limit, "total": total, "pages": -(-total // limit)})


class Rows(NamedTuple):
    """How a list's rows are read, once their ids are known."""

    # Without the list's filters: given those too, SQLite may walk their index instead.
    source: QuerySet[Any]
    # The columns that can be as large as a request. They may be those of related rows.
    large: Sequence[str] = ()

    def read(self, ids: list[Any]) -> list[Any]:
        return in_order(self.source, ids)

    def each(self, ids: list[Any]) -> Iterator[Any]:
        return _each_of(self.batches(ids), self.read)

    def batches(self, ids: list[Any]) -> Iterator[list[Any]]:
        for start in range(0, len(ids), MAX_LIMIT):
            some = ids[start : start + MAX_LIMIT]
            sizes = self._sizes(some)
            yield from fitting(((pk, sizes[pk]) for pk in some), BATCH_CHARS)

    def _sizes(self, ids: list[Any]) -> Counter[Any]:
        sizes: Counter[Any] = Counter()
        if self.large:
            found = self.source.filter(pk__in=ids).values_list("pk", *map(Length, self.large))
            for pk, *lengths in found:
                sizes[pk] += sum(filter(None, lengths))
        return sizes


def _each_of(batches: Iterable[list[Any]], read: Callable[[list[Any]], list[Any]]) -> Iterator[Any]:
    for batch in batches:
        items = read(batch)
        # The client may be slow to take them.
        sql.release_connection()
        yield from items


def json_reply(document: dict[str, Any]) -> HttpResponseBase:
    """Its generators become arrays. It is streamed if it is large."""
    sized = ((piece, len(piece)) for piece in json_stream.pieces(document))
    chunks = ("".join(group).encode() for group in fitting(sized, BATCH_CHARS))
    first = list(islice(chunks, 2))
    if len(first) < 2:
        return HttpResponse(first, content_type="application/json")
    sql.release_connection()
    return StreamingHttpResponse(chain(first, chunks), content_type="application/json")


def list_reply(
    serializer: type[serializers.Serializer[Any]], key: str, rows: Rows, ids: list[Any], **rest: Any
) -> HttpResponseBase:
    """The rows under `key`, and `rest` beside them."""

    def shown(some: list[Any]) -> dict[str, Any]:
        return present(serializer, {key: rows.read(some), **rest})

    batches = list(rows.batches(ids))
    if len(batches) < 2:
        return Response(shown(ids))
    return json_reply({**shown([]), key: _each_of(batches, lambda batch: shown(batch)[key])})
