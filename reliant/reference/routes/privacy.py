"""An export is streamed a part at a time, so the shape of the whole is given here."""

from drf_spectacular.utils import PolymorphicProxySerializer

from memory.api.threads import ThreadSerializer, TurnSerializer
from reliant.privacy import api
from reliant.privacy import export_shapes as shapes
from reliant.privacy.serializers import PreviewSerializer, ReceiptSerializer, ReceiptSummary
from reliant.projects.paging import PageQuery
from reliant.reference.route import Reply, Route, Subject
from reliant.reference.samples import END_USER
from schemas.serializers import ExecutionSerializer


class ExportedThread(ThreadSerializer):
    turns = TurnSerializer(many=True)


class ExportedConversation(shapes.Conversation):
    messages = shapes.Message(many=True)


class ExportedStore(shapes.Store):
    pins = shapes.Pin(many=True)
    facts = shapes.Fact(many=True)


class ExportedProfile(shapes.Profile):
    pins = shapes.Pin(many=True)
    facts = shapes.Fact(many=True)
    summaries = shapes.Summary(many=True)


class ExportedTag(shapes.Tag):
    memories = shapes.TagMemory(many=True)


class Export(shapes.Heading):
    threads = ExportedThread(many=True)
    executions = ExecutionSerializer(many=True)
    conversations = ExportedConversation(many=True)
    stores = ExportedStore(many=True)
    profile = ExportedProfile(allow_null=True)
    tags = ExportedTag(many=True)
    deleted_tags = shapes.DeletedTag(many=True)
    shared_tag_memories = shapes.SharedMemory(many=True)
    model_calls = ExecutionSerializer(many=True, help_text="PALs' replies and learning.")
    deleted_memories = shapes.DeletedMemory(many=True)
    withheld_turns = shapes.WithheldTurn(many=True)
    embeddings = shapes.Embeddings(many=True)
    callbacks = shapes.Callback(many=True)
    tool_loops = shapes.ToolLoop(many=True)
    stored_replies = shapes.StoredReply(many=True)
    keys = shapes.BoundKey(many=True)
    earlier_receipts = ReceiptSummary(many=True)


_ERASED = PolymorphicProxySerializer("Erasure", [ReceiptSerializer, PreviewSerializer], None)
_PERSON = {"end_user_id": END_USER}
_OPTING_OUT = {"end_user_id": "user-456", "memory": False}
_NOBODY = {404: "The project holds nothing about this person."}

PRIVACY = Subject(
    "Privacy",
    "Erase or export everything about one person, or turn their memory off. Each leaves a "
    "receipt that does not name them.",
    [
        Route(
            "POST /privacy/export",
            "export_person",
            {200: Export, **_NOBODY},
            body=api.PersonRequest,
            examples={"A person": _PERSON},
        ),
        Route(
            "POST /privacy/erase",
            "erase_person",
            {
                200: Reply("The receipt or, in a dry run, the counts.", _ERASED),
                202: Reply("The background is finishing it. Poll the receipt.", ReceiptSerializer),
                **_NOBODY,
            },
            body=api.EraseRequest,
            examples={"A dry run": {**_PERSON, "dry_run": True}, "For good": _PERSON},
            note="This cannot be undone, so unknown fields are refused here.",
        ),
        Route(
            "POST /privacy/consent",
            "set_consent",
            {200: ReceiptSerializer},
            body=api.ConsentRequest,
            examples={"On again": {**_PERSON, "memory": True}, "Off": _OPTING_OUT},
            note="It works for any id, also one that has been erased or has not been used yet. "
            "What is already stored stays until it is erased.",
        ),
        Route("GET /privacy/receipts", "list_receipts", {200: api.ReceiptList}, query=PageQuery),
        Route(
            "POST /privacy/receipts/lookup",
            "look_up_receipts",
            {200: api.ReceiptList},
            body=api.ReceiptLookup,
            examples={"A person": _PERSON},
        ),
        Route(
            "GET /privacy/receipts/export",
            "export_receipts",
            {200: Reply("A receipt to a line.", bytes, media_type="application/jsonl")},
        ),
        Route("GET /privacy/receipts/{receipt_id}", "get_receipt", {200: ReceiptSerializer}),
    ],
)
