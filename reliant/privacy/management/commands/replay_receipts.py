import sys
from argparse import ArgumentParser
from contextlib import nullcontext
from typing import Any

from django.core.management import CommandError

from reliant.privacy import sqlite_files
from reliant.privacy.commands import describe_leftovers
from reliant.privacy.receipts import Actor
from reliant.privacy.replay import Replayed, replay_receipts
from reliant.privacy.unattributed import named
from reliant.projects.commands import ServiceCommand


class Command(ServiceCommand):
    help = "After restoring a backup, repeat the erasures and opt-outs in a file of receipts."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", help="what export_receipts wrote, or - for standard input")
        parser.add_argument("--dry-run", action="store_true", help="only show the counts")

    def handle(self, *, file: str, dry_run: bool, **options: Any) -> None:
        try:
            opened = nullcontext(sys.stdin.buffer) if file == "-" else open(file, "rb")  # noqa: SIM115
        except OSError as error:
            raise CommandError(f"Cannot read {file}: {error.strerror}.") from error
        with opened as lines:
            result = replay_receipts(lines, Actor.command("replay_receipts"), dry_run=dry_run)
        self.report(result, "to be " if dry_run else "")
        if not dry_run and not sqlite_files.vacuum():
            raise CommandError(
                "The SQLite file may still hold their text: it is in use, or the disk lacks room "
                "to rebuild it. A running server or worker finishes the job when it can."
            )
        if result.unknown_names:
            names = sorted({name for some in result.unknown_names.values() for name in some})
            raise CommandError(
                f"Receipts not restored, for names that this release does not know: "
                f"{len(result.unknown_names):,}, with {', '.join(map(repr, names[:10]))}. There "
                "may be more to erase: replay the file again with the release that wrote it."
            )

    def report(self, result: Replayed, to_be: str) -> None:
        self.stdout.write(f"People {to_be}erased again: {result.people:,}")
        self.stdout.write(f"People who came back afterwards and stay: {result.came_back:,}")
        self.stdout.write(f"Choices about memory {to_be}restored: {result.choices:,}")
        self.stdout.write(f"Receipts {to_be}restored: {result.restored:,}")
        self.stdout.write(f"Receipts already here: {result.already_here:,}")
        for name, count in result.unknown_projects.items():
            self.stdout.write(f"Receipts skipped, as there is no project {name!r} here: {count:,}")
        for receipt_id, (project_id, leftovers) in result.leftovers.items():
            if leftovers:
                heading = f"Receipt {receipt_id} left these for you to check:"
                self.stdout.write(describe_leftovers(heading, named(project_id, leftovers)))
        for receipt in result.without_ties:
            self.stdout.write(
                f"Receipt {receipt} is from an earlier release, and does not say which legacy tags "
                "it erased. Delete any that was migrated to that person after the backup."
            )
