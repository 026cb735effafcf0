from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand

from reliant.operations.backups import restore


class Command(BaseCommand):
    help = "Make a backup the SQLite database of an installation that has none."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *, file: Path, **options: Any) -> None:
        self.stdout.write(
            f"Restored to {restore(file)}. People erased since the backup are in it: "
            "replay their receipts before you serve."
        )
