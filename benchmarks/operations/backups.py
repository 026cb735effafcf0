"""Time starting, probing, backing up and restoring, on a database and on one ten times as large."""

import argparse
import statistics
import time
from collections.abc import Callable
from contextlib import closing
from http.client import HTTPConnection

from benchmarks.harness.options import positive
from benchmarks.harness.postgres import Postgres, program, start_postgres
from benchmarks.harness.processes import (
    CHECKOUT,
    HOST,
    BenchmarkError,
    answers,
    free_port,
    run,
    scratch_folder,
    serving,
)
from benchmarks.harness.product import MANAGE, environment
from benchmarks.harness.report import machine, print_table, progress
from benchmarks.seeds import calls

TOKEN = "benchmark"


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def get(port: int, path: str) -> None:
    with closing(HTTPConnection(HOST, port)) as connection:
        connection.request("GET", path, headers={"Authorization": f"Bearer {TOKEN}"})
        if (status := connection.getresponse().status) != 200:
            raise BenchmarkError(f"GET {path} answered {status}")


def measure(postgres: Postgres | None, turns: int) -> dict[str, float]:
    with scratch_folder() as folder:
        url = postgres.create_database(f"first_{turns}") if postgres else ""
        env = environment(folder / "first", url, RELIANT_PROMETHEUS_TOKEN=TOKEN)

        def timed(*command: object, **changes: str) -> float:
            return seconds(lambda: run([*map(str, command)], env=env | changes, cwd=CHECKOUT))

        run([*MANAGE, "create_project", "benchmark"], env=env, cwd=CHECKOUT)
        seed = f"from {calls.__name__} import *; seed_project(1, {turns // 10}, {turns}, days=30)"
        run([*MANAGE, "shell", "-c", seed], env=env, cwd=CHECKOUT)
        figures = {"`create_key`": timed(*MANAGE, "create_key")}
        file = folder / "backup"
        if postgres:
            into = ["--single-transaction", "--dbname", postgres.create_database(f"second_{turns}")]
            figures["Back up"] = timed(program("pg_dump"), "--format=custom", "--file", file, url)
            figures["Restore"] = timed(program("pg_restore"), *into, file)
        else:
            figures["Back up"] = timed(*MANAGE, "backup", file)
            figures["Restore"] = timed(*MANAGE, "restore", file, RELIANT_DATA_DIR=f"{file}.d")
        port, started = free_port(), time.perf_counter()
        with serving([*MANAGE, "serve", "--port", str(port)], env=env, ready=answers(port)):
            figures["`serve`, until it answers"] = time.perf_counter() - started
            for path in ("/health", "/ready", "/prometheus"):
                times = [seconds(lambda path=path: get(port, path)) for _ in range(9)]
                figures[f"`GET {path}`"] = statistics.median(times)
        return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=positive, default=100_000, help="in the smaller database")
    options = parser.parse_args()
    columns = {}
    with start_postgres() as postgres:
        for name, server in (("SQLite", None), ("PostgreSQL", postgres)):
            for turns in (options.turns, 10 * options.turns):
                progress(title := f"{name}, {turns:,} turns")
                columns[title] = measure(server, turns)
    rows = [
        [label, *(f"{1000 * each[label]:,.0f}" for each in columns.values())]
        for label in columns[title]
    ]
    print_table(f"{machine()}. Milliseconds", ["", *columns], rows)
