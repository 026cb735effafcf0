"""Measure Reliant with many calls in flight, many turns stored, and a very long thread."""

import argparse
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from benchmarks.calls import stacks
from benchmarks.calls.traffic import Traffic, check_stored, compare, print_comparison
from benchmarks.harness.load import Load, run_load
from benchmarks.harness.options import parser_with_rounds, positive
from benchmarks.harness.postgres import Postgres, query_value, start_postgres
from benchmarks.harness.provider import Provider, start_provider
from benchmarks.harness.report import machine, print_table, progress
from benchmarks.harness.usage import cpu_seconds, resident_bytes, sampling
from benchmarks.seeds.calls import seed_threads
from benchmarks.workload import REPLY, WINDOW, check_history

CALLING_USERS = 1000
OTHER_CONNECTIONS = """
    SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND backend_type = 'client backend'
        AND pid <> pg_backend_pid()
"""


def _connections_to(database_url: str) -> int:
    return int(query_value(database_url, OTHER_CONNECTIONS)) if database_url else 0


class Scale:
    def __init__(self, options: argparse.Namespace, postgres: Postgres, provider: Provider) -> None:
        self.options = options
        self.postgres = postgres
        self.provider = provider
        self.databases = 0

    def in_flight(self) -> None:
        callers, delay = self.options.in_flight, self.options.delay
        steady = callers * self.options.calls_each
        small_pool = {"RELIANT_DATABASE_CONNECTIONS": "5"}
        cases = {
            "Burst": (self.seeded("Burst", callers, WINDOW), callers, 0),
            "Steady": (self.seeded("Steady", callers, WINDOW), steady, delay),
            "Pool of 5": (self.seeded("Pool of 5", callers, WINDOW, **small_pool), steady, delay),
            "SQLite": (self.on_sqlite(callers), steady, delay),
        }
        columns, loads = zip(*(self.slow_model(*case) for case in cases.values()), strict=True)
        rows = [[label, *(column[label] for column in columns)] for label in columns[0]]
        print_table(f"{callers:,} callers and a {delay:g} s model", ["", *cases], rows)
        for load in loads:
            load.require_success()

    def slow_model(
        self, server: AbstractContextManager[tuple[Traffic, str]], calls: int, spread: float
    ) -> tuple[dict[str, str], Load]:
        callers, delay = self.options.in_flight, self.options.delay
        with server as (traffic, database_url):
            pid = traffic.stack.pid
            self.provider.script(REPLY, delay)
            cpu_before = cpu_seconds(pid)
            with (
                sampling(lambda: resident_bytes(pid)) as memory,
                sampling(lambda: _connections_to(database_url), 1) as connections,
            ):
                load = run_load(traffic.call, calls=calls, callers=callers, spread=spread)
            cpu = cpu_seconds(pid) - cpu_before
            received = self.provider.take_received()
            check_history(received.bodies)
        # The load generator and the provider take time too: this is the best that can be shown.
        direct = run_load(self.provider.call, calls=calls, callers=callers, spread=spread)
        direct.require_success()
        self.provider.take_received()
        self.provider.script(REPLY)

        def against_model(seconds: float) -> str:
            return f"{seconds:.2f} ({seconds / delay - 1:+.1%})"

        figures = {
            "Calls": str(calls),
            "Errors": str(load.errors.total()),
            "Most at the model at once": str(received.most_in_flight),
            "p50, s (over the model's time)": against_model(load.percentile(50)),
            "p99, s (over the model's time)": against_model(load.percentile(99)),
            "p99 calling the provider directly": against_model(direct.percentile(99)),
            "Server CPU per call, ms": f"{1000 * cpu / calls:.2f}",
            "Peak memory, MB": f"{max(memory) / 1e6:.0f}",
            "Peak database connections": f"{max(connections) or '-'}",
        }
        return figures, load

    def stored(self) -> None:
        turns = self.options.many_turns
        self.against_few_turns(
            f"{turns:,} turns stored", turns // WINDOW, WINDOW, self.options.callers
        )

    def thread(self) -> None:
        turns = self.options.thread_turns
        self.against_few_turns(f"A thread of {turns:,} turns", users=1, turns_each=turns, callers=1)

    def against_few_turns(self, name: str, users: int, turns_each: int, callers: int) -> None:
        options = self.options
        baseline = f"{options.few_turns:,} turns in threads of {WINDOW}"
        with (
            self.seeded(name, users, turns_each) as (large, _),
            self.seeded(baseline, options.few_turns // WINDOW, WINDOW) as (small, _),
        ):
            entrants = {name: large, baseline: small}
            results = compare(entrants, rounds=options.rounds, calls=options.calls, callers=callers)
        print_comparison(f"Per call, {callers} at a time", results)

    @contextmanager
    def on_sqlite(self, users: int) -> Iterator[tuple[Traffic, str]]:
        progress("Filling threads: SQLite")
        with stacks.reliant("SQLite", self.provider) as stack:
            traffic = Traffic(stack, self.provider, range(users))
            traffic.send(WINDOW * users, self.options.callers)
            yield traffic, ""
            check_stored(stack, traffic.acknowledged)

    @contextmanager
    def seeded(
        self, name: str, users: int, turns_each: int, **environment: str
    ) -> Iterator[tuple[Traffic, str]]:
        """A warm server on a database of its own, and traffic from users spread across it."""
        progress(f"Seeding: {name}")
        self.databases += 1
        database_url = self.postgres.create_database(f"reliant_{self.databases}")
        server = stacks.reliant(name, self.provider, database_url, self.postgres.pid, **environment)
        with server as stack:
            # User 0 warms the server up, and leaves the rows that the seeded ones are copied from.
            warm_up = Traffic(stack, self.provider, [0])
            warm_up.send(calls=2 * WINDOW, callers=1)
            seed_threads(database_url, users, turns_each)
            calling = range(
                1, users + 1, max(1, users // max(CALLING_USERS, self.options.in_flight))
            )
            traffic = Traffic(stack, self.provider, calling, turns_each)
            yield traffic, database_url
            check_stored(stack, warm_up.acknowledged + users * turns_each + traffic.acknowledged)


# In flight goes last because errors there end the run.
MEASURES = {"stored": Scale.stored, "thread": Scale.thread, "in-flight": Scale.in_flight}


def main() -> None:
    parser = parser_with_rounds(__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=MEASURES, default=list(MEASURES), help="measures"
    )
    for flag, default, meaning in [
        ("--in-flight", 1000, "callers of the slow model"),
        ("--delay", 5, "seconds that the slow model takes"),
        ("--calls-each", 4, "calls that each of those callers makes in the steady state"),
        ("--few-turns", 10_000, "turns in the small database"),
        ("--many-turns", 1_000_000, "turns in the large database"),
        ("--thread-turns", 100_000, "turns in the long thread"),
    ]:
        parser.add_argument(flag, type=positive, default=default, help=meaning)
    options = parser.parse_args()
    if min(options.few_turns, options.many_turns) < WINDOW * options.callers:
        parser.error(f"each database needs at least {WINDOW} turns for each of the --callers")

    print(f"{machine()}. One process, on PostgreSQL unless it says SQLite.")
    with start_postgres() as postgres, start_provider(REPLY) as provider:
        scale = Scale(options, postgres, provider)
        for name in options.only:
            MEASURES[name](scale)
