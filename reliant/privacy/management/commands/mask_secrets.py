from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from reliant.lib import sql
from reliant.lib.masking import in_words
from reliant.privacy import sqlite_files
from reliant.privacy.stored_secrets import count_rows, mask_stored
from reliant.projects.commands import ProjectCommand
from reliant.projects.masking import maskers_for
from reliant.projects.models import Project


class Command(ProjectCommand):
    help = "Mask the secrets in what is already stored, by each project's settings, for good."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--project", metavar="NAME", help="every project if left out")
        parser.add_argument("--dry-run", action="store_true", help="only show the counts")

    def handle(self, *, project: str | None, dry_run: bool, **options: Any) -> None:
        projects = Project.objects.order_by("name")
        for each in projects if project is None else [self.find_project(project)]:
            maskers = maskers_for(each.pk)
            with self.progress(each.name, "rows", count_rows(each.pk)) as progress:
                changed = mask_stored(each.pk, maskers, progress.update, dry_run=dry_run)
            self.stdout.write(f"Secrets in {each}: {in_words(maskers.counts) or 'none'}")
            for label, count in changed.items():
                self.stdout.write(f"{count:>9,}  {label}")
        if dry_run:
            self.stdout.write("This was a dry run. Nothing was changed.")
        # Also when nothing was found: an earlier run may have been cut off before this.
        elif sql.POSTGRESQL or sqlite_files.rebuild():
            self.stdout.write("Done. Backups made before now still hold what was masked.")
        else:
            raise CommandError(
                "The rows are masked, but the SQLite file may still hold pieces of their text: it "
                "is in use, or its disk lacks twice its size in free space. Run this again."
            )
