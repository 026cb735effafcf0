"""Time import, search, schemas, outputs, long threads and background work, at two sizes."""

import argparse
import json
import os
import sys

from benchmarks.harness.options import positive
from benchmarks.harness.postgres import start_postgres
from benchmarks.harness.processes import (
    CHECKOUT,
    HOST,
    clean_environment,
    run,
    run_benchmark,
    scratch_folder,
)
from benchmarks.harness.provider import Provider, start_provider
from benchmarks.harness.report import machine, print_table, progress

SUBJECTS = ("threads", "deletion", "schemas", "outputs", "keys", "webhooks", "rollups", "reference")


def measure(
    provider: Provider, database_url: str | None, size: int, subjects: list[str]
) -> dict[str, str]:
    with scratch_folder() as folder:
        env = clean_environment(
            RELIANT_DATA_DIR=str(folder),
            RELIANT_ENV_FILE=os.devnull,
            RELIANT_LOG_LEVEL="ERROR",
            RELIANT_WEBHOOK_ALLOWED_NETWORKS=HOST,
            **provider.settings,
            **({"DATABASE_URL": database_url} if database_url else {}),
        )
        inside = [sys.executable, "-m", "benchmarks.routes_inside", str(provider.port), str(size)]
        figures = json.loads(run([*inside, *subjects], env=env, cwd=CHECKOUT))
    return {label: f"{wall:,.0f} ({cpu:,.0f})" for label, (wall, cpu) in figures.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=positive, default=100, help="n in the smaller run")
    parser.add_argument("--only", nargs="+", choices=SUBJECTS, default=list(SUBJECTS))
    parser.add_argument("--database", choices=("SQLite", "PostgreSQL"))
    options = parser.parse_args()
    print(f"{machine()}. In process.")
    columns = {}
    with start_postgres() as postgres, start_provider("{}") as provider:
        for name in [options.database] if options.database else ["SQLite", "PostgreSQL"]:
            for size in (options.size, 10 * options.size):
                progress(title := f"{name}, n = {size:,}")
                url = None if name == "SQLite" else postgres.create_database(f"routes_{size}")
                columns[title] = measure(provider, url, size, options.only)
    rows = [[label, *(each[label] for each in columns.values())] for label in columns[title]]
    print_table("Milliseconds (of which Reliant's own process, in CPU)", ["", *columns], rows)


if __name__ == "__main__":
    run_benchmark(main)
