"""Time the list and metrics routes on a large project, in the database that Django is set to."""

import argparse
import logging
import statistics
import time

import httpx2

from benchmarks.harness.options import positive
from benchmarks.harness.report import machine, print_table, progress
from benchmarks.seed import SLUGS, seed_project
from reliant.wsgi import application

PROJECT = "benchmark"
ROUNDS = 5


def paths(client: httpx2.Client) -> list[str]:
    slug = SLUGS[0]
    version = client.get(f"/schemas/{slug}").json()["id"]
    found = [
        "/metrics/summary?days=90",
        f"/metrics/schemas/{slug}",
        *(f"/analytics/{name}?days=90" for name in ("summary", "by-schema", "by-provider")),
    ]
    for listing in (
        "/executions?",
        "/executions?status=FAILED&",
        f"/executions?schema_id={slug}&",
        f"/executions?schema_id={version}&status=SUCCESS&",
        "/memory/threads?",
        f"/memory/threads?schema_id={slug}&",
        "/memory/threads?external_id=&",
        "/memory/threads?end_user_id=user-0&",
    ):
        pages = client.get(listing).json()["pagination"]["pages"]
        found += [f"{listing}page={page}" for page in sorted({1, pages // 2 or 1, pages or 1})]
    return found


def median_ms(client: httpx2.Client, path: str) -> str:
    times = []
    for _ in range(ROUNDS):
        started = time.perf_counter()
        client.get(path).raise_for_status()
        times.append(time.perf_counter() - started)
    return f"{1000 * statistics.median(times):.0f}"


def main() -> None:
    from django.core.management import call_command
    from django.db import connection

    from reliant.projects.keys import create_key
    from reliant.projects.models import Project

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=positive, default=100_000, help="each has one thread")
    parser.add_argument("--calls", type=positive, default=1_000_000)
    parser.add_argument("--days", type=float, default=30, help="over which the calls are spread")
    parser.add_argument("--no-turns", action="store_true", help="seed faster, without turns")
    parser.add_argument("--seed-only", action="store_true")
    options = parser.parse_args()

    call_command("migrate", verbosity=0)
    project, is_new = Project.objects.get_or_create(name=PROJECT)
    if is_new:
        progress(f"Seeding the project {PROJECT!r}, which later runs use as it is")
        seed_project(project.pk, options.people, options.calls, options.days, not options.no_turns)
    if options.seed_only:
        return
    logging.getLogger("reliant.request").setLevel(logging.WARNING)
    client = httpx2.Client(
        transport=httpx2.WSGITransport(app=application),
        base_url="http://localhost",
        headers={"X-Reliant-Key": create_key(project, can_manage=True)[1]},
    )
    print(f"{machine()}. In process, on {connection.display_name}.")
    rows = [[f"`{path}`", median_ms(client, path)] for path in paths(client)]
    print_table(f"Median of {ROUNDS} requests", ["Route", "ms"], rows)


if __name__ == "__main__":
    main()
