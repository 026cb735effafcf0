"""Time the import, the plan and the migration of many legacy tags."""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.harness.options import positive
from benchmarks.harness.postgres import start_postgres
from benchmarks.harness.processes import (
    CHECKOUT,
    BenchmarkError,
    clean_environment,
    run,
    run_benchmark,
    scratch_folder,
)
from benchmarks.harness.product import MANAGE
from benchmarks.harness.report import machine, print_table, progress
from benchmarks.harness.usage import cpu_seconds

PAL = "p123456789ab"
LEARNED, ADDED = 3, 2
MAX_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def write_export(path: Path, tags: int) -> None:
    origins = ["learned"] * LEARNED + ["added"] * ADDED
    with path.open("w") as file:
        for person in range(tags):
            memories = [
                {"memory": f"Mentioned order {person}-{n}, wanted before Friday", "origin": origin}
                for n, origin in enumerate(origins)
            ]
            print(json.dumps({"tag": f"user{person}-{PAL}", "memories": memories}), file=file)


def timed(env: dict[str, str], server: int, expected: str, *arguments: str | Path) -> list[str]:
    started, database_cpu = time.perf_counter(), cpu_seconds(server)
    command = [*MANAGE, *arguments, "--verbosity=0"]
    with subprocess.Popen(command, env=env, cwd=CHECKOUT, stdout=subprocess.PIPE) as process:
        assert process.stdout
        printed = process.stdout.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    if status or expected not in printed:
        raise BenchmarkError(f"{arguments[0]} did not print {expected!r}:\n{printed}")
    figures = [
        f"{time.perf_counter() - started:.1f}",
        f"{usage.ru_utime + usage.ru_stime:.1f}",
        f"{cpu_seconds(server) - database_cpu:.1f}" if env["DATABASE_URL"] else "",
        f"{usage.ru_maxrss * MAX_RSS_UNIT / 1e6:.0f}",
    ]
    progress(f"{arguments[0]}: {figures}")
    return figures


def measure(database_url: str, server: int, tags: int) -> list[list[str]]:
    with scratch_folder() as folder:
        env = clean_environment(
            RELIANT_DATA_DIR=str(folder), RELIANT_ENV_FILE=os.devnull, DATABASE_URL=database_url
        )

        def seed(call: str) -> None:
            code = f"from benchmarks import migration_seed; migration_seed.{call}"
            run([*MANAGE, "shell", "-c", code], env=env, cwd=CHECKOUT)

        export, plan, total = folder / "tags.jsonl", folder / "plan.csv", tags * (LEARNED + ADDED)
        write_export(export, tags)
        run([*MANAGE, "create_project", "benchmark"], env=env, cwd=CHECKOUT)
        seed(f"add_pal({PAL!r})")
        rows = [
            ["Import", *timed(env, server, f"memories: {total:,}", "import_legacy_tags", export)]
        ]
        seed("add_conversations()")
        for step, flag, expected in [
            ("Write the plan", "--plan", f"Wrote {total:,}"),
            ("Apply it", "--apply", f"Pinned: {tags * ADDED:,}\nLearned: {tags * LEARNED:,}"),
            ("Apply it again", "--apply", f"Already there: {total:,}"),
        ]:
            rows.append([step, *timed(env, server, expected, "migrate_legacy_tags", flag, plan)])
        return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tags", type=positive, default=10_000)
    parser.add_argument("--only", choices=["SQLite", "PostgreSQL"])
    options = parser.parse_args()
    print(f"{machine()}.")
    with start_postgres() as postgres:
        for name, url in {"SQLite": "", "PostgreSQL": postgres.create_database("tags")}.items():
            if options.only in (None, name):
                header = ["Step", "Seconds", "Command CPU", "Database CPU", "Peak MB"]
                print_table(
                    f"{options.tags:,} tags, {name}",
                    header,
                    measure(url, postgres.pid, options.tags),
                )


if __name__ == "__main__":
    run_benchmark(main)
