import signal
import threading
from typing import Any

from django.core.management import BaseCommand, call_command

from reliant.operations.worker import background_work


class Command(BaseCommand):
    help = "Run background work (learning, webhooks, retention) without serving HTTP."

    def handle(self, **options: Any) -> None:
        call_command("migrate", verbosity=0)
        stop = threading.Event()
        for signum in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signum, lambda *_: stop.set())
        with background_work():
            stop.wait()
