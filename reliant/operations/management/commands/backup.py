from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand

from reliant.operations.backups import back_up


class Command(BaseCommand):
    """Unlike most commands it does not migrate, so it can be the first step of an upgrade."""

    help = "Copy the SQLite database to a new private file. The server can keep running."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *, file: Path, **options: Any) -> None:
        back_up(file)
        self.stdout.write(f"Wrote {file} ({file.stat().st_size:,} bytes).")
