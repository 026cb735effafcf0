"""Time a full batch against the same calls sent straight to a slow provider."""

import argparse
import time

from benchmarks.harness.load import run_load
from benchmarks.harness.options import positive
from benchmarks.harness.postgres import start_postgres
from benchmarks.harness.processes import BenchmarkError
from benchmarks.harness.product import start_reliant
from benchmarks.harness.provider import MODEL, Provider, start_provider
from benchmarks.harness.report import machine, median_and_range, print_table
from benchmarks.workload import REPLY, SCHEMA

PROMPTS = 100
CONCURRENCY = 10
DELAY = 0.2


def measure(provider: Provider, database_url: str | None, rounds: int) -> list[str]:
    body = {
        "schema_id": "contact",
        "provider": "openai",
        "model": MODEL,
        "end_user_id": "someone",
        "prompts": [f"Prompt {number}" for number in range(PROMPTS)],
        "options": {"concurrency": CONCURRENCY},
    }
    batches, ratios = [], []
    with start_reliant(provider, database_url) as server:
        server.request("POST", "/schemas", {"name": "contact", "definition": SCHEMA})
        server.request("POST", "/execute-batch", body)
        for _ in range(rounds):
            started = time.perf_counter()
            run_load(provider.call, calls=PROMPTS, callers=CONCURRENCY).require_success()
            between = time.perf_counter()
            summary = server.request("POST", "/execute-batch", body)["summary"]
            batches.append(time.perf_counter() - between)
            ratios.append(batches[-1] / (between - started))
            if summary["success"] != PROMPTS:
                raise BenchmarkError(f"Not every item succeeded: {summary}")
    return [median_and_range(batches), median_and_range(ratios)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=positive, default=5)
    rounds = parser.parse_args().rounds
    print(f"{machine()}.")
    with start_postgres() as postgres, start_provider(REPLY, DELAY) as provider:
        databases = {"PostgreSQL": postgres.create_database("batch"), "SQLite": None}
        rows = [[name, *measure(provider, url, rounds)] for name, url in databases.items()]
    title = f"{PROMPTS} prompts, {CONCURRENCY} at a time, {DELAY:g} s each"
    print_table(title, ["Database", "Seconds", "Over the provider alone"], rows)
