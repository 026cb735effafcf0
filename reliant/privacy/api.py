from typing import Any

from django.db.models import QuerySet
from django.http import StreamingHttpResponse
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from reliant.privacy import receipts
from reliant.privacy.downloads import person_download, receipts_download
from reliant.privacy.erasure import erase_person
from reliant.privacy.export import export_person
from reliant.privacy.models import Receipt
from reliant.privacy.preview import preview_erasure
from reliant.privacy.receipts import Actor
from reliant.privacy.serializers import PreviewSerializer, ReceiptSerializer
from reliant.projects.api import ProjectView
from reliant.projects.errors import Invalid
from reliant.projects.fields import Boolean, Identifier, present, validated
from reliant.projects.paging import PageQuery, PaginationSerializer, paginate


class PersonRequest(serializers.Serializer[Any]):
    end_user_id = Identifier(help_text="An end_user_id or a participant tag, compared exactly.")


class EraseRequest(PersonRequest):
    dry_run = Boolean(default=False, help_text="Only count what would be erased.")

    def to_internal_value(self, data: Any) -> Any:
        # A misspelled dry_run must not become a real erasure.
        if isinstance(data, dict) and (unknown := data.keys() - self.fields.keys()):
            problem = "Unknown field. This route takes end_user_id and dry_run."
            raise serializers.ValidationError({name[:80]: [problem] for name in sorted(unknown)})
        return super().to_internal_value(data)


class ReceiptLookup(PersonRequest, PageQuery):
    pass


class ReceiptList(serializers.Serializer[Any]):
    receipts = ReceiptSerializer(many=True)
    pagination = PaginationSerializer()


def _page(found: QuerySet[Receipt], query: dict[str, Any]) -> Response:
    page, pagination = paginate(found, query)
    return Response(present(ReceiptList, {"receipts": page, "pagination": pagination}))


class EraseView(ProjectView):
    def post(self, request: Request) -> Response:
        """Erase a person and return the receipt (202 while work remains), or count in a dry run."""
        if request.query_params:
            raise Invalid("query", "Send end_user_id and dry_run in the body.")
        body = validated(EraseRequest, request.data)
        if body["dry_run"]:
            preview = preview_erasure(self.project_id, body["end_user_id"])
            return Response(present(PreviewSerializer, preview))
        receipt = erase_person(self.project_id, body["end_user_id"], Actor.key(self.caller.key_id))
        status = 200 if receipt.completed_at else 202
        return Response(present(ReceiptSerializer, receipt), status=status)


class ExportView(ProjectView):
    def post(self, request: Request) -> StreamingHttpResponse:
        """Everything about a person, as one JSON document."""
        identifier = validated(PersonRequest, request.data)["end_user_id"]
        actor = Actor.key(self.caller.key_id)
        return person_download(export_person(self.project_id, identifier, actor))


class ReceiptsView(ProjectView):
    def get(self, request: Request) -> Response:
        """The project's receipts, newest first."""
        if "end_user_id" in request.query_params:
            raise Invalid("end_user_id", "Send it in the body of POST /privacy/receipts/lookup.")
        query = validated(PageQuery, request.query_params)
        return _page(receipts.receipts_of(self.project_id), query)


class ReceiptLookupView(ProjectView):
    def post(self, request: Request) -> Response:
        """The receipts about one person. A POST, so that no proxy logs the id."""
        body = validated(ReceiptLookup, request.data)
        return _page(receipts.receipts_for(self.project_id, body["end_user_id"]), body)


class ReceiptsExportView(ProjectView):
    def get(self, request: Request) -> StreamingHttpResponse:
        """Every receipt as JSON Lines, the file that replay_receipts reads."""
        return receipts_download(receipts.receipts_of(self.project_id))


class ReceiptView(ProjectView):
    def get(self, request: Request, receipt_id: str) -> Response:
        """One receipt."""
        receipt = receipts.find_receipt(self.project_id, receipt_id)
        return Response(present(ReceiptSerializer, receipt))
