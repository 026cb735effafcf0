"""Send the workload to a stack, check the work, and compare stacks in alternating rounds."""

import json
import statistics
from collections import deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import aiohttp

from benchmarks.calls.stacks import Stack
from benchmarks.harness.load import Load, run_load
from benchmarks.harness.processes import BenchmarkError
from benchmarks.harness.provider import Provider
from benchmarks.harness.report import median_and_range, print_table, progress
from benchmarks.harness.usage import cpu_seconds
from benchmarks.workload import check_history


class Traffic:
    """Users who take turns to call one stack. None has two calls in flight."""

    def __init__(
        self, stack: Stack, provider: Provider, users: Iterable[int], turns_each: int = 0
    ) -> None:
        self.stack = stack
        self.provider = provider
        self.waiting = deque((user, turns_each) for user in users)
        self.acknowledged = 0

    async def call(self, session: aiohttp.ClientSession) -> None:
        user, turn = self.waiting.popleft()
        stack = self.stack
        try:
            request = session.post(stack.url, json=stack.body(user, turn), headers=stack.headers)
            async with request as response:
                content = await response.read()
            if response.status != 200 or not stack.succeeded(json.loads(content)):
                raise BenchmarkError(f"{stack.name} answered {response.status}: {content[:300]!r}")
            turn += 1
            self.acknowledged += 1
        finally:
            self.waiting.append((user, turn))

    def send(self, calls: int, callers: int) -> Load:
        """Every call must succeed, with one provider request that holds the right history."""
        load = run_load(self.call, calls=calls, callers=min(callers, len(self.waiting)))
        load.require_success()
        bodies = self.provider.take_received().bodies
        if len(bodies) != calls:
            raise BenchmarkError(f"{self.stack.name} made {len(bodies)} requests for {calls} calls")
        check_history(bodies)
        return load


def check_stored(stack: Stack, expected: int) -> None:
    if stack.stored_turns and (stored := stack.stored_turns()) != expected:
        raise BenchmarkError(f"{stack.name} stored {stored} turns instead of {expected}")


class Round(NamedTuple):
    server_cpu: float  # Milliseconds per call, as are the next two.
    database_cpu: float
    latency: float
    throughput: float  # Calls per second.


def measure(traffic: Traffic, calls: int, callers: int) -> Round:
    stack = traffic.stack
    # Connections that closed while the other stacks ran are reopened off the clock.
    traffic.send(callers, callers)
    before = _cpu(stack)
    together = traffic.send(calls, callers)
    server, database = (
        1000 * (now - then) / calls for now, then in zip(_cpu(stack), before, strict=True)
    )
    alone = traffic.send(max(1, calls // 5), callers=1)
    return Round(
        server, database, 1000 * statistics.median(alone.latencies), calls / together.seconds
    )


def compare(
    entrants: dict[str, Traffic], *, rounds: int, calls: int, callers: int
) -> dict[str, list[Round]]:
    """Measure each entrant once a round, reversing the order each time so that drift cancels."""
    results: dict[str, list[Round]] = {name: [] for name in entrants}
    order = list(entrants)
    for number in range(1, rounds + 1):
        progress(f"Round {number} of {rounds}")
        for name in order:
            results[name].append(measure(entrants[name], calls, callers))
        order.reverse()
    return results


def print_comparison(title: str, results: dict[str, list[Round]]) -> None:
    """Print the figures, then the first entrant's as a share of each other's, round by round."""
    header = ["", "Server CPU, ms", "Database CPU, ms", "Latency, 1 caller, ms", "Calls/s"]
    rows = [[name, *_cells(rounds, digits=(2, 2, 2, 0))] for name, rounds in results.items()]
    print_table(f"{title}: median (range) of the rounds", header, rows)

    (subject, ours), *others = results.items()
    rows = [
        [name, *_cells(list(map(_ratios, ours, theirs)), digits=(2, 2, 2, 2))]
        for name, theirs in others
    ]
    header = ["", "Server CPU", "Database CPU", "Latency", "Calls/s"]
    print_table(f"{subject}, divided by each of these", header, rows)


def _cpu(stack: Stack) -> tuple[float, float]:
    return cpu_seconds(stack.pid), cpu_seconds(stack.database_pid) if stack.database_pid else 0


def _ratios(ours: Round, theirs: Round) -> Round:
    return Round(*(a / b if b else 0 for a, b in zip(ours, theirs, strict=True)))


def _cells(rounds: Sequence[Round], digits: Sequence[int]) -> list[str]:
    columns = zip(*rounds, strict=True)
    return [
        median_and_range(values, places) if any(values) else "-"
        for values, places in zip(columns, digits, strict=True)
    ]
