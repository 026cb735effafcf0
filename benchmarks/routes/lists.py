"""Times the list and metrics routes, with `size` people and ten times as many calls."""

import logging

import httpx2

from benchmarks.harness.provider import Provider
from benchmarks.harness.stopwatch import Stopwatch
from benchmarks.seeds.calls import SLUGS, seed_project
from reliant.projects.keys import create_project
from reliant.wsgi import application

ROUNDS = 5


def paths(client: httpx2.Client) -> dict[str, str]:
    """Each under a label that is the same at any size."""
    slug = SLUGS[0]
    version = client.get(f"/schemas/{slug}").json()["id"]
    reports = [
        "/metrics/summary?days=90",
        f"/metrics/schemas/{slug}",
        *(f"/analytics/{name}?days=90" for name in ("summary", "by-schema", "by-provider")),
    ]
    found = {f"`{path}`": path for path in reports}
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
        shown = listing.replace(version, "ID").rstrip("?&")
        for place, page in {"first": 1, "middle": pages // 2, "last": pages}.items():
            found[f"`{shown}`, {place} page"] = f"{listing}page={page or 1}"
    return found


def measure(size: int, provider: Provider) -> dict[str, list[float]]:
    project, key = create_project("benchmark")
    seed_project(project.pk, size, 10 * size, days=30)
    logging.getLogger("reliant.request").setLevel(logging.WARNING)
    client = httpx2.Client(
        transport=httpx2.WSGITransport(app=application),
        base_url="http://localhost",
        headers={"X-Reliant-Key": key},
    )
    watch = Stopwatch()
    for label, path in paths(client).items():
        for _ in range(ROUNDS):
            watch.timed(label, lambda path=path: client.get(path).raise_for_status())
    return watch.figures()
