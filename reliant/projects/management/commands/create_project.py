from argparse import ArgumentParser
from typing import Any

from reliant.projects.commands import ServiceCommand
from reliant.projects.keys import create_project


class Command(ServiceCommand):
    help = "Create a project and print its first API key, on the last line."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")

    def handle(self, *, name: str, **options: Any) -> None:
        project, key = create_project(name)
        self.stdout.write(f"Created the project {project}. Its key is shown only this once:")
        self.stdout.write(key)
