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
        parser.add_argument(
            "--end-user-id",
            metavar="ID",
            help="bind it to this person: it then works only at /mcp, on their profile",
        )

    def handle(
        self, *, project: str | None, can_manage: bool, end_user_id: str | None, **options: Any
    ) -> None:
        owner = self.find_project(project)
        _, key = create_key(owner, can_manage=can_manage, end_user_id=end_user_id)
        self.stdout.write("This key is shown only this once:")
        self.stdout.write(key)
