from typing import Any

from django.db.models import QuerySet
from django.http import HttpResponseBase, StreamingHttpResponse
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from reliant.privacy import receipts
from reliant.privacy.consent import set_consent
from reliant.privacy.downloads import person_download, receipts_download
from reliant.privacy.erasure import erase_person
from reliant.privacy.export import export_person
from reliant.privacy.models import Receipt
from reliant.privacy.preview import preview_erasure
from reliant.privacy.receipts import Actor
from reliant.privacy.serializers import PreviewSerializer, ReceiptSerializer
from reliant.projects.api import ProjectView, takes
from reliant.projects.errors import NotFound
from reliant.projects.fields import Boolean, Fields, Identifier, Shape, present
from reliant.projects.paging import (
    PageQuery,
    PaginationSerializer,
    Rows,
    list_reply,
    paginate,
)


class PersonRequest(Shape):
    end_user_id = Identifier(help_text="An end_user_id or a participant tag, compared exactly.")


class EraseRequest(PersonRequest):
    dry_run = Boolean(default=False, help_text="Only count what would be erased.")
    memory = Boolean(
        default=True, help_text="False also turns memory off. True leaves their choice as it is."
    )


class ConsentRequest(PersonRequest):
    advice = {"erase": 'To do both, send "memory": false to POST /privacy/erase.'}

    memory = Boolean(help_text="False: their calls are answered, with nothing read or stored.")


class ReceiptQuery(PageQuery):
    advice = {"end_user_id": "Send it in the body of POST /privacy/receipts/lookup."}


class ReceiptLookup(PersonRequest, PageQuery):
    pass


class ReceiptList(serializers.Serializer[Any]):
    receipts = ReceiptSerializer(many=True)
    pagination = PaginationSerializer()


def _page(found: QuerySet[Receipt], query: Fields) -> HttpResponseBase:
    ids, pagination = paginate(found, query)
    rows = Rows(Receipt.objects.all(), large=("unattributed",))
    return list_reply(ReceiptList, "receipts", rows, ids, pagination=pagination)


class EraseView(ProjectView):
    @takes(body=EraseRequest)
    def post(self, request: Request, body: Fields) -> Response:
        """Erase a person and return the receipt (202 while work remains), or count in a dry run."""
        if body["dry_run"]:
            preview = preview_erasure(self.project_id, body["end_user_id"])
            return Response(present(PreviewSerializer, preview))
        actor, opt_out = Actor.key(self.caller.key_id), not body["memory"]
        try:
            receipt = erase_person(self.project_id, body["end_user_id"], actor, opt_out=opt_out)
        except NotFound as nobody:
            if opt_out:
                nobody.message += " Nothing was changed. To turn memory off, POST /privacy/consent."
            raise
        status = 200 if receipt.completed_at else 202
        return Response(present(ReceiptSerializer, receipt), status=status)


class ConsentView(ProjectView):
    @takes(body=ConsentRequest)
    def post(self, request: Request, body: Fields) -> Response:
        """Turn a person's memory off or on again, and return the receipt."""
        actor = Actor.key(self.caller.key_id)
        receipt = set_consent(self.project_id, body["end_user_id"], body["memory"], actor)
        return Response(present(ReceiptSerializer, receipt))


class ExportView(ProjectView):
    @takes(body=PersonRequest)
    def post(self, request: Request, body: Fields) -> StreamingHttpResponse:
        """Everything about a person, as one JSON document."""
        actor = Actor.key(self.caller.key_id)
        return person_download(export_person(self.project_id, body["end_user_id"], actor))


class ReceiptsView(ProjectView):
    @takes(query=ReceiptQuery)
    def get(self, request: Request, query: Fields) -> HttpResponseBase:
        """The project's receipts, newest first."""
        return _page(receipts.receipts_of(self.project_id), query)


class ReceiptLookupView(ProjectView):
    @takes(body=ReceiptLookup)
    def post(self, request: Request, body: Fields) -> HttpResponseBase:
        """The receipts about one person. A POST, so that no proxy logs the id."""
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
