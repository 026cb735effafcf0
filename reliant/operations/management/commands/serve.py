from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand

from reliant.operations.server import serve


class Command(BaseCommand):
    help = "Migrate the database, serve the API and the dashboard, and run background work."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
        parser.add_argument("--port", type=int, default=8000, help="default: %(default)s")
        parser.add_argument("--workers", type=int, default=1, help="processes; default: 1")

    def handle(self, *, host: str, port: int, workers: int, **options: Any) -> None:
        address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        serve(host=host, port=port, workers=workers, on_start=lambda: self.started(address))

    def started(self, address: str) -> None:
        self.say(f"Reliant is serving at {address} (dashboard: {address}/admin/)")

    def say(self, text: str) -> None:
        self.stdout.write(text)
        self.stdout.flush()
