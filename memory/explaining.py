"""What a prompt's memory is made of, item by item, and why each is there."""

from collections.abc import Iterator
from typing import NamedTuple

from memory.caching import Layout
from memory.prompt import Memory, Note, PastTurn
from memory.ranking import Hit
from memory.search.buckets import BucketIndex, BucketState, IndexedFact


class Item(NamedTuple):
    kind: str
    text: str
    # Why it is shown, if not for its `hit`.
    reason: str
    # The id of a turn or, with a `bucket`, of a fact.
    row: int | None = None
    bucket: BucketState | None = None
    hit: Hit | None = None


def items(memory: Memory, layout: Layout) -> Iterator[Item]:
    """In the order of the prompt's block, after its transcript."""
    chosen = layout.prompt.chosen(0)
    if chosen.transcript:
        latest = f"This conversation's latest messages ({len(chosen.transcript)})"
        yield Item("transcript", latest, "Always shown", memory.transcript[-1].id)
    for state, index in zip(memory.states, memory.buckets, strict=True):
        yield from (Item("pinned", pin, "Always shown", bucket=state) for pin in index.pins)
    yield from filter(None, (_of_note(memory, note) for note in (*layout.stable, *chosen.notes)))
    hits = {each.turn.pk: each.hit for each in memory.recalled}
    for turn in chosen.recalled:
        text = _exchange(turn.input, turn.output)
        yield Item("recalled", text, "May correct a recalled turn", turn.pk, hit=hits[turn.pk])
    for past in chosen.window:
        yield Item("window", _exchange(past.input, past.output), "Among the latest turns", past.id)


def _exchange(said: str, answered: str) -> str:
    return f"{said}\n→ {answered}".lstrip()


def _of_note(memory: Memory, note: Note) -> Item | None:
    """None for a heading."""
    source, buckets = note.source, list(zip(memory.states, memory.buckets, strict=True))
    text = note.entry.partition(">")[2].rpartition("<")[0].replace("&lt;", "<")
    if isinstance(source, PastTurn):
        return Item("not learned yet", text, "Said lately in another thread", source.id)
    if isinstance(source, BucketIndex):
        state = next(state for state, index in buckets if index is source)
        return Item("summary", text, "Among the latest summaries", bucket=state)
    if isinstance(source, IndexedFact):
        state = next(state for state, index in buckets if any(f is source for f in index.facts))
        hit = next(
            (each.hit for its in memory.relevant for each in its if each.fact is source), None
        )
        reason = "Among the latest facts" if memory.relevant else "All facts fit, so none is ranked"
        return Item("fact", source.text, reason, source.pk, state, hit)
    return None
