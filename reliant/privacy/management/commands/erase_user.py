import math
from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from reliant.privacy import sqlite_files
from reliant.privacy.commands import PersonCommand, describe_leftovers
from reliant.privacy.erasure import erase_person
from reliant.privacy.holdings import LABELS
from reliant.privacy.preview import Preview, preview_erasure
from reliant.privacy.receipts import Actor
from reliant.privacy.unattributed import NamedLeftover, named


class Command(PersonCommand):
    help = "Erase everything about a person, for good, and leave a receipt."

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--dry-run", action="store_true", help="only show the counts")
        parser.add_argument("--memory-off", action="store_true", help="and store nothing again")
        parser.add_argument(
            "--no-input", "--noinput", action="store_true", help="do not ask for confirmation"
        )
        parser.add_argument(
            "--vacuum",
            action="store_true",
            help="on SQLite, rebuild even a large file now, instead of leaving that to the server",
        )

    def handle(self, *, end_user_id: str, project: str | None, **options: Any) -> None:
        project_id = self.find_project_of(end_user_id, project).pk
        if options["dry_run"] or not options["no_input"]:
            self.show_preview(preview_erasure(project_id, end_user_id))
            if options["dry_run"]:
                self.stdout.write("This was a dry run. Nothing was erased.")
                return
            self.confirm()
        actor = Actor.command("erase_user")
        opt_out = options["memory_off"]
        receipt = erase_person(project_id, end_user_id, actor, opt_out=opt_out, patience=math.inf)
        if opt_out:
            self.stdout.write("Memory is off for them.")
        self.show("Deleted:", receipt.counts, named(project_id, receipt.unattributed))
        if receipt.completed_at or (options["vacuum"] and sqlite_files.vacuum()):
            self.stdout.write(f"Erased. Receipt: {receipt}")
        elif options["vacuum"] or sqlite_files.vacuum_is_quick():
            raise CommandError(
                f"Receipt {receipt} is not complete. The SQLite file was not rebuilt, so it may "
                "still hold their text: it is in use, or its disk lacks twice its size in free "
                "space. A running server or worker keeps trying."
            )
        else:
            self.stdout.write(
                "Their rows are deleted. The SQLite file may hold pieces of their text until a "
                f"running server or worker has rebuilt it. In progress. Receipt: {receipt}"
            )

    def confirm(self) -> None:
        try:
            answer = input("Erase this person for good? Type 'yes': ")
        except EOFError:
            raise CommandError(
                "Nothing was erased. Pass --no-input to skip the question."
            ) from None
        if answer.strip().lower() != "yes":
            raise CommandError("Nothing was erased.")

    def show_preview(self, preview: Preview) -> None:
        for schema in preview.schemas:
            self.show_line(f"Schema {schema['schema_slug']}", schema)
        for pal in preview.pals:
            self.show_line(f"PAL {pal['pal_id']}", pal)
        if preview.profile:
            self.show_line("Profile", preview.profile)
        self.show("To be deleted:", preview.counts, preview.unattributed)

    def show_line(self, title: str, row: dict[str, Any]) -> None:
        counts = ", ".join(f"{name} {row[name]:,}" for name in LABELS if name in row)
        self.stdout.write(f"{title}: {counts}")

    def show(self, title: str, counts: dict[str, int], leftovers: list[NamedLeftover]) -> None:
        self.stdout.write(title)
        self.stdout.write(f"{1:>9}  Person")
        for name, label in LABELS.items():
            if counts[name]:
                self.stdout.write(f"{counts[name]:>9,}  {label}")
        if leftovers:
            heading = "These cannot be attributed to them and stay. Check them yourself:"
            self.stdout.write(describe_leftovers(heading, leftovers))
