from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from reliant.privacy.commands import (
    ExportCommand,
    PersonCommand,
    describe_leftovers,
    write_output,
)
from reliant.privacy.export import export_person
from reliant.privacy.receipts import Actor
from reliant.privacy.unattributed import named


class Command(PersonCommand, ExportCommand):
    help = "Write everything about a person as one JSON document, and leave a receipt."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        self.add_output_argument(parser)

    def handle(
        self, *, end_user_id: str, project: str | None, output: Path | None, **options: Any
    ) -> None:
        project_id = self.find_project_of(end_user_id, project).pk
        actor = Actor.command("export_user")
        export = export_person(project_id, end_user_id, actor, read_only=bool(self.unwritable))
        write_output(export.chunks, output)
        if leftovers := named(project_id, export.receipt.unattributed):
            heading = "These cannot be attributed to them and are left out. Check them yourself:"
            self.stderr.write(describe_leftovers(heading, leftovers), style_func=str)
        proof = (
            f"No receipt. {self.unwritable}" if self.unwritable else f"Receipt: {export.receipt}"
        )
        self.stderr.write(f"Exported. {proof}", style_func=str)
