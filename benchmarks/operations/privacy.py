"""Measure exporting and erasing a person with many turns, in a large database that is in use."""

import argparse
import http.client
import json
import statistics
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import Any

from benchmarks.harness.options import positive
from benchmarks.harness.postgres import start_postgres
from benchmarks.harness.processes import HOST, BenchmarkError
from benchmarks.harness.product import Reliant, start_reliant
from benchmarks.harness.provider import start_provider
from benchmarks.harness.report import machine, print_table, progress
from benchmarks.harness.usage import cpu_seconds, resident_bytes, sampling
from benchmarks.workload import PROMPT, REPLY, SCHEMA

INSIDE = "benchmarks.operations.privacy_inside"
PERSON = {"end_user_id": "heavy"}


def call(server: Reliant, person: str) -> float:
    body = {"schema_id": "contact", "provider": "openai", "model": "benchmark"}
    started = time.monotonic()
    reply = server.request("POST", "/execute", body | {"end_user_id": person, "prompt": PROMPT})
    if not reply["metadata"]["memory"]["stored"]:
        raise BenchmarkError("A call was not stored.")
    return time.monotonic() - started


def beside_a_caller(server: Reliant, name: str, work: Callable[[], object]) -> dict[str, str]:
    """Do the work while someone else makes a call every 50 ms."""
    done, waits = threading.Event(), []

    def keep_calling() -> None:
        while not done.wait(0.05) or not waits:
            waits.append(call(server, "bystander") * 1000)

    with ThreadPoolExecutor(1) as pool, sampling(lambda: resident_bytes(server.pid), 0.1) as memory:
        caller = pool.submit(keep_calling)
        started, cpu = time.monotonic(), cpu_seconds(server.pid)
        try:
            work()
        finally:
            seconds, cpu = time.monotonic() - started, cpu_seconds(server.pid) - cpu
            done.set()
    caller.result()
    return {
        f"{name}, s": f"{seconds:.2f}",
        f"{name}: server CPU, s": f"{cpu:.2f}",
        f"{name}: growth of memory, MB": f"{(max(memory) - memory[0]) / 1e6:.0f}",
        f"{name}: other calls, median and worst, ms": (
            f"{statistics.median(waits):.0f}, {max(waits):.0f}"
        ),
    }


def export(server: Reliant, turns: int, pause: float = 0) -> None:
    with closing(http.client.HTTPConnection(HOST, server.port, timeout=600)) as connection:
        connection.request("POST", "/privacy/export", json.dumps(PERSON), server.headers)
        response = connection.getresponse()
        time.sleep(pause)
        exported = sum(line.startswith(b'{"turn_id"') for line in response)
    if exported != turns:
        raise BenchmarkError(f"The export held {exported} turns of {turns}.")


def erase(server: Reliant, turns: int) -> None:
    receipt = server.request("POST", "/privacy/erase", PERSON)
    counts = receipt["counts"]
    # A large SQLite file is rebuilt later, which is timed by itself.
    deleted = receipt["status"] == "complete" or receipt["vacuum_owed"]
    if (deleted, counts["turns"], counts["executions"]) != (True, turns, turns):
        raise BenchmarkError(f"The erasure is not whole: {receipt}")


def inside(server: Reliant, statement: str) -> Any:
    code = f"import json; from {INSIDE} import *; print(json.dumps({statement}))"
    return json.loads(server.manage("shell", "--no-imports", "-c", code))


def measure(server: Reliant, options: argparse.Namespace) -> dict[str, str]:
    schema = {"name": "Contact", "slug": "contact", "definition": SCHEMA, "memory_enabled": True}
    server.request("POST", "/schemas", schema)
    call(server, PERSON["end_user_id"])
    turns = options.their_turns
    inside(server, f"seed({options.people}, {options.turns}, {turns})")
    call(server, "bystander")
    figures: dict[str, str] = inside(server, "time_reads()")
    figures |= beside_a_caller(server, "Export", lambda: export(server, turns))
    # A slow reader shows whether the server runs ahead of it and piles the rest up.
    figures |= beside_a_caller(server, "Export, read 2 s late", lambda: export(server, turns, 2))
    figures |= beside_a_caller(server, "Erase", lambda: erase(server, turns))
    if "DATABASE_URL" not in server.env:
        # In a process of its own, as the worker is. Its start is counted in.
        figures |= beside_a_caller(server, "VACUUM", lambda: inside(server, "vacuum()"))
    return figures | dict(inside(server, "time_upkeep()"))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    databases = ["sqlite", "postgresql"]
    parser.add_argument("--only", nargs="+", choices=databases, default=databases, help="databases")
    parser.add_argument("--people", type=positive, default=100_000, help="people, a thread each")
    parser.add_argument("--turns", type=positive, default=1_000_000, help="turns in all")
    parser.add_argument("--their-turns", type=positive, default=50_000, help="the person's share")
    options = parser.parse_args()
    if not 2 <= options.their_turns <= options.turns:
        parser.error("--their-turns must be from 2 to --turns")

    columns = {}
    with start_provider(REPLY) as provider, ExitStack() as stack:
        for name in options.only:
            progress(f"Measuring: {name}")
            url = None
            if name == "postgresql":
                url = stack.enter_context(start_postgres()).create_database("privacy")
            with start_reliant(provider, url) as server:
                columns[name] = measure(server, options)
    labels = dict.fromkeys(label for column in columns.values() for label in column)
    rows = [[label, *(column.get(label, "") for column in columns.values())] for label in labels]
    print_table(machine(), ["", *columns], rows)
