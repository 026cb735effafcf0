"""Time the import, the plan and the migration of many legacy tags."""

import argparse
import csv
import json
import os
import subprocess
import time
from pathlib import Path

from benchmarks.harness.options import positive
from benchmarks.harness.postgres import start_postgres
from benchmarks.harness.processes import (
    CHECKOUT,
    BenchmarkError,
    run,
    scratch_folder,
)
from benchmarks.harness.product import MANAGE, environment
from benchmarks.harness.report import machine, print_table, progress
from benchmarks.harness.usage import cpu_seconds

PAL = "p123456789ab"
LEARNED, ADDED = 3, 2
# What each person's tag is called. Only the first shows whose it is.
NAMES = {"own": f"user{{}}-{PAL}", "sessions": "session-{}", "shared": "school"}


def write_export(path: Path, people: int, shape: str) -> None:
    origins = ["learned"] * LEARNED + ["added"] * ADDED
    with path.open("w") as file:
        for person in range(people):
            memories = [
                {"memory": f"Mentioned order {person}-{n}, wanted before Friday", "origin": origin}
                for n, origin in enumerate(origins)
            ]
            speaker = {} if shape == "own" else {"end_user_id": f"user{person}"}
            tag = {"tag": NAMES[shape].format(person), "memories": memories, **speaker}
            print(json.dumps(tag), file=file)


def decide(plan: Path, decided: Path) -> None:
    """Give each row the action that it would have by default in its speaker's own tag."""
    with plan.open(encoding="utf-8-sig", newline="") as old, decided.open("w", newline="") as new:
        rows = csv.DictReader(old)
        writer = csv.DictWriter(new, rows.fieldnames or [])
        writer.writeheader()
        for row in rows:
            action = "pinned" if row["kind"] == "added" else "learned"
            writer.writerow(row | {"action": action, "pal": PAL})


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
        f"{usage.ru_maxrss * 1024 / 1e6:.0f}",
    ]
    progress(f"{arguments[0]}: {figures}")
    return figures


def measure(database_url: str, server: int, tags: int, shape: str) -> list[list[str]]:
    with scratch_folder() as folder:
        env = environment(folder, database_url)

        def seed(call: str) -> None:
            code = f"from benchmarks.seeds import migration; migration.{call}"
            run([*MANAGE, "shell", "-c", code], env=env, cwd=CHECKOUT)

        def step(label: str, expected: str, *arguments: str | Path) -> None:
            rows.append([label, *timed(env, server, expected, *arguments)])

        export, plan, decided = folder / "tags.jsonl", folder / "plan.csv", folder / "decided.csv"
        rows: list[list[str]] = []
        total, apply = tags * (LEARNED + ADDED), ["migrate_legacy_tags", "--apply", str(decided)]
        write_export(export, tags, shape)
        run([*MANAGE, "create_project", "benchmark"], env=env, cwd=CHECKOUT)
        seed(f"add_pal({PAL!r})")
        step("Import", f"memories: {total:,}", "import_legacy_tags", export)
        if shape == "own":
            seed("add_conversations()")
        step("Write the plan", f"Wrote {total:,}", "migrate_legacy_tags", "--plan", plan)
        decide(plan, decided)
        step("Apply it", f"Pinned: {tags * ADDED:,}\nLearned: {tags * LEARNED:,}", *apply)
        deleted = f"Already there: {total:,}\nTags deleted"
        step("Apply it again, deleting the tags", deleted, *apply, "--delete-tags")
        return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tags", type=positive, default=10_000)
    parser.add_argument(
        "--shape",
        choices=NAMES,
        default="own",
        help="tags named for their people, tags named otherwise, or all in one shared tag",
    )
    parser.add_argument("--only", choices=["sqlite", "postgresql"])
    options = parser.parse_args()
    print(f"{machine()}.")
    with start_postgres() as postgres:
        for name, url in {"sqlite": "", "postgresql": postgres.create_database("tags")}.items():
            if options.only in (None, name):
                header = ["Step", "Seconds", "Command CPU", "Database CPU", "Peak MB"]
                print_table(
                    f"{options.tags:,} tags, {options.shape}, {name}",
                    header,
                    measure(url, postgres.pid, options.tags, options.shape),
                )
