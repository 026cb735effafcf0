from argparse import ArgumentParser, FileType
from typing import Any, BinaryIO

from django.core.management import CommandError

from memory.models import Origin
from pals.legacy.cells import printable
from pals.legacy.importing import ORIGINS, import_tags
from pals.legacy.report import DRY_RUN
from reliant.lib.jsonlines import BadLine
from reliant.lib.masking import in_words
from reliant.projects.commands import ProjectCommand


class Command(ProjectCommand):
    help = "Add legacy tags and their memories from a JSON Lines file. A repeat adds nothing."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("file", metavar="FILE", type=FileType("rb"), help="- reads stdin")
        parser.add_argument(
            "--origin",
            choices=ORIGINS,
            default=Origin.LEARNED.value,
            help="for memories that state none: learned ones can still change, "
            "and added ones migrate as pins (default: learned)",
        )
        parser.add_argument("--dry-run", action="store_true", help="check the file, write nothing")

    def handle(self, *args: Any, file: BinaryIO, **options: Any) -> None:
        project = self.find_project(options["project"])
        try:
            with file, self.progress("Importing", "memories") as progress:
                imported = import_tags(
                    project.pk,
                    file,
                    origin=options["origin"],
                    dry_run=options["dry_run"],
                    on_progress=progress.update,
                )
        except BadLine as fault:
            raise CommandError(f"{printable(str(fault))}\nNothing was imported.") from None
        if options["dry_run"]:
            self.stdout.write(DRY_RUN)
        self.stdout.write(f"New tags: {imported.tags:,}")
        self.stdout.write(f"New memories: {imported.memories:,}")
        self.stdout.write(f"Already there: {imported.already_there:,}")
        if imported.left_out:
            self.stdout.write(
                f"Left out, as their person has turned memory off: {imported.left_out:,}"
            )
        if imported.masked:
            self.stdout.write(f"Secrets masked: {in_words(imported.masked)}")
