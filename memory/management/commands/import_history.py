from argparse import ArgumentParser, FileType
from contextlib import closing
from typing import Any, BinaryIO

from django.core.management import CommandError

from memory.importing import Imported, Staging, write_at_once, write_in_steps
from memory.serializers import ImportLine, ImportThreadLine
from reliant.lib import jsonlines
from reliant.projects.commands import ProjectCommand
from reliant.projects.errors import NotFound, Refusal
from reliant.projects.fields import validated


class Command(ProjectCommand):
    help = "Add past turns from a JSON Lines file. Running it again adds only what is new."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("file", metavar="FILE", type=FileType("rb"), help="- reads stdin")
        parser.add_argument("--schema", metavar="ID", help="for records that have no schema_id")
        parser.add_argument("--dry-run", action="store_true", help="check the file, write nothing")
        parser.add_argument(
            "--atomic",
            action="store_true",
            help="write in one transaction, while these people's calls wait (on SQLite, all calls)",
        )

    def handle(self, *args: Any, file: BinaryIO, **options: Any) -> None:
        with file, closing(Staging(self.find_project(options["project"]).pk)) as staging:
            try:
                self.stage(file, staging, options["schema"])
            except jsonlines.BadLine as fault:
                raise CommandError(f"Nothing was imported. {fault}") from None
            if not staging.turn_count:
                raise CommandError("The file holds no turns.")
            cut = f"{staging.truncated_count:,} too long to keep whole"
            if options["dry_run"]:
                self.stdout.write(f"Checked {staging.turn_count:,} turns; {cut}. Nothing written.")
                return
            result = self.write(staging, atomic=options["atomic"])
        self.stdout.write(
            f"Imported {result.imported:,} turns into {result.threads:,} threads; "
            f"{result.skipped:,} already there; {cut}."
        )
        if result.dropped:
            self.stdout.write(
                f"Left out {result.dropped:,} turns: their person was erased, "
                "or their thread deleted, during the import."
            )

    def write(self, staging: Staging, *, atomic: bool) -> Imported:
        write = write_at_once if atomic else write_in_steps
        try:
            with self.progress("Writing", "turns", staging.turn_count) as progress:
                return write(staging, progress.update)
        except BaseException:
            if not atomic:
                self.stderr.write("Stopped part-way. Run the same command again to add the rest.")
            raise

    def stage(self, file: BinaryIO, staging: Staging, schema_id: str | None) -> None:
        with self.progress("Checking", "turns") as progress:
            for line, record in jsonlines.records(file):
                if schema_id:
                    record.setdefault("schema_id", schema_id)
                try:
                    staging.add(
                        validated(ImportThreadLine if "turns" in record else ImportLine, record)
                    )
                except NotFound:
                    problem = f"This project has no schema {record['schema_id']!r}."
                    raise jsonlines.BadLine(line, problem) from None
                except Refusal as refusal:
                    raise jsonlines.BadLine(line, refusal.message) from None
                progress.update(staging.turn_count - progress.n)
