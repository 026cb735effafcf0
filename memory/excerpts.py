"""What a chat's memory holds for a query, as one block for a caller who asks their own model."""

from dataclasses import dataclass

from memory import context, loading
from memory.chats import Chat, load_chat
from memory.models import StoreFact
from memory.prompt import PINS_WIN, PastTurn, Prompt
from memory.search.buckets import IndexedFact
from memory.search.query import Query
from memory.shortening import with_short_turns

DEFAULT_CHARS = 8000


@dataclass(frozen=True)
class Excerpt:
    # Empty if there is nothing to show.
    context: str
    # Those in the block, oldest first. The turns are cut as they are there.
    facts: list[StoreFact]
    turns: list[PastTurn]


def excerpt_for(chat: Chat, query: str, max_chars: int = DEFAULT_CHARS) -> Excerpt:
    memory = load_chat(chat, query)
    if not memory.relevant and any(bucket.facts for bucket in memory.buckets):
        # Even a few facts may not all fit.
        loading.rank_facts(memory, Query(query, for_prompt=True))
    room = max_chars - (context.MAX_BLOCK_CHARS - context.ROOM)
    prompt = Prompt(with_short_turns(memory, room), "", room)
    # A prompt keeps every pin, whatever its room.
    entries = prompt.entries()
    del entries[context.count_that_fit(entries, room) :]
    if entries in ([], [PINS_WIN]):
        return Excerpt("", [], [])
    chosen = prompt.chosen(0)
    sources = [note.source for note in chosen.notes]
    ids = [each.pk for each in sources if isinstance(each, IndexedFact)]
    facts = StoreFact.objects.in_bulk(ids)
    turns = [
        *(each for each in sources if isinstance(each, PastTurn)),
        *(
            PastTurn(turn.pk, turn.input, turn.output, turn.created_at.date().isoformat())
            for turn in chosen.recalled
        ),
        *chosen.window,
    ]
    return Excerpt(
        context.with_block([*entries, context.TODAY.format(memory.today)], ""),
        [facts[pk] for pk in ids if pk in facts],
        sorted(turns, key=lambda turn: (turn.day, turn.id)),
    )
