"""Lists: which rows a page has, and a reply that holds only a few large rows at a time."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from django.db.models import QuerySet
from django.db.models.functions import Length
from django.http import HttpResponseBase, StreamingHttpResponse
from rest_framework import serializers
from rest_framework.response import Response

from reliant.lib import jsontext, sql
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
    # The columns that can be as large as a request.
    large: Sequence[str] = ()

    def read(self, ids: list[Any]) -> list[Any]:
        found = self.source.in_bulk(ids)
        return [found[pk] for pk in ids if pk in found]

    def batches(self, ids: list[Any]) -> Iterator[list[Any]]:
        for start in range(0, len(ids), MAX_LIMIT):
            some = ids[start : start + MAX_LIMIT]
            sizes, batch, chars = self._sizes(some), list[Any](), 0
            for pk in some:
                if batch and chars + sizes.get(pk, 0) > BATCH_CHARS:
                    yield batch
                    batch, chars = [], 0
                batch.append(pk)
                chars += sizes.get(pk, 0)
            yield batch

    def _sizes(self, ids: list[Any]) -> dict[Any, int]:
        if not self.large:
            return {}
        found = self.source.filter(pk__in=ids).values_list("pk", *map(Length, self.large))
        return {pk: sum(filter(None, lengths)) for pk, *lengths in found}


def list_reply(
    serializer: type[serializers.Serializer[Any]], key: str, rows: Rows, ids: list[Any], **rest: Any
) -> HttpResponseBase:
    """The rows under `key`, and `rest` beside them. Streamed if they are more than one batch."""

    def shown(batch: list[Any]) -> dict[str, Any]:
        return present(serializer, {key: rows.read(batch), **rest})

    batches = rows.batches(ids)
    first = list(islice(batches, 2))
    if len(first) < 2:
        return Response(shown(ids))

    def chunks() -> Iterator[bytes]:
        opening, _, closing = jsontext.dumps(shown([])).partition("[]")
        yield f"{opening}[".encode()
        separator = ""
        for batch in chain(first, batches):
            items = jsontext.dumps(shown(batch)[key])[1:-1]
            # The client may be slow to take them.
            sql.release_connection()
            if items:
                yield f"{separator}{items}".encode()
                separator = ","
        yield f"]{closing}".encode()

    sql.release_connection()
    return StreamingHttpResponse(chunks(), content_type="application/json")
