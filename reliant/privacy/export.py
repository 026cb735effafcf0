"""Everything about a person as one JSON document, written while it is read.

It is read a page at a time with no transaction, so a slow download holds up neither writers nor an
erasure. If the person is erased meanwhile, it breaks off and its receipt stays incomplete.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from django.db.models import Prefetch, QuerySet
from django.utils import timezone

from memory.api.threads import ThreadSerializer, TurnSerializer
from pals.models import MemoryTag, StoreSource, TagSource
from reliant.lib import jsontext, sql
from reliant.privacy import export_shapes as shapes
from reliant.privacy.batches import read_in_pages
from reliant.privacy.holdings import all_counts, rows_of
from reliant.privacy.models import Action, Receipt
from reliant.privacy.receipts import Actor, open_receipt, receipts_for
from reliant.privacy.serializers import ReceiptSummary
from reliant.privacy.subjects import Subject, find_subject
from reliant.projects.errors import Conflict
from reliant.projects.fields import present
from reliant.projects.models import EndUser
from schemas.serializers import ExecutionSerializer

_CHUNK_CHARS = 64 * 1024


class Export(NamedTuple):
    receipt: Receipt
    # UTF-8. The receipt is completed when the last one has been read.
    chunks: Iterator[bytes]

    @property
    def filename(self) -> str:
        return f"reliant-export-{self.receipt.pk}.json"


def export_person(project_id: int, identifier: str, actor: Actor) -> Export:
    """Raises NotFound at once, before any of the document is written."""
    subject = find_subject(project_id, identifier)
    receipt = open_receipt(project_id, identifier, Action.EXPORT, actor, counts=all_counts({}))
    return Export(receipt, _Document(subject, identifier, receipt).chunks())


def _json(value: Any) -> Iterator[str]:
    """JSON in pieces. An iterator is written as an array, an item to a line, as it is consumed."""
    if isinstance(value, Iterator):
        yield "["
        for index, item in enumerate(value):
            yield ",\n" if index else "\n"
            yield from _json(item)
        yield "]"
    elif isinstance(value, dict) and any(isinstance(each, Iterator) for each in value.values()):
        for index, (key, member) in enumerate(value.items()):
            yield f"{',' if index else '{'}{jsontext.dumps(key)}:"
            yield from _json(member)
        yield "}"
    else:
        yield jsontext.dumps(value)


class _Document:
    def __init__(self, subject: Subject, identifier: str, receipt: Receipt) -> None:
        self.subject, self.identifier, self.receipt = subject, identifier, receipt
        self.counts: Counter[str] = Counter()

    def chunks(self) -> Iterator[bytes]:
        pieces: list[str] = []
        size = 0
        for piece in _json(self._sections()):
            if size >= _CHUNK_CHARS:
                self._check_not_erased()
                yield "".join(pieces).encode()
                pieces, size = [], 0
            pieces.append(piece)
            size += len(piece)
        self._check_not_erased()
        self.receipt.counts, self.receipt.completed_at = all_counts(self.counts), timezone.now()
        with sql.atomic():
            self.receipt.save(update_fields=["counts", "completed_at"])
        sql.release_connection()
        yield "".join([*pieces, "\n"]).encode()

    def _check_not_erased(self) -> None:
        subject = self.subject
        row = EndUser.objects.filter(pk=subject.person_id, erased_at=None)
        tags = MemoryTag.objects.filter(pk__in=subject.named_tags, owner__erased_at=None)
        still_there = row.exists() or tags.exists()
        sql.release_connection()
        if not still_there:
            raise Conflict("The person was erased during the export, so it is incomplete.")

    def _read(self, name: str, rows: QuerySet[Any], date: str = "created_at") -> Iterator[Any]:
        for row in read_in_pages(rows, date):
            self.counts[name] += 1
            yield row

    def _held(self, name: str, *related: Any) -> Iterator[Any]:
        for rows in rows_of(name, self.subject):
            yield from self._read(name, rows.prefetch_related(*related))

    def _their_sources(self, source: type[StoreSource | TagSource]) -> Any:
        """Someone else may have said the same, and those words are not for this person to see."""
        theirs = source.objects.filter(conversation__in=self.subject.conversation_ids())
        return Prefetch("sources", theirs.order_by("said_at", "pk"))

    def _sections(self) -> dict[str, Any]:
        subject = self.subject
        person = EndUser.objects.filter(pk=subject.person_id).first()
        heading = {
            "end_user_id": self.identifier,
            "first_seen_at": person and person.created_at,
            "receipt": self.receipt,
        }
        shared = self._held(
            "shared_tag_memories", "bucket", "migrations__pal", self._their_sources(TagSource)
        )
        receipts = receipts_for(subject.project_id, self.identifier).exclude(pk=self.receipt.pk)
        return {
            **present(shapes.Heading, heading),
            "threads": self._threads(),
            "executions": _each(ExecutionSerializer, self._held("executions", "version__schema")),
            "conversations": self._conversations(),
            "stores": self._stores(),
            "tags": self._tags(),
            "shared_tag_memories": _each(shapes.SharedMemory, shared),
            "callbacks": _each(shapes.Callback, self._held("callbacks")),
            "stored_replies": _each(shapes.StoredReply, self._held("stored_replies")),
            "earlier_receipts": _each(ReceiptSummary, read_in_pages(receipts)),
        }

    def _threads(self) -> Iterator[dict[str, Any]]:
        for thread in self._held("threads", "end_user", "schema__latest"):
            turns = _each(TurnSerializer, self._read("turns", thread.turns.all()))
            yield {**present(ThreadSerializer, thread), "turns": turns}

    def _conversations(self) -> Iterator[dict[str, Any]]:
        for conversation in self._held("conversations", "pal", "tags", "learnings"):
            messages = _each(shapes.Message, self._read("messages", conversation.messages.all()))
            yield {**present(shapes.Conversation, conversation), "messages": messages}

    def _stores(self) -> Iterator[dict[str, Any]]:
        for store in self._held("stores", "pal"):
            facts = store.facts.prefetch_related(self._their_sources(StoreSource))
            yield {
                **present(shapes.Store, store),
                "pins": _each(shapes.Pin, self._read("pins", store.pins.all())),
                "facts": _each(shapes.Fact, self._read("facts", facts, "said_at")),
            }

    def _tags(self) -> Iterator[dict[str, Any]]:
        for tag in self._held("tags"):
            rows = tag.facts.prefetch_related("migrations__pal", self._their_sources(TagSource))
            memories = _each(shapes.TagMemory, self._read("tag_memories", rows, "said_at"))
            yield {**present(shapes.Tag, tag), "memories": memories}


def _each(serializer: Any, rows: Iterable[Any]) -> Iterator[dict[str, Any]]:
    return (present(serializer, row) for row in rows)
