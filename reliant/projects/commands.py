"""Bases for management commands."""

from argparse import ArgumentParser
from typing import Any, NoReturn

from django.core.management import BaseCommand, CommandError, call_command
from tqdm import tqdm

from reliant.projects.errors import Refusal
from reliant.projects.models import Project


class ServiceCommand(BaseCommand):
    """Works on a new or upgraded installation, and shows a service's refusal as a plain error."""

    requires_system_checks = []

    def execute(self, *args: Any, **options: Any) -> str | None:
        self.quiet = not options["verbosity"]
        self.prepare()
        try:
            return super().execute(*args, **options)
        except Refusal as refusal:
            raise CommandError(refusal.message) from refusal

    def prepare(self) -> None:
        call_command("migrate", verbosity=0, skip_checks=True)

    def progress(self, label: str, unit: str, total: int | None = None) -> "tqdm[NoReturn]":
        """A bar on stderr. Into a log, it is drawn only now and then."""
        return tqdm(
            desc=label,
            total=total,
            unit=f" {unit}",
            disable=self.quiet,
            mininterval=0.2 if self.stderr.isatty() else 10,
        )


class ProjectCommand(ServiceCommand):
    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--project", metavar="NAME", help="needed when there are several")

    def find_project(self, name: str | None) -> Project:
        projects = list(Project.objects.order_by("name"))
        matches = [project for project in projects if name in (None, project.name)]
        if len(matches) == 1:
            return matches[0]
        if not projects:
            raise CommandError("There is no project yet. Run create_project first.")
        problem = f"There is no project named {name!r}" if name else "Name one with --project"
        raise CommandError(f"{problem}. Projects: {', '.join(map(str, projects))}.")
