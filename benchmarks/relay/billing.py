"""What OpenAI and Anthropic would bill for requests' input, by their published caching rules."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

CHARS_PER_TOKEN = 4
# Of each model here, in dollars for a million tokens.
PLAIN, READ, WRITTEN = 0.10, 0.01, 0.125
MAX_WRITES = 4


class Rules(NamedTuple):
    model: str
    min_tokens: int
    minutes: int
    # How many parts before a mark are looked up too.
    looks_back: int


OPENAI = Rules("gpt-6-luna", min_tokens=1024, minutes=30, looks_back=0)
ANTHROPIC = Rules("claude-haiku-5-5", min_tokens=512, minutes=5, looks_back=20)


class Part(NamedTuple):
    role: str
    text: str
    marked: bool = False


def parts_of(body: dict[str, Any], rules: Rules) -> list[Part]:
    """A request in any dialect, in the order in which the model reads it."""
    system = body.get("system") or body.get("instructions") or []
    parts = []
    for message in [
        {"role": "system", "content": system},
        *body.get("messages", body.get("input")),
    ]:
        content = message["content"]
        for part in [{"text": content}] if isinstance(content, str) else content:
            marked = "cache_control" in part or "prompt_cache_breakpoint" in part
            counts = rules is ANTHROPIC or message["role"] != "assistant"
            parts.append(Part(message["role"], part["text"], marked and counts))
    explicit = body.get("prompt_cache_options", {}).get("mode") == "explicit"
    automatic = "cache_control" in body if rules is ANTHROPIC else not explicit
    return marked_automatically(parts) if automatic else parts


def marked_automatically(parts: list[Part]) -> list[Part]:
    """The newest message, and the one that was newest a call ago, so that it can be found."""
    newest = len(parts) - 1
    return [
        part._replace(marked=True) if at in (newest, newest - 2) else part
        for at, part in enumerate(parts)
    ]


@dataclass
class Bill:
    read: int = 0
    written: int = 0
    plain: int = 0

    @property
    def dollars(self) -> float:
        return (self.read * READ + self.written * WRITTEN + self.plain * PLAIN) / 1e6


def bill(requests: Iterable[list[Part]], rules: Rules, minutes_apart: float) -> Bill:
    """The cache starts empty."""
    total = Bill()
    expires: dict[tuple[tuple[str, str], ...], float] = {}
    for number, parts in enumerate(requests):
        now = number * minutes_apart
        said = tuple((part.role, part.text) for part in parts)
        # A prefix is named by its count of parts.
        tokens = [0, *accumulate(len(part.text) // CHARS_PER_TOKEN for part in parts)]
        marks = [end for end, part in enumerate(parts, 1) if part.marked]
        looked_up = {end - back for end in marks for back in range(min(end, rules.looks_back + 1))}
        found = max((end for end in looked_up if expires.get(said[:end], 0) > now), default=0)
        new = [end for end in marks if end > found and tokens[end] >= rules.min_tokens]
        kept = [found, *new[-MAX_WRITES:]]
        expires |= {said[:end]: now + rules.minutes for end in kept}
        total.read += tokens[found]
        total.written += tokens[kept[-1]] - tokens[found]
        total.plain += tokens[-1] - tokens[kept[-1]]
    return total
