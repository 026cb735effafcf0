"""Who spends a load's CPU time."""

import time
from contextlib import suppress

import psutil


def _seconds(pids):
    total = 0
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            total += sum(psutil.Process(pid).cpu_times()[:2])
    return total


def cpu_seconds(servers, installation):
    """So far. Of PostgreSQL, it counts the connections that are open, if it runs here."""
    spent = {
        "callers and provider": time.process_time(),
        "requests": _seconds(child for server in servers for child in server.children()),
        "background work": _seconds(server.process.pid for server in servers),
    }
    if installation.url:
        backends = "SELECT pid FROM pg_stat_activity WHERE datname = current_database()"
        spent["PostgreSQL"] = _seconds(pid for (pid,) in installation.query(backends))
    return spent
