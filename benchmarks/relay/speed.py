"""Stream chat completions through the relay and through the LiteLLM proxy, side by side."""

import argparse
import itertools
import re
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field

import aiohttp

from benchmarks.calls.stacks import litellm_proxy
from benchmarks.harness.load import Load, run_load
from benchmarks.harness.options import parser_with_rounds, positive
from benchmarks.harness.postgres import start_postgres
from benchmarks.harness.processes import HOST, BenchmarkError
from benchmarks.harness.product import Reliant, start_reliant
from benchmarks.harness.provider import MODEL, NOW, Provider, start_provider
from benchmarks.harness.report import machine, median_and_range, print_table, progress
from benchmarks.harness.usage import (
    cpu_seconds,
    largest_resident_bytes,
    own_cpu_seconds,
    resident_bytes,
    sampling,
)
from benchmarks.recall_searchers import fetch_model
from benchmarks.relay import people, talk

REGULAR = "regular"
NOBODY, LITELLM = "Reliant, no person", "LiteLLM proxy"
# Seconds between chunks. Without a pause they would arrive, and be passed on, in a few large reads.
QUICK, USUAL = 0.01, 0.05
_WORD = re.compile(rb'"content": ?"([^"]+) "')
_QUESTIONS = [asked for asked, _ in talk.exchanges(60, seed=3, asked=60, answered=1)]
_numbers = itertools.count()


@dataclass(frozen=True)
class Target:
    name: str
    url: str
    headers: dict[str, str] = field(default_factory=dict)
    pid: int | None = None
    # The id of the nth call's person, if calls have one.
    person: Callable[[int], str] | None = None
    recalls: bool = False


@dataclass
class Streams:
    """In seconds."""

    load: Load = field(default_factory=Load)
    first_token: list[float] = field(default_factory=list)
    # For each chunk, from the provider's sending it until it arrived.
    late: list[float] = field(default_factory=list)
    most_at_once: int = 0


def stream(
    target: Target, provider: Provider, words: list[str], interval: float, **load: float
) -> Streams:
    found = Streams()

    async def call(session: aiohttp.ClientSession) -> None:
        number = next(_numbers)
        # No two are the same, so none is taken for a retry.
        asked = f"{_QUESTIONS[number % len(_QUESTIONS)]} ({number})"
        body = {"model": MODEL, "stream": True, "messages": [{"role": "user", "content": asked}]}
        if target.person:
            body["user"] = target.person(number)
        started, count, ended = time.monotonic(), 0, False
        async with session.post(target.url, json=body, headers=target.headers) as response:
            async for line in response.content:
                if word := _WORD.search(line):
                    now, count = time.monotonic(), count + 1
                    if words[0] == NOW:
                        found.late.append(now - float(word[1]))
                    if count == 1:
                        found.first_token.append(now - started)
                ended = ended or line.startswith(b"data: [DONE]")
        if count != len(words) or not ended:
            raise BenchmarkError(f"status {response.status} and {count} of {len(words)} chunks")

    provider.pace(words, interval)
    provider.take_received()
    found.load = run_load(call, **load)
    received = provider.take_received()
    found.most_at_once = received.most_in_flight
    bodies = [body for body in received.bodies if re.search(r'"stream": ?true', body)]
    if any(("<turn" in body) != target.recalls for body in bodies):
        raise BenchmarkError(f"{target.name}: recalled turns were missing, or were not expected.")
    return found


def is_indexing(server: Reliant) -> bool:
    question = {"end_user_id": REGULAR, "query": _QUESTIONS[0]}
    return bool(server.request("POST", "/memory/search", question).get("indexing"))


def _cpu_ms(target: Target) -> tuple[float, float]:
    """Without background work, which Reliant does in its first process, and with it."""
    assert target.pid
    whole = cpu_seconds(target.pid)
    background = 0 if target.name == LITELLM else own_cpu_seconds(target.pid)
    return 1000 * (whole - background), 1000 * whole


def per_call(
    targets: list[Target], provider: Provider, options: argparse.Namespace
) -> list[list[str]]:
    direct, *servers = targets
    cpu: dict[str, list[float]] = defaultdict(list)
    serving: dict[str, list[float]] = defaultdict(list)
    # Prose, because a reply that is only numbers would not be embedded.
    [(_, prose)] = talk.exchanges(1, seed=4, asked=1, answered=10 * options.chunks)
    words = prose.split()[: options.chunks]
    added: dict[str, list[float]] = defaultdict(list)

    def first_token(target: Target) -> float:
        found = stream(target, provider, words[:1], 0.02, calls=options.calls, callers=1)
        found.load.require_success()
        return statistics.median(found.first_token)

    for target in targets:
        first_token(target)
    order = servers.copy()
    for number in range(1, options.rounds + 1):
        progress(f"Round {number} of {options.rounds}")
        base = first_token(direct)
        for target in order:
            added[target.name].append(1000 * (first_token(target) - base))
            before = _cpu_ms(target)
            load = {"calls": options.calls, "callers": options.callers}
            stream(target, provider, words, QUICK, **load).load.require_success()
            for figures, start, end in zip((serving, cpu), before, _cpu_ms(target), strict=True):
                figures[target.name].append((end - start) / options.calls)
        order.reverse()

    def against_litellm(figures: list[float]) -> str:
        ratios = [ours / its for ours, its in zip(figures, cpu.get(LITELLM, ()), strict=False)]
        return median_and_range(ratios) if ratios else ""

    return [
        [
            name,
            median_and_range(cpu[name], 1),
            against_litellm(cpu[name]),
            median_and_range(serving[name], 1),
            against_litellm(serving[name]),
            median_and_range(added[name], 1),
        ]
        for name in cpu
    ]


def all_at_once(target: Target, provider: Provider, options: argparse.Namespace) -> list[str]:
    progress(f"{options.streams} streams: {target.name}")
    # All have begun by the time that the first is half over.
    spread = options.chunks * USUAL / 2
    load = {"calls": options.streams, "callers": options.streams, "spread": spread}
    with (
        sampling(lambda: largest_resident_bytes(target.pid) if target.pid else 0) as largest,
        sampling(lambda: resident_bytes(target.pid) if target.pid else 0) as together,
    ):
        found = stream(target, provider, [NOW] * options.chunks, USUAL, **load)
    late, first = Load(found.late), Load(found.first_token)
    return [
        target.name,
        str(found.load.errors.total()),
        str(found.most_at_once),
        *(f"{max(memory) / 1e6:.0f}" if target.pid else "" for memory in (largest, together)),
        *(f"{1000 * late.percentile(percent):.0f}" for percent in (50, 99)),
        f"{1000 * first.percentile(99):.0f}",
    ]


def main() -> None:
    parser = parser_with_rounds(__doc__)
    parser.set_defaults(rounds=2, calls=16, callers=8)
    parser.add_argument("--chunks", type=positive, default=200, help="in each stream")
    parser.add_argument("--turns", type=positive, default=10_000, help="stored, to recall from")
    parser.add_argument("--streams", type=positive, default=500, help="at the same time")
    parser.add_argument("--words-only", action="store_true", help="with no embedding model")
    parser.add_argument("--without-litellm", action="store_true", help="which is a large install")
    options = parser.parse_args()
    # An empty name is the default model's.
    model = "none" if options.words_only else fetch_model("")
    past = talk.exchanges(options.turns, seed=1, asked=40, answered=40)
    with ExitStack() as running:
        database_url = running.enter_context(start_postgres()).create_database("relay")
        provider = running.enter_context(start_provider(""))
        provider.script("", instead=people.LEARNING)
        server = running.enter_context(
            start_reliant(provider, database_url, RELIANT_EMBEDDING_MODEL=model)
        )
        progress(f"Storing, learning from and embedding {options.turns:,} turns")
        people.add(server, REGULAR, past, talk.facts(60))
        people.learn_what_is_due(server)
        # The first search starts the embedding, which goes on while LiteLLM starts.
        is_indexing(server)
        url = f"http://{HOST}:{server.port}/v1/chat/completions"
        ours = url, {"Authorization": f"Bearer {server.key}"}, server.pid
        targets = [
            Target("The provider alone", f"http://{HOST}:{provider.port}/v1/chat/completions"),
            Target(NOBODY, *ours),
            Target("Reliant, nothing to recall", *ours, person="newcomer-{}".format),
            Target(f"Reliant, {options.turns:,} turns", *ours, lambda _: REGULAR, recalls=True),
        ]
        if not options.without_litellm:
            peer = running.enter_context(litellm_proxy(provider))
            targets.append(Target(LITELLM, peer.url, peer.headers, peer.pid))
        while is_indexing(server):
            time.sleep(1)
        print(f"{machine()}. {options.rounds} rounds of {options.calls} calls.")
        ratio = "Divided by LiteLLM"
        print_table(
            f"A call of {options.chunks} chunks: median (range) of the rounds",
            [
                "",
                "Server CPU, ms",
                ratio,
                "Without background work",
                ratio,
                "Added to the first token, ms",
            ],
            per_call(targets, provider, options),
        )
        late = ["Chunk late p50, ms", "p99, ms", "First token p99, ms"]
        print_table(
            f"{options.streams} streams of {1 / USUAL:.0f} chunks a second",
            ["", "Errors", "Most at once", "Largest process, MB", "All, MB", *late],
            [all_at_once(target, provider, options) for target in targets if target.name != NOBODY],
        )
