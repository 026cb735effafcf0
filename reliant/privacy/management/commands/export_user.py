from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from reliant.privacy.commands import PersonCommand, add_output_argument, write_output
from reliant.privacy.export import export_person
from reliant.privacy.receipts import Actor


class Command(PersonCommand):
    help = "Write everything about a person as one JSON document, and leave a receipt."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        add_output_argument(parser)

    def handle(
        self, *, end_user_id: str, project: str | None, output: Path | None, **options: Any
    ) -> None:
        project_id = self.find_project_of(end_user_id, project).pk
        export = export_person(project_id, end_user_id, Actor.command("export_user"))
        write_output(export.chunks, output)
        self.stderr.write(f"Exported. Receipt: {export.receipt}", style_func=str)
