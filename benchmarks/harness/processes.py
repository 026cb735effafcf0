"""Start and stop the programs that a benchmark needs, leaving nothing behind."""

import http.client
import os
import resource
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

CHECKOUT = Path(__file__).resolve().parents[2]
HOST = "127.0.0.1"
START_SECONDS = 120
STOP_SECONDS = 20
OPEN_FILES = 10_000

Command = Sequence[str | Path]


class BenchmarkError(Exception):
    """The run went wrong, so its figures would mean nothing."""


def run_benchmark(benchmark: Callable[[], None]) -> None:
    """Run a command's body, so that a failure or SIGTERM still stops all that it started."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A thousand calls in flight need more sockets than a shell's usual limit allows.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(OPEN_FILES, hard)), hard))
    try:
        benchmark()
    except BenchmarkError as error:
        sys.exit(f"Benchmark failed: {error}")
    except KeyboardInterrupt:
        sys.exit("Interrupted")


@contextmanager
def scratch_folder() -> Iterator[Path]:
    # /tmp is often held in memory, where a durable commit would cost nothing.
    parent = os.environ.get("TMPDIR", "/var/tmp")
    with tempfile.TemporaryDirectory(prefix="reliant-benchmark-", dir=parent) as folder:
        yield Path(folder)


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        port: int = listener.getsockname()[1]
    return port


def clean_environment(**settings: str) -> dict[str, str]:
    """Only these settings: the shell's own keys, proxies and tuning must not reach a server."""
    inherited = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    return inherited | settings


def run(command: Command, **options: Any) -> str:
    """Run a program to its end and return what it printed."""
    result = subprocess.run(command, capture_output=True, text=True, **options)
    if result.returncode:
        raise BenchmarkError(f"{_shown(command)} failed:\n{result.stdout}{result.stderr}")
    return str(result.stdout)


@contextmanager
def serving(
    command: Command,
    *,
    env: Mapping[str, str],
    ready: Callable[[], bool],
    stop: signal.Signals = signal.SIGTERM,
    cwd: Path = CHECKOUT,
    **options: Any,
) -> Iterator[int]:
    """Keep a server running, from the moment it is ready, and give its process id."""
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(
            command, env=env, cwd=cwd, stdout=log, stderr=log, start_new_session=True, **options
        )
        try:
            deadline = time.monotonic() + START_SECONDS
            while not ready():
                if process.poll() is not None or time.monotonic() > deadline:
                    output = Path(log.name).read_text(errors="replace")
                    raise BenchmarkError(f"{_shown(command)} did not start:\n{output}")
                time.sleep(0.05)
            yield process.pid
        finally:
            process.send_signal(stop)
            try:
                process.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()


def answers(port: int, path: str = "/health") -> Callable[[], bool]:
    """A readiness check: whether a GET of this path succeeds."""

    def check() -> bool:
        connection = http.client.HTTPConnection(HOST, port, timeout=5)
        with closing(connection), suppress(OSError):
            connection.request("GET", path)
            return connection.getresponse().status == 200
        return False

    return check


def _shown(command: Command) -> str:
    return " ".join(map(str, command))
