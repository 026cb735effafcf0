"""What mem0's `get_all` returns, from its Python and JavaScript libraries or its platform."""

from collections.abc import Iterator

from memory.importing.formats.records import Reading, Record, Statement

DEFAULT_TOP_K = 20


def read(reading: Reading) -> Iterator[Statement]:
    seen = stated = 0
    for page in reading.records():
        before = seen
        for record in page.listed("results", "memories"):
            seen += 1
            yield from _statement(record, reading)
        if isinstance(count := page.get("count"), int):
            stated = max(stated, count)
        elif seen - before == DEFAULT_TOP_K:
            reading.notes.add(
                f"A list has exactly {DEFAULT_TOP_K} memories, which is where get_all stops "
                "unless top_k is raised. There may be more."
            )
        reading.skipped["graph relations"] += sum(1 for _ in page.each("relations"))
    if seen < stated:
        reading.notes.add(f"mem0 counted {stated:,} memories, and these pages hold {seen:,}.")


def _statement(record: Record, reading: Reading) -> Iterator[Statement]:
    if not record.has("memory", "id"):
        raise record.fault(
            "Not a mem0 memory. Save what get_all returns: the platform's Memory Export has a "
            "shape of your own, which cannot be read."
        )
    named = record.id("user_id")
    if not (text := record.text("memory").strip()):
        reading.skipped["memories with no text"] += 1
    elif not (named or reading.end_user_id) and record.id("agent_id", "app_id", "run_id"):
        reading.skipped["memories of an agent, app or run that name no person"] += 1
    elif (record.word("attributed_to") or record.word("role")) in ("assistant", "system"):
        reading.skipped["memories of what the assistant said, not the person"] += 1
    else:
        yield Statement(
            reading.person(named, record.place),
            text,
            record.id("id"),
            record.time("updated_at", "created_at"),
            record.time("created_at"),
            reading.ended(record, "expiration_date"),
        )
