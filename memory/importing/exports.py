"""Stages what a format's reader yields: turns for the person's chat, facts for their profile."""

from collections.abc import Iterable

from memory.facts import MAX_FACT_CHARS
from memory.importing.formats.records import Exchange, Reading, Statement
from memory.importing.staged import BucketName, StagedFact, ThreadName
from memory.importing.staging import Staging
from memory.models import ThreadKind
from memory.recorder import chat_turn
from reliant.lib.ids import digest


def stage(
    staging: Staging, found: Iterable[Exchange | Statement], reading: Reading, external_id: str
) -> None:
    for each in found:
        if isinstance(each, Exchange):
            name = ThreadName(each.person, ThreadKind.CHAT, name=external_id)
            turn = chat_turn(each.said, each.answer, staging.maskers.of(each.person))
            staging.add_exported(name, turn, each.at, each.identity)
            continue
        if len(each.text) > MAX_FACT_CHARS:
            reading.notes.add(f"Facts longer than {MAX_FACT_CHARS:,} characters are cut.")
        fact = StagedFact(
            each.text,
            public_id=f"m{digest(each.source_id or each.text)[:24]}",
            said_at=each.said_at,
            created_at=each.created_at,
            retired_at=each.retired_at,
        )
        staging.add_fact(BucketName(each.person), fact)
