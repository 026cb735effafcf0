"""Exports as HTTP responses, for the API and the dashboard alike."""

from collections.abc import Iterator

from django.db.models import QuerySet
from django.http import StreamingHttpResponse

from reliant.privacy.export import Export
from reliant.privacy.models import Receipt
from reliant.privacy.receipt_file import export_receipts


def _download(chunks: Iterator[bytes], content_type: str, filename: str) -> StreamingHttpResponse:
    headers = {
        "Content-Disposition": f'attachment; filename="{filename}"',
        "Cache-Control": "no-store",
    }
    return StreamingHttpResponse(chunks, content_type=content_type, headers=headers)


def person_download(export: Export) -> StreamingHttpResponse:
    return _download(export.chunks, "application/json", export.filename)


def receipts_download(receipts: QuerySet[Receipt]) -> StreamingHttpResponse:
    return _download(export_receipts(receipts), "application/jsonl", "reliant-receipts.jsonl")
