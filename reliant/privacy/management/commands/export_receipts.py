from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from reliant.privacy.commands import ExportCommand, checked_id, write_output
from reliant.privacy.models import Receipt
from reliant.privacy.receipt_file import export_receipts
from reliant.privacy.receipts import receipts_for, receipts_of


class Command(ExportCommand):
    help = "Write the privacy receipts as JSON Lines, to keep apart from the database's backups."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--project", metavar="NAME", help="every project if left out")
        parser.add_argument("--end-user-id", metavar="ID", help="only those about this person")
        self.add_output_argument(parser)

    def handle(
        self, *, project: str | None, end_user_id: str | None, output: Path | None, **options: Any
    ) -> None:
        if end_user_id is not None:
            receipts = receipts_for(self.find_project(project).pk, checked_id(end_user_id))
        elif project is not None:
            receipts = receipts_of(self.find_project(project).pk)
        else:
            receipts = Receipt.objects.all()
        write_output(export_receipts(receipts), output)
