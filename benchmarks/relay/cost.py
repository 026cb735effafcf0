"""Calculate what a provider would bill for one conversation's input, from the requests sent to it.

Nothing is billed: the provider is scripted, and `billing` applies the published rules.
"""

import argparse
import json
import re
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from benchmarks.harness.client import request
from benchmarks.harness.options import positive
from benchmarks.harness.processes import BenchmarkError
from benchmarks.harness.product import Reliant, start_reliant
from benchmarks.harness.provider import Provider, start_provider
from benchmarks.harness.report import print_table, progress
from benchmarks.relay import people, talk
from benchmarks.relay.billing import (
    ANTHROPIC,
    CHARS_PER_TOKEN,
    OPENAI,
    Part,
    Rules,
    bill,
    marked_automatically,
    parts_of,
)
from memory.context import CLOSING, OPENING

# A profile learns from a thread that has grown by this many turns.
LEARNS_EVERY = 20
_BLOCK = re.compile(r"<memory>.*?</memory>\s*", re.DOTALL)


@dataclass
class Conversation:
    server: Reliant
    provider: Provider
    name: str
    rules: Rules
    system: str
    sent: list[list[Part]] = field(default_factory=list)

    def post(self, path: str, body: object = None) -> Any:
        headers = {"x-api-key": self.server.key}
        return request(self.server.port, "POST", path, body, headers)

    def begin(self, past: list[tuple[str, str]], facts: list[str]) -> None:
        raise NotImplementedError

    def send(self, earlier: list[tuple[str, str]], asked: str) -> None:
        raise NotImplementedError

    def say(self, earlier: list[tuple[str, str]], asked: str, answer: str) -> None:
        self.provider.script(answer, instead=people.LEARNING)
        self.send(earlier, asked)
        bodies = self.provider.take_received().bodies
        [body] = [each for each in bodies if not any(map(each.__contains__, people.LEARNING))]
        self.sent.append(parts_of(json.loads(body), self.rules))


@dataclass
class Relayed(Conversation):
    path: str = ""

    def begin(self, past: list[tuple[str, str]], facts: list[str]) -> None:
        people.add(self.server, self.name, past, facts)

    def send(self, earlier: list[tuple[str, str]], asked: str) -> None:
        said = [*people.messages(earlier), {"role": "user", "content": asked}]
        if self.rules is ANTHROPIC:
            body = {"system": self.system, "messages": said, "max_tokens": 1000}
            body["metadata"] = {"user_id": self.name}
        else:
            listed = "input" if self.path == "/v1/responses" else "messages"
            body = {listed: [{"role": "system", "content": self.system}, *said], "user": self.name}
        self.post(self.path, {"model": self.rules.model, **body})


@dataclass
class WithPal(Conversation):
    recall: bool = False
    url: str = ""

    def begin(self, past: list[tuple[str, str]], facts: list[str]) -> None:
        people.add(self.server, self.name, [], facts)
        model = f"{'anthropic' if self.rules is ANTHROPIC else 'openai'}:{self.rules.model}"
        memory = {"memory_profile": True, "memory_recall": self.recall}
        pal = self.post("/v2/pals", {"system_prompt": self.system, "model": model, **memory})
        start = {"pal_id": pal["pal_id"], "participant_tags": [self.name]}
        self.url = self.post("/v2/conversations", start)["conversation_url"]
        for asked, answer in past:
            self.say([], asked, answer)
        self.sent.clear()
        self.post(self.url.replace("/respond", "/end"))
        self.url = self.post("/v2/conversations", start)["conversation_url"]

    def send(self, earlier: list[tuple[str, str]], asked: str) -> None:
        self.post(self.url, {"text": asked})


def memory_of(parts: list[Part]) -> str:
    return "".join(block for part in parts for block in _BLOCK.findall(part.text))


def in_system_prompt(parts: list[Part]) -> list[Part]:
    """The same request as a memory wrapper would send it, with no marks."""
    system, *rest = (Part(part.role, _BLOCK.sub("", part.text).strip()) for part in parts)
    one_block = memory_of(parts).replace(CLOSING + OPENING, "")
    return [Part("system", system.text + one_block), *(part for part in rest if part.text)]


def row(conversation: Conversation, minutes_apart: float) -> list[str]:
    sent, rules = conversation.sent, conversation.rules
    wrapped = list(map(in_system_prompt, sent))
    ours = bill(sent, rules, minutes_apart)
    # OpenAI may count its own earlier marks, so the comparison finds whatever it has cached.
    lenient = rules._replace(looks_back=len(sent[-1])) if rules is OPENAI else rules
    automatic = bill(map(marked_automatically, wrapped), lenient, minutes_apart)
    uncached = bill(wrapped, rules, minutes_apart)
    blocks = list(map(memory_of, sent))
    memory = sum(map(len, blocks)) // len(sent) // CHARS_PER_TOKEN
    changes = sum(before != now for before, now in pairwise(blocks))
    return [
        conversation.name,
        *(f"{count:,}" for count in (memory, changes, ours.read, ours.written, ours.plain)),
        f"{ours.dollars:.4f}",
        *(f"{ours.dollars / other.dollars:.3f}" for other in (automatic, uncached)),
    ]


def check(conversation: Conversation) -> None:
    blocks = list(map(memory_of, conversation.sent))
    if not all("<fact" in block for block in blocks) or len(set(blocks)) < 2:
        raise BenchmarkError(f"{conversation.name}: the model was not shown changing memory.")
    if len(blocks) > LEARNS_EVERY and people.LEARNED not in blocks[-1]:
        raise BenchmarkError(f"{conversation.name}: what was learned meanwhile was not shown.")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    for flag, default, about in (
        ("--turns", 30, "in the conversation"),
        ("--system", 1000, "tokens in the system prompt"),
        ("--question", 50, "tokens in a question"),
        ("--reply", 250, "tokens in a reply"),
        ("--facts", 60, "in the person's profile"),
        ("--past", 200, "turns that the person had before"),
    ):
        parser.add_argument(flag, type=positive, default=default, help=about)
    options = parser.parse_args()
    system = talk.system_prompt(options.system * CHARS_PER_TOKEN)
    asked, answered = options.question * CHARS_PER_TOKEN, options.reply * CHARS_PER_TOKEN
    past = talk.exchanges(options.past, seed=1, asked=asked, answered=answered)
    now = talk.exchanges(options.turns, seed=2, asked=asked, answered=answered)
    now[0] = (f"{people.NEWS} {now[0][0]}", now[0][1])
    with (
        start_provider("") as provider,
        start_reliant(provider, None, **provider.anthropic_settings) as server,
    ):
        provider.script("", instead=people.LEARNING)
        both = server, provider
        conversations = [
            Relayed(*both, "Chat completions", OPENAI, system, path="/v1/chat/completions"),
            Relayed(*both, "Responses", OPENAI, system, path="/v1/responses"),
            Relayed(*both, "Messages", ANTHROPIC, system, path="/v1/messages"),
            WithPal(*both, "PAL on OpenAI", OPENAI, system),
            WithPal(*both, "PAL on Anthropic", ANTHROPIC, system),
            WithPal(*both, "PAL with recall, on OpenAI", OPENAI, system, recall=True),
        ]
        progress("Giving each person a past")
        for conversation in conversations:
            conversation.begin(past, talk.facts(options.facts))
        for number, exchange in enumerate(now):
            if number % LEARNS_EVERY == 0:
                people.learn_what_is_due(server)
            for conversation in conversations:
                conversation.say(now[:number], *exchange)
    for conversation in conversations:
        check(conversation)
    print(f"The input of {options.turns} turns, in tokens. Calculated, not billed.")
    print("The last two columns divide by the cost with the same memory in the system prompt.")
    header = ["", "Memory", "Changes", "Read", "Written", "Plain", "$", "Cache on", "Cache off"]
    for minutes in (1, 10, 60):
        rows = [row(conversation, minutes) for conversation in conversations]
        print_table(f"A message every {minutes} min", header, rows)
