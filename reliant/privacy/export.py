"""Everything about a person as one JSON document, written while it is read.

It is read a page at a time with no transaction, so a slow download holds up neither writers nor an
erasure. If the person is erased meanwhile, it breaks off and its receipt stays incomplete.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

from django.db.models import Count, Prefetch
from django.utils import timezone

from memory.api.threads import ThreadSerializer, TurnSerializer
from memory.facts import sources_to_show
from memory.models import (
    ConversationThread,
    ImportMark,
    MemoryStore,
    MemoryTag,
    RecentTurn,
    StoreFact,
    TagMemory,
    Turn,
    Withheld,
)
from memory.models.vectors import VECTORS
from memory.recent_turns import Block
from pals.models import MigratedMemory, Pal
from reliant.lib import json_stream, sql
from reliant.lib.rows import fitting
from reliant.privacy import export_shapes as shapes
from reliant.privacy.batches import PAGE_CHARS, each_row, pages, with_lengths
from reliant.privacy.deleted_memories import deleted_memories
from reliant.privacy.holdings import all_counts, bound_keys, model_calls, rows_of
from reliant.privacy.models import Action, Receipt
from reliant.privacy.receipts import Actor, open_receipt, receipts_for
from reliant.privacy.serializers import ReceiptSummary
from reliant.privacy.subjects import Subject, find_subject
from reliant.privacy.unattributed import find_leftovers, named
from reliant.projects.errors import Conflict
from reliant.projects.fields import present
from reliant.projects.models import DeletedTag, EndUser
from schemas.models import SchemaVersion
from schemas.serializers import ExecutionSerializer

_CHUNK_CHARS = 256 * 1024
_TURNS_A_PAGE = 1000
_VERSIONS_KEPT = 16


class Export(NamedTuple):
    receipt: Receipt
    # UTF-8. The receipt is completed when the last one has been read.
    chunks: Iterator[bytes]

    @property
    def filename(self) -> str:
        return f"reliant-export-{self.receipt.pk}.json"


def export_person(
    project_id: int,
    identifier: str,
    actor: Actor,
    *,
    read_only: bool = False,
    receipt: Receipt | None = None,
) -> Export:
    """Raises NotFound at once, before any of the document is written.

    With `read_only` the receipt is not stored, and has no id. Give the `receipt` of an export
    that is being fetched again.
    """
    subject = find_subject(project_id, identifier)
    fields = {"counts": all_counts({}), "unattributed": find_leftovers(subject, identifier)}
    if read_only:
        receipt = Receipt(id="", project_id=project_id, **fields)
    elif receipt is None:
        receipt = open_receipt(project_id, identifier, Action.EXPORT, actor, **fields)
    return Export(receipt, _Document(subject, identifier, receipt).chunks())


class _Document:
    def __init__(self, subject: Subject, identifier: str, receipt: Receipt) -> None:
        self.subject, self.identifier, self.receipt = subject, identifier, receipt
        self.counts: Counter[str] = Counter()

    def chunks(self) -> Iterator[bytes]:
        pieces: list[str] = []
        size = 0
        for piece in json_stream.pieces(self._sections(), gap="\n"):
            if size >= _CHUNK_CHARS:
                self._check_not_erased()
                yield "".join(pieces).encode()
                pieces, size = [], 0
            pieces.append(piece)
            size += len(piece)
        self._check_not_erased()
        self.receipt.counts, self.receipt.completed_at = all_counts(self.counts), timezone.now()
        if self.receipt.pk:
            with sql.atomic():
                self.receipt.save(update_fields=["counts", "completed_at"])
        sql.release_connection()
        yield "".join([*pieces, "\n"]).encode()

    def _check_not_erased(self) -> None:
        subject = self.subject
        still_there = (
            EndUser.objects.filter(pk=subject.person_id, erased_at=None).exists()
            or MemoryTag.objects.filter(pk__in=subject.named_tags, owner__erased_at=None).exists()
        )
        sql.release_connection()
        if not still_there:
            raise Conflict("The person was erased during the export, so it is incomplete.")

    def _held_pages(self, name: str, *related: Any) -> Iterator[list[Any]]:
        for rows in rows_of(name, self.subject):
            for page in pages(rows, related=related):
                self.counts[name] += len(page)
                yield page

    def _held(self, name: str, *related: Any) -> Iterator[Any]:
        return chain.from_iterable(self._held_pages(name, *related))

    def _with_turns(
        self, threads: Iterable[ConversationThread]
    ) -> Iterator[tuple[ConversationThread, Iterable[Turn]]]:
        """Short threads share a query."""
        for group in fitting(((thread, thread.turn_count) for thread in threads), _TURNS_A_PAGE):
            of_group = Turn.objects.filter(thread__in=[thread.pk for thread in group])
            lengths = with_lengths(of_group).values_list("chars", flat=True)
            if len(group) == 1 or sum(lengths) > PAGE_CHARS:
                for thread in group:
                    its_turns = Turn.objects.filter(thread=thread.pk)
                    yield thread, each_row(its_turns, size=_TURNS_A_PAGE)
                continue
            found = defaultdict(list)
            for turn in of_group.order_by("thread", "created_at", "pk"):
                found[turn.thread_id].append(turn)
            yield from ((thread, found[thread.pk]) for thread in group)

    def _counted(self, name: str, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            self.counts[name] += 1
            yield item

    def _their_sources(self, kind: type[StoreFact | TagMemory]) -> Any:
        """Someone else may have said the same, and those words are not for this person to see."""
        theirs = sources_to_show(kind).filter(self.subject.took_part())
        return Prefetch("sources", theirs, to_attr="their_sources")

    def _about_tag_memories(self) -> list[Any]:
        copies = MigratedMemory.objects.prefetch_related(_pals_name())
        return [Prefetch("migrations", copies, "copies"), self._their_sources(TagMemory)]

    def _sections(self) -> dict[str, Any]:
        subject = self.subject
        person = EndUser.objects.filter(pk=subject.person_id).first()
        heading = {
            "end_user_id": self.identifier,
            "first_seen_at": person and person.created_at,
            "opted_out": bool(person and person.opted_out),
            "import_marks": ImportMark.objects.filter(end_user=subject.person_id).count(),
            "receipt": self.receipt,
            "receipt_id": self.receipt.pk or None,
            "unattributed": named(subject.project_id, self.receipt.unattributed),
        }
        shared = self._held("shared_tag_memories", "bucket", *self._about_tag_memories())
        receipts = receipts_for(subject.project_id, self.identifier).exclude(pk=self.receipt.pk)
        calls = chain.from_iterable(map(each_row, model_calls(subject)))
        deleted_tags = each_row(DeletedTag.objects.filter(end_user=subject.person_id), "deleted_at")
        return {
            **present(shapes.Heading, heading),
            "threads": self._threads(),
            "executions": _each(ExecutionSerializer, self._executions()),
            "conversations": self._conversations(),
            "model_calls": _each(ExecutionSerializer, calls),
            "stores": self._stores(),
            "profile": self._profile(),
            "tags": self._tags(),
            "deleted_tags": _each(shapes.DeletedTag, deleted_tags),
            "shared_tag_memories": _each(shapes.SharedMemory, shared),
            "deleted_memories": _each(shapes.DeletedMemory, deleted_memories(subject)),
            "withheld_turns": _each(shapes.WithheldTurn, self._withheld_turns()),
            "tool_loops": _each(shapes.ToolLoop, self._tool_loops()),
            "embeddings": _each(shapes.Embeddings, self._embeddings()),
            "callbacks": _each(shapes.Callback, self._held("callbacks")),
            "stored_replies": _each(shapes.StoredReply, self._held("stored_replies")),
            "keys": _each(shapes.BoundKey, each_row(bound_keys(subject))),
            "earlier_receipts": _each(ReceiptSummary, each_row(receipts)),
        }

    def _withheld_turns(self) -> Iterator[Turn]:
        withheld = Turn.objects.exclude(withheld=Withheld.NO)
        for threads in (self.subject.conversation_ids(), *rows_of("threads", self.subject)):
            yield from each_row(withheld.filter(thread__in=threads))

    def _tool_loops(self) -> Iterator[dict[str, Any]]:
        theirs = RecentTurn.objects.filter(thread__end_user__in=self.subject.people)
        for each in each_row(theirs.filter(block__isnull=False), "saved_at"):
            block = Block(*each.block)
            yield {"turn": each, "memory": block.stable + block.changing}

    def _embeddings(self) -> Iterator[dict[str, Any]]:
        """Only counted: the numbers say nothing that the exported texts do not."""
        subject, counts = self.subject, Counter[str]()
        theirs = [
            Turn.objects.filter(thread__in=subject.conversation_ids()),
            *(Turn.objects.filter(thread__in=rows) for rows in rows_of("threads", subject)),
            *(StoreFact.objects.filter(bucket__in=rows) for rows in rows_of("stores", subject)),
            *(TagMemory.objects.filter(bucket__in=rows) for rows in rows_of("tags", subject)),
            *rows_of("shared_tag_memories", subject),
        ]
        for texts in theirs:
            vectors = VECTORS[texts.model].objects.filter(of__in=texts)
            counts.update(dict(vectors.values_list("model").annotate(Count("pk"))))
        yield from ({"model": model, "texts": count} for model, count in sorted(counts.items()))

    def _threads(self) -> Iterator[dict[str, Any]]:
        for page in self._held_pages("threads", "end_user", "schema__latest"):
            for thread, turns in self._with_turns(page):
                shown = _each(TurnSerializer, self._counted("turns", turns))
                yield {**present(ThreadSerializer, thread), "turns": shown}

    def _executions(self) -> Iterator[Any]:
        @lru_cache(_VERSIONS_KEPT)
        def version(pk: str) -> SchemaVersion:
            return SchemaVersion.objects.select_related("schema").get(pk=pk)

        for execution in self._held("executions"):
            execution.version = version(execution.version_id)
            yield execution

    def _conversations(self) -> Iterator[dict[str, Any]]:
        for page in self._held_pages("conversations", _pals_name(), "tags", "thread__learnings"):
            with_turns = self._with_turns(conversation.thread for conversation in page)
            for conversation, (_, turns) in zip(page, with_turns, strict=True):
                said = (message for turn in turns for message in turn.messages)
                messages = _each(shapes.Message, self._counted("messages", said))
                yield {**present(shapes.Conversation, conversation), "messages": messages}
                # What was prefetched points back to the row, which so waits for the collector.
                conversation.context = ""

    def _stores(self) -> Iterator[dict[str, Any]]:
        for store in self._held("stores", _pals_name()):
            if not store.is_profile:
                yield {**present(shapes.Store, store), **self._pins_and_facts(store)}

    def _profile(self) -> dict[str, Any] | None:
        [stores] = rows_of("stores", self.subject)
        if (profile := stores.filter(pal=None).first()) is None:
            return None
        summaries = each_row(profile.learnings.exclude(summary=""), "added_at")
        return {
            **present(shapes.Profile, profile),
            **self._pins_and_facts(profile),
            "summaries": _each(shapes.Summary, summaries),
        }

    def _pins_and_facts(self, store: MemoryStore) -> dict[str, Any]:
        sources = [self._their_sources(StoreFact)]
        facts = self._counted("facts", each_row(store.facts.all(), "said_at", related=sources))
        return {
            "pins": _each(shapes.Pin, self._counted("pins", each_row(store.pins.all()))),
            "facts": _each(shapes.Fact, facts),
        }

    def _tags(self) -> Iterator[dict[str, Any]]:
        for tag in self._held("tags"):
            related = self._about_tag_memories()
            rows = self._counted(
                "tag_memories", each_row(tag.facts.all(), "said_at", related=related)
            )
            yield {**present(shapes.Tag, tag), "memories": _each(shapes.TagMemory, rows)}


def _pals_name() -> Any:
    """A PAL's prompt and context can be large, and are not the person's."""
    return Prefetch("pal", Pal.objects.only("public_id", "name"))


def _each(serializer: Any, rows: Iterable[Any]) -> Iterator[dict[str, Any]]:
    return (present(serializer, row) for row in rows)
