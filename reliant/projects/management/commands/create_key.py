from argparse import ArgumentParser
from typing import Any

from reliant.projects.commands import ProjectCommand
from reliant.projects.keys import create_key


class Command(ProjectCommand):
    help = "Make another API key for a project and print it, on the last line."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument(
            "--can-manage",
            action="store_true",
            help="also allow reading stored content, changes and the privacy routes",
        )

    def handle(self, *, project: str | None, can_manage: bool, **options: Any) -> None:
        _, key = create_key(self.find_project(project), can_manage=can_manage)
        self.stdout.write("This key is shown only this once:")
        self.stdout.write(key)
