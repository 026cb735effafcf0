"""Reads a person's export back in. What needs a schema or a PAL that is not here is reported."""

from collections.abc import Iterator
from datetime import datetime

from memory.facts import MAX_FACT_CHARS
from memory.importing.formats.messages import Message, exchanges
from memory.importing.formats.records import Reading, Record
from memory.importing.places import Places
from memory.importing.staged import BucketName, StagedFact, ThreadName
from memory.importing.staging import Staging
from memory.models import (
    MAX_PIN_CHARS,
    LearningState,
    Origin,
    Party,
    ThreadKind,
    Turn,
)
from memory.recorder import chat_turn, validated_turn, whole_turn
from pals.legacy import tags
from pals.models import Pal
from reliant.lib.ids import digest
from reliant.lib.masking import MASK_OPENING
from reliant.privacy.restoring import ConversationDetails, named_owner
from reliant.projects.errors import NotFound
from reliant.projects.people import find_person
from schemas.task import compiled
from schemas.versions import active_versions, find_version

_NOT_MEMORY = {
    "executions": "logged calls, which are not memory",
    "model_calls": "logged calls, which are not memory",
    "callbacks": "callbacks and stored replies, which are not memory",
    "stored_replies": "callbacks and stored replies, which are not memory",
    "keys": "API keys, whose secrets no export holds",
    "tool_loops": "unfinished tool loops",
    "earlier_receipts": "receipts, which stay where they were issued",
    "deleted_tags": "records of deleted tags and memories",
    "deleted_memories": "records of deleted tags and memories",
    "shared_tag_memories": "memories in shared tags, which other people would read",
}


def stage(staging: Staging, reading: Reading) -> None:
    for export in reading.records():
        if not (export.id("end_user_id") and export.has("exported_at")):
            raise export.fault("Not a person's export: it needs end_user_id and exported_at.")
        if reading.end_user_id not in ("", export.id("end_user_id")):
            raise export.fault("An export stays its own person's. Leave out --end-user-id.")
        _Export(staging, reading, export).stage()


class _Export:
    def __init__(self, staging: Staging, reading: Reading, export: Record) -> None:
        self.staging, self.reading, self.export = staging, reading, export
        self.project_id, self.identifier = staging.project_id, export.id("end_user_id")
        person = find_person(self.project_id, self.identifier)
        self.person = person.pk if person else 0
        self.pals = dict(Pal.objects.filter(project=self.project_id).values_list("public_id", "pk"))
        self.masker = staging.maskers.of(self.identifier)
        self.tag_names: set[str] = set()
        self.withheld_turns, self.withheld_messages = set[str](), set[str]()
        for turn in export.each("withheld_turns"):
            self.withheld_turns.add(turn.id("turn_id"))
            self.withheld_messages.update(map(str, turn.items("message_ids")))
        # By their ids in the export, which the sources of facts give.
        self.threads: dict[str, ThreadName] = {}

    def skip(self, what: str, record: Record, *lists: str) -> None:
        self.reading.skipped[what] += sum(1 for name in lists for _ in record.each(name))

    def stage(self) -> None:
        export = self.export
        if export.get("opted_out"):
            self.reading.opted_out.add(self.identifier)
        self.tag_names = set(
            filter(self._may_be_theirs, (t.id("tag") for t in export.each("tags")))
        )
        for thread in export.each("threads"):
            self._thread(thread)
        for conversation in export.each("conversations"):
            self._conversation(conversation)
        self._bucket(BucketName(self.identifier), export.part("profile"))
        self.skip("summaries of threads in the profile", export.part("profile"), "summaries")
        for store in export.each("stores"):
            if pal := self.pals.get(store.id("pal_id")):
                self._bucket(BucketName(self.identifier, pal), store)
            else:
                what = f"pins and facts of the PAL {store.id('pal_id')!r}, which is not here"
                self.skip(what, store, "pins", "facts")
        for tag in export.each("tags"):
            if (name := tag.id("tag")) in self.tag_names:
                self._bucket(BucketName(self.identifier, tag=name), tag)
            else:
                self.skip(
                    f"memories of the tag {name!r}, which is not theirs here", tag, "memories"
                )
        for name, what in _NOT_MEMORY.items():
            self.skip(what, export, name)

    def _may_be_theirs(self, name: str) -> bool:
        if (tag := tags.find_tag(self.project_id, name)) is None:
            return bool(name)
        return (tag.owner.identifier if tag.owner else named_owner(tag)) == self.identifier

    def _thread(self, thread: Record) -> None:
        kind, schema = ThreadKind.EXECUTE, 0
        if thread.word("kind") == ThreadKind.CHAT:
            kind = ThreadKind.CHAT
        elif not (schema := self._schema(thread)):
            named = thread.id("schema_slug", "schema_id")
            self.skip(f"turns of the schema {named!r}, which is not here", thread, "turns")
            return
        name = ThreadName(self.identifier, kind, schema, thread.id("external_id"))
        self.threads[thread.id("conversation_id")] = name
        present = self._said_in(Places(self.project_id).find_thread(self.person, *name[1:]))
        versions = active_versions(self.project_id).filter(schema=schema).order_by("-number")
        validators = [compiled(pk)[1].validator for pk in versions.values_list("pk", flat=True)]
        for turn in thread.each("turns"):
            said, output, at = turn.text("input"), turn.get("output"), turn.time("created_at")
            if _hashed(said, at) in present:
                self.reading.present += 1
                continue
            if not schema:
                new = chat_turn(said, turn.text("output"), self.masker)
            elif turn.get("output_truncated"):
                new = whole_turn(said, turn.text("output"), self.masker)._replace(
                    output_is_text=False
                )
            # It was valid before it was masked.
            elif MASK_OPENING in str(output) or any(not its.errors(output) for its in validators):
                new = validated_turn(said, output, self.masker)
            else:
                self.reading.skipped["turns whose output fits no version of their schema"] += 1
                continue
            new = new._replace(
                truncated=new.truncated or bool(turn.get("truncated")),
                output_truncated=new.output_truncated or bool(turn.get("output_truncated")),
            )
            identity = f"{turn.id('turn_id')} {at} {said}"
            withheld = turn.id("turn_id") in self.withheld_turns
            self.staging.add_exported(name, new, at, identity, withheld=withheld)

    def _schema(self, thread: Record) -> int:
        for name in ("schema_id", "schema_slug"):
            try:
                return find_version(self.project_id, thread.id(name)).schema_id
            except NotFound:
                continue
        return 0

    def _said_in(self, thread_id: str | None) -> set[int]:
        """The turns that calls stored have no key to be known by."""
        rows = Turn.objects.filter(thread=thread_id).values_list("input", "created_at")
        return {_hashed(said, at) for said, at in rows.iterator()} if thread_id else set()

    def _conversation(self, record: Record) -> None:
        old_id, skipped = record.id("conversation_id"), self.reading.skipped
        if not (pal := self.pals.get(record.id("pal_id"))):
            skipped[f"conversations with the PAL {record.id('pal_id')!r}, which is not here"] += 1
            return
        # Its own id may be in use in another project.
        new_id = f"c{digest(f'{self.project_id} {old_id} {self.identifier}')[:27]}"
        if Party.objects.filter(thread=old_id, end_user=self.person).exists():
            self.threads[old_id] = ThreadName(self.identifier, ThreadKind.PAL, pal, old_id)
            self.reading.present += sum(1 for _ in exchanges("", _messages(record), self.reading))
            return
        name = self.threads[old_id] = ThreadName(self.identifier, ThreadKind.PAL, pal, new_id)
        first = last = None
        for last in exchanges(self.identifier, _messages(record), self.reading):
            first = first or last
            new = whole_turn(last.said, last.answer, self.masker)
            withheld = last.message_id in self.withheld_messages
            self.staging.add_exported(name, new, last.at, last.identity, withheld=withheld)
        if first is None or last is None:
            skipped["conversations with no messages"] += 1
            return
        if record.word("learning_state") not in ("", LearningState.DONE):
            self.reading.notes.add("What a conversation had not yet taught is not learned here.")
        began = record.time("created_at") or self.staging.started_at
        fields = {
            "name": record.text("name"),
            "context": record.text("conversational_context"),
            "callback_url": record.text("callback_url"),
            "greeted": not first.said,
            "created_at": began,
            "ended_at": record.time("ended_at") or last.at or began,
            "shutdown_reason": record.text("shutdown_reason")[:40] or "imported",
            "hidden_at": record.time("hidden_at"),
        }
        used = list(record.items("tags"))
        own = sorted((tag for tag in self.tag_names if tag in used), key=digest)
        skipped["links from conversations to tags that are not theirs"] += len(used) - len(own)
        details = ConversationDetails(
            fields, bool(record.get("store_id")), own, self.masker.text(record.text("summary"))
        )
        self.staging.describe(name, details)

    def _bucket(self, name: BucketName, record: Record) -> None:
        for fact in record.each("memories" if name.tag else "facts"):
            self.staging.add_fact(name, self._fact(fact))
            self.skip("records of where a tag's memories were migrated", fact, "migrated_to")
        for pin in () if name.tag else record.each("pins"):
            dates = pin.time("updated_at"), pin.time("created_at")
            staged = StagedFact(_text(pin, MAX_PIN_CHARS), pin.id("memory_id"), *dates, is_pin=True)
            self.staging.add_fact(name, staged)

    def _fact(self, fact: Record) -> StagedFact:
        if not 0 < len(fact.id("memory_id")) <= 64 or fact.word("origin") not in Origin.values:
            raise fact.fault("A fact needs the memory_id and origin that it was exported with.")
        sources = [
            (thread, source.text("quote"), at)
            for source in fact.each("sources")
            if (thread := self.threads.get(source.id("conversation_id")))
            and (at := source.time("said_at"))
        ]
        said_at, first_said_at = fact.time("said_at"), fact.time("first_said_at")
        return StagedFact(
            _text(fact, MAX_FACT_CHARS),
            fact.id("memory_id"),
            said_at,
            fact.time("created_at"),
            fact.time("retired_at"),
            first_said_at if first_said_at != said_at else None,
            fact.text("topic")[:40] or "other",
            fact.word("origin"),
            sources=tuple(sources),
        )


def _hashed(said: str, at: datetime | None) -> int:
    """An export's times stop at milliseconds."""
    return hash((said, at and at.replace(microsecond=at.microsecond // 1000 * 1000)))


def _messages(conversation: Record) -> Iterator[Message]:
    for each in conversation.each("messages"):
        at = each.time("created_at")
        yield Message(each.word("role"), each.text("content"), at, each.id("message_id"))


def _text(record: Record, limit: int) -> str:
    if not (text := record.text("memory")).strip() or len(text) > limit:
        raise record.fault(f"memory must have 1 to {limit:,} characters.")
    return text
