"""Puts memory into a request, in the order that a provider's cache rewards: stable, then changing.

The system prompt and the history stay as they were sent. The profile opens the first user message,
and the changing part closes the person's last one, after a cache mark.
"""

from typing import Any

from memory.message_text import objects
from reliant.llm import ModelRef, wire
from reliant.relay.dialect import Dialect, Json

# For one request, at Anthropic and at OpenAI.
MAX_MARKS = 4
MARK_NAMES = (_ANTHROPIC, _OPENAI) = ("cache_control", "prompt_cache_breakpoint")


# Each field that was added for the cache, and the object that has it.
Marks = list[tuple[Json, str]]


def insert(
    dialect: Dialect, body: Json, theirs: list[Json], model: ModelRef, profile: str, changing: str
) -> Marks:
    """`theirs` are the person's messages in the body. There is at least one."""
    items = dialect.items(body)
    first, new = theirs[0], theirs[-1]
    if changing and model.provider in ("embedded", "local"):
        # A small model goes on with whatever it read last, so that has to be the person's message.
        said, part = new["content"], {"type": dialect.text_type, "text": changing}
        new["content"], changing = changing + said if isinstance(said, str) else [part, *said], ""
    marks = wire.takes_cache_marks(model)
    if not marks and isinstance(first["content"], str) and isinstance(new["content"], str):
        # Some chat templates take nothing but a string.
        first["content"] = profile + first["content"]
        new["content"] += changing and f"\n\n{changing}"
        return []
    # Where a prefix ends that a later call will repeat, most valuable first.
    ends = [_parts(dialect, new)[-1]]
    if model.provider == "openai" and len(theirs) > 1 and marks:
        # OpenAI looks in its cache only at marks, so the last call's is repeated.
        ends.append(_parts(dialect, theirs[-2])[-1])
    if profile:
        ends.append({"type": dialect.text_type, "text": profile})
        parts = _parts(dialect, first)
        parts.insert(sum(part.get("type") == "tool_result" for part in parts), ends[-1])
    if changing:
        new["content"].append({"type": dialect.text_type, "text": changing})
    if not marks:
        return []
    if model.provider == "anthropic":
        results = objects(items[-1].get("content")) if items[-1] is not new else []
        return _mark_for_anthropic(body, [*(r for r in results[-1:] if "tool_use_id" in r), *ends])
    return _mark_for_openai(body, items, ends, in_tool_loop=items[-1] is not new)


def _parts(dialect: Dialect, item: Json) -> list[Json]:
    if isinstance(item["content"], str):
        item["content"] = [{"type": dialect.text_type, "text": item["content"]}]
    parts: list[Json] = item["content"]
    return parts


def _blocks(value: Any) -> list[Json]:
    """Everything in a list of messages or parts that can bear a mark, in the prompt's order."""
    found = []
    for each in objects(value):
        source = each.get("source")
        inside = source.get("content") if isinstance(source, dict) else None
        found += [*_blocks(each.get("content") or each.get("output") or inside), each]
    return found


def _mark_for_anthropic(body: Json, ends: list[Json]) -> Marks:
    # A mark on the request itself stands for one on its last block.
    blocks = [
        *(b for name in ("tools", "system", "messages") for b in _blocks(body.get(name))),
        body,
    ]
    free = MAX_MARKS - sum(bool(block.get(_ANTHROPIC)) for block in blocks)
    chosen = [id(end) for end in ends if not end.get(_ANTHROPIC)][: max(free, 0)]
    # No mark may come before one that lasts longer, so each lasts as long as the client's next.
    mark = {"type": "ephemeral"}
    for block in reversed(blocks):
        if id(block) in chosen:
            block[_ANTHROPIC] = mark
        mark = block.get(_ANTHROPIC) or mark
    return [(end, _ANTHROPIC) for end in ends if id(end) in chosen]


def _mark_for_openai(
    body: Json, items: list[Json], ends: list[Json], *, in_tool_loop: bool
) -> Marks:
    taken = sum(bool(block.get(_OPENAI)) for block in _blocks(items))
    added = []
    # By itself OpenAI marks the newest message, and charges extra to cache it. That pays for a
    # tool's result, and never for the changing part.
    if not (in_tool_loop or taken or body.get("prompt_cache_options")):
        body["prompt_cache_options"] = {"mode": "explicit"}
        added.append((body, "prompt_cache_options"))
    match body:
        case {"prompt_cache_options": {"mode": "explicit"}}:
            free = MAX_MARKS - taken
        case _:
            free = MAX_MARKS - taken - 1
    for end in [end for end in ends if not end.get(_OPENAI)][: max(free, 0)]:
        end[_OPENAI] = {"mode": "explicit"}
        added.append((end, _OPENAI))
    return added
