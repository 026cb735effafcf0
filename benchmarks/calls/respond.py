"""Compare the CPU cost of a PAL's reply with that of an execute call, and by size of memory."""

import itertools
from collections import defaultdict, deque
from contextlib import ExitStack
from typing import Any

import aiohttp

from benchmarks.harness.client import request
from benchmarks.harness.load import run_load
from benchmarks.harness.options import parser_with_rounds
from benchmarks.harness.postgres import start_postgres
from benchmarks.harness.processes import HOST, BenchmarkError
from benchmarks.harness.product import Reliant, start_reliant
from benchmarks.harness.provider import MODEL, Provider, start_provider
from benchmarks.harness.report import machine, median_and_range, print_table, progress
from benchmarks.harness.usage import cpu_seconds
from benchmarks.workload import PROMPT, REPLY, SCHEMA, SYSTEM_PROMPT, WINDOW

EXECUTE = "execute, 10 turns"
SMALL, LARGE = "respond, tag of 100", "respond, tag of 10,000"
# Each caller's calls are measured after this many of their own, so history averages 10 turns.
CALLS_BEFORE, CALLS_EACH = WINDOW // 2, WINDOW + 1

SEED = """
from memory.locks import note_change
from memory.models import TagMemory
from pals.legacy.tags import ensure_tags
from reliant.projects.models import Project
things = ["parcel", "tracking page", "invoice", "refund", "afternoon call", "address", "voucher"]
for count in (100, 10_000):
    [tag] = ensure_tags(Project.objects.get().pk, [f"tag-{count}"])
    texts = (f"Asked about the {things[n % 7]} of order {n}." for n in range(count))
    TagMemory.objects.bulk_create(TagMemory(bucket=tag, text=text) for text in texts)
    note_change(tag)
"""

Call = tuple[str, dict[str, Any]]


class Bench:
    def __init__(self, server: Reliant, provider: Provider, callers: int) -> None:
        self.server, self.provider, self.callers = server, provider, callers
        self.headers = {**server.headers, "x-api-key": server.key}
        self.people = (f"user-{number}" for number in itertools.count())
        schema = {"name": "Contact", "slug": "contact", "definition": SCHEMA}
        self.post("/schemas", schema | {"memory_enabled": True, "system_prompt": SYSTEM_PROMPT})
        pal = {"pal_id": "p1", "system_prompt": SYSTEM_PROMPT, "model": f"openai:{MODEL}"}
        self.post("/v2/pals", pal)
        server.manage("shell", "--no-imports", "-c", SEED)

    def post(self, path: str, body: dict[str, Any]) -> Any:
        return request(self.server.port, "POST", path, body, self.headers)

    def thread(self) -> Call:
        call = {"schema_id": "contact", "provider": "openai", "model": MODEL}
        return "/execute", call | {"end_user_id": next(self.people), "prompt": PROMPT % (1, 1)}

    def conversation(self, **memory: Any) -> Call:
        started = self.post("/v2/conversations", {"pal_id": "p1", **memory})
        return started["conversation_url"], {"text": PROMPT % (1, 1)}

    def with_store(self) -> Call:
        person, pins = next(self.people), [f"Holds voucher {number}." for number in range(10)]
        store = {"pal_id": "p1", "participant_tag": person, "pinned_memories": pins}
        self.post("/v2/memory-stores", store)
        return self.conversation(participant_tags=[person])

    def with_tag(self, size: int) -> Call:
        return self.conversation(memory_stores=[f"tag-{size}"], end_user_id=next(self.people))

    def send(self, calls: list[Call], times: int, expected: str) -> None:
        waiting = deque(calls)

        async def call(session: aiohttp.ClientSession) -> None:
            path, body = waiting.popleft()
            url = f"http://{HOST}:{self.server.port}{path}"
            async with session.post(url, json=body, headers=self.headers) as response:
                if b'"stored":true' not in await response.read():
                    raise BenchmarkError(f"{path} answered {response.status} and stored nothing")
            waiting.append((path, body))

        run_load(call, calls=len(calls) * times, callers=self.callers).require_success()
        if expected not in self.provider.take_received().bodies[-1]:
            raise BenchmarkError(f"The provider was not sent {expected!r}.")


def main() -> None:
    parser = parser_with_rounds(__doc__)
    parser.add_argument("--sqlite", action="store_true", help="instead of PostgreSQL")
    options = parser.parse_args()
    users = max(options.callers, options.calls // CALLS_EACH)
    costs: dict[str, list[float]] = defaultdict(list)
    with ExitStack() as running:
        postgres = None if options.sqlite else running.enter_context(start_postgres())
        provider = running.enter_context(start_provider(REPLY))
        database_url = postgres.create_database("respond") if postgres else None
        server = running.enter_context(start_reliant(provider, database_url))
        bench = Bench(server, provider, options.callers)
        cases = [
            (EXECUTE, bench.thread, WINDOW, "<turn "),
            ("respond, store of 10 pins", bench.with_store, CALLS_BEFORE, "voucher 9."),
            ("the same after 50 exchanges", bench.with_store, 50, "voucher 9."),
            (SMALL, lambda: bench.with_tag(100), CALLS_BEFORE, "order 99."),
            (LARGE, lambda: bench.with_tag(10_000), CALLS_BEFORE, "order 9999."),
        ]
        for number in range(1, options.rounds + 1):
            progress(f"Round {number} of {options.rounds}")
            for name, begin, before, expected in cases:
                calls = [begin() for _ in range(users)]
                bench.send(calls, before, expected)
                started = cpu_seconds(server.pid)
                bench.send(calls, CALLS_EACH, expected)
                costs[name].append(1000 * (cpu_seconds(server.pid) - started) / users / CALLS_EACH)
            cases.reverse()

    def against(name: str, base: str) -> str:
        return median_and_range([a / b for a, b in zip(costs[name], costs[base], strict=True)])

    print(f"{machine()}. {options.rounds} rounds of {users * CALLS_EACH} calls.")
    print_table(
        "Per call: median (range) of the rounds",
        ["", "Server CPU, ms", "Divided by execute", "Divided by the tag of 100"],
        [
            [name, median_and_range(costs[name]), against(name, EXECUTE), against(name, SMALL)]
            for name in costs
        ],
    )
