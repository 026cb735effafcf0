"""Real server and command processes, on the test's database."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import httpx2
import psutil

ROOT = Path(__file__).parents[2]
MANAGE = [sys.executable, str(ROOT / "manage.py")]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def environment(**variables):
    return {**os.environ, "DJANGO_SETTINGS_MODULE": "reliant.settings", **variables}


def manage(*arguments, stdin="", **variables):
    return subprocess.run(
        [*MANAGE, *map(str, arguments)],
        input=stdin,
        env=environment(**variables),
        capture_output=True,
        text=True,
        timeout=120,
    )


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


class Server:
    def __init__(self, log_path, arguments, environ, command="serve", program=MANAGE):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log_path, self._log_start = log_path, 0
        with log_path.open("w") as log:
            self.process = subprocess.Popen(
                [*program, command, "--port", str(self.port), *arguments],
                env=environment(**environ),
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def log(self):
        return self.log_path.read_text()[self._log_start :]

    def forget_log(self):
        self._log_start += self.log.rfind("\n") + 1

    def answered(self):
        """The `method`, `route` and `status` of each request so far."""
        # Once this request's line is there, the earlier ones are.
        last = httpx2.options(f"{self.url}/health", trust_env=False, timeout=60)
        wait_for(lambda: last.headers["X-Request-Id"] in self.log)
        lines = [json.loads(line) for line in self.log.splitlines() if '"route"' in line]
        return [SimpleNamespace(**line) for line in lines if line["method"] != "OPTIONS"]

    def is_listening(self):
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", self.port)) == 0

    def children(self):
        """The ids of the child processes that are answering requests."""
        found = []
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.Error):
                if any(each.status == psutil.CONN_LISTEN for each in child.net_connections()):
                    found.append(child.pid)
        return found

    def wait_until_up(self):
        wait_for(lambda: self.process.poll() is not None or self.is_listening(), seconds=180)
        assert self.process.poll() is None, self.log
        return self

    def stop(self):
        self.process.terminate()
        self.process.wait(60)

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
