from collections.abc import Callable
from typing import Any

from django.db.models import QuerySet
from rest_framework import serializers

MAX_LIMIT = 100


class PageQuery(serializers.Serializer[Any]):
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


def paginate(
    rows: QuerySet[Any],
    query: dict[str, Any],
    *,
    total: int | None = None,
    ids_between: Callable[[int, int], list[Any]] | None = None,
) -> tuple[list[Any], dict[str, int]]:
    """One page of rows and its `pagination`. Give `total` and `ids_between` where known."""
    page, limit = query["page"], query["limit"]
    total = rows.count() if total is None else total
    start = (page - 1) * limit
    if start >= total:
        ids = []
    elif ids_between:
        ids = ids_between(start, start + limit)
    else:
        # Skipping over ids alone lets a far page be found in the index, without reading rows.
        ids = list(rows.values_list("pk", flat=True)[start : start + limit])
    # By id alone: given the filters too, SQLite may walk their index instead.
    by_id = rows.order_by()
    by_id.query.clear_where()
    found = by_id.in_bulk(ids)
    pagination = {"page": page, "limit": limit, "total": total, "pages": -(-total // limit)}
    return [found[pk] for pk in ids if pk in found], pagination
