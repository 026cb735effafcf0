"""Time the dashboard's pages on the project that `benchmarks.lists --seed-only` has filled."""

import argparse
import logging
import statistics
import time
from contextlib import suppress
from typing import Any

import psutil

from benchmarks.harness.options import positive
from benchmarks.harness.report import machine, print_table
from benchmarks.lists import PROJECT

Visit = tuple[str, dict[str, str] | None]


def visits(project: Any, unused_schema: int) -> list[Visit]:
    """Each address, with what is posted to it if anything."""
    from memory.models import ConversationThread
    from reliant.dashboard.base import url_of

    thread = ConversationThread.objects.filter(project=project).latest("last_active_at")
    person, schema = thread.end_user, thread.schema
    people, threads = "/admin/projects/enduser/", "/admin/memory/conversationthread/"
    turns, executions = "/admin/memory/turn/", "/admin/schemas/execution/"
    everything = {"action": "delete_selected", "select_across": "1", "_selected_action": thread.pk}
    rows = (person, thread, thread.turns.last(), person.execution_set.last(), schema)
    pages = [
        "/admin/",
        "/admin/?days=90",
        *(f"{listing}{page}" for listing in (people, threads, turns) for page in ("", "?p=100")),
        f"{threads}?schema={schema.pk}",
        f"{threads}?activity=-365",
        f"{turns}?schema={schema.pk}",
        executions,
        f"{executions}?p=100",
        f"{executions}?status=FAILED",
        f"{executions}?schema={schema.pk}",
        f"{executions}?schema={schema.pk}&status=FALLBACK",
        f"{executions}?schema={unused_schema}",
        f"{threads}?schema={unused_schema}",
        f"{people}?q={person.identifier}",
        f"{threads}?q={person.identifier}",
        f"{turns}?thread={thread.pk}",
        f"{executions}?person={person.pk}",
        *map(url_of, rows),
        *(url_of(row, "delete") for row in (person, thread, schema)),
    ]
    return [
        *((page, None) for page in pages),
        ("/admin/find/", {"q": person.identifier}),
        ("/admin/find/", {"q": person.identifier.upper()}),
        (url_of(thread, "search"), {"q": "order"}),
        (threads, everything),
        (turns, everything | {"_selected_action": "1"}),
    ]


def cpu_seconds(backends: list[psutil.Process]) -> float:
    return time.process_time() + sum(sum(each.cpu_times()[:2]) for each in backends)


def database_processes() -> list[psutil.Process]:
    """PostgreSQL's processes for this database, if they run on this machine."""
    from django.db import connection

    found = []
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT pid FROM pg_stat_activity "
                "WHERE datname = current_database() AND backend_type = 'client backend'"
            )
            for (pid,) in cursor.fetchall():
                with suppress(psutil.NoSuchProcess):
                    found.append(psutil.Process(pid))
    return found


def measure(client: Any, visit: Visit, rounds: int) -> list[str]:
    path, posted = visit

    def request() -> float:
        started = time.perf_counter()
        response = client.post(path, posted) if posted else client.get(path)
        # Selecting everything is refused as too many at once.
        assert response.status_code in (200, 302) or "select_across" in (posted or {}), path
        return time.perf_counter() - started

    request()
    backends = database_processes()
    before = cpu_seconds(backends)
    median = statistics.median(request() for _ in range(rounds))
    cpu = (cpu_seconds(backends) - before) / rounds
    sent = f" ({next(iter(posted.values()))})" if posted else ""
    return [f"`{path}`{sent}", f"{1000 * median:.0f}", f"{1000 * cpu:.0f}"]


def main() -> None:
    from django.contrib.auth.models import Group, User
    from django.db import connection
    from django.test import Client

    from reliant.projects.models import Project
    from schemas.versions import create_schema

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=positive, default=5)
    parser.add_argument("--one-project", action="store_true", help="not also an empty one")
    options = parser.parse_args()

    logging.getLogger("reliant.request").setLevel(logging.WARNING)
    project = Project.objects.get(name=PROJECT)
    small, _ = Project.objects.get_or_create(name=f"{PROJECT} (empty)")
    user, _ = User.objects.get_or_create(username=PROJECT, is_staff=True)
    user.groups.add(Group.objects.get(name="Manager"))
    user.projects.set([project] if options.one_project else [project, small])
    fields = {"name": "Unused", "slug": "unused", "definition": {}}
    unused = create_schema(project.pk, fields).schema_id
    client = Client(headers={"host": "localhost"})
    client.force_login(user)
    print(f"{machine()}. In process, on {connection.display_name}.")
    rows = [measure(client, visit, options.rounds) for visit in visits(project, unused)]
    print_table(f"{options.rounds} requests each", ["Page", "Median, ms", "CPU, ms"], rows)


if __name__ == "__main__":
    main()
