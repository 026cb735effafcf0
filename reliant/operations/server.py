"""Serves the application on granian's threads."""

import gc
import logging
import multiprocessing
import os
import resource
import socket
import sys
import threading
from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.core.management import CommandError, call_command
from django.db import connections
from django.utils.module_loading import import_string
from granian import Granian
from granian.constants import Interfaces
from granian.log import LogLevels

from reliant.llm import embedded
from reliant.operations.meters import Meters
from reliant.operations.one_core import stay_on_one_core
from reliant.operations.worker import background_work
from reliant.projects import limits, uploads

# Threads beyond the limits answer /health, show pages and send the refusals.
SPARE_THREADS = 64


def _exit_with_parent() -> None:
    """A process that outlived a killed server would keep its port, with no background work."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _tune_for_many_threads() -> None:
    # What is loaded by now stays for good, and a request leaves little cyclic garbage.
    gc.freeze()
    gc.set_threshold(20_000)
    # Each thread that waits for the GIL wakes this often: at 5 ms, a thousand do little else.
    sys.setswitchinterval(0.02)
    # No log line names a thread or a process.
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    # The embedded model computes outside the GIL, on every core.
    if settings.ONE_CORE and sys.platform == "linux" and not embedded.is_downloaded():
        threading.Thread(target=stay_on_one_core, daemon=True).start()


def _load_application() -> Any:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "reliant.settings")
    application = import_string("reliant.wsgi.application")
    _tune_for_many_threads()
    return application


def check_port_is_free(host: str, port: int) -> None:
    # Granian shares its port, so a second server would silently take half the requests.
    try:
        # It does not listen, or whoever waits for the server could take that for its start.
        with socket.socket(socket.getaddrinfo(host, port)[0][0]) as trial:
            trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            trial.bind((host, port))
    except (OSError, OverflowError) as error:
        raise CommandError(f"Cannot listen on {host}:{port}: {error}") from error


def _allow_many_connections() -> None:
    """A call in flight holds two sockets; the usual soft limit is 1,024 files."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = max(soft, 10 * settings.MAX_CALLS_IN_FLIGHT)
    limit = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))


def serve(*, host: str, port: int, workers: int, on_start: Callable[[], None]) -> None:
    check_port_is_free(host, port)
    _allow_many_connections()
    # For the serving processes: granian's allocator and glibc's each keep memory for every thread.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "tcache:false,narenas:2")
    os.environ.setdefault("MALLOC_ARENA_MAX", "2")
    call_command("migrate", verbosity=0)
    connections.close_all()
    if settings.PROMETHEUS_TOKEN:
        Meters()
    threads = limits.max_requests() + uploads.MAX_WITHOUT_KEY + SPARE_THREADS
    server = Granian(
        "reliant.wsgi:application",
        address=socket.getaddrinfo(host, port)[0][4][0],  # type: ignore[arg-type]
        port=port,
        interface=Interfaces.WSGI,
        websockets=False,
        workers=workers,
        blocking_threads=threads,
        backlog=4096,
        backpressure=8 * threads,
        respawn_failed_workers=True,
        workers_kill_timeout=int(settings.CALL_TIMEOUT_SECONDS) + 10,
        log_level=LogLevels.error,
        log_dictconfig={**settings.LOGGING, "loggers": {"_granian": {"level": "ERROR"}}},
    )
    server.on_startup(on_start)
    with background_work():
        server.serve(target_loader=_load_application, wrap_loader=False)
