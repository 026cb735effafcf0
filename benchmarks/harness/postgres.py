"""A throw-away PostgreSQL cluster with the stock settings, so every commit reaches the disk."""

import os
import pwd
import secrets
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import psycopg
from psycopg import sql

from benchmarks.harness.processes import (
    HOST,
    BenchmarkError,
    clean_environment,
    free_port,
    run,
    scratch_folder,
    serving,
)


@dataclass(frozen=True)
class Postgres:
    pid: int
    url: str

    def create_database(self, name: str) -> str:
        """Make an empty database and return its URL."""
        with psycopg.connect(f"{self.url}/postgres", autocommit=True) as connection:
            connection.execute(sql.SQL("CREATE DATABASE {}").format(sql.Identifier(name)))
        return f"{self.url}/{name}"


def query_value(database_url: str, query: str) -> Any:
    with psycopg.connect(database_url) as connection:
        return connection.execute(query).fetchall()[0][0]


class Cluster:
    """A new cluster in a private folder. It can be run again, at the same address."""

    def __init__(self, folder: Path) -> None:
        self._port, self._password = str(free_port()), secrets.token_hex()
        self._options: dict[str, Any] = {"cwd": folder, "env": clean_environment(LC_ALL="C")}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            account = pwd.getpwnam("nobody")
            os.chown(folder, account.pw_uid, account.pw_gid)
            self._options |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
        password_file = folder / "password"
        password_file.write_text(self._password)
        password_file.chmod(0o644)  # The folder is private.
        access = ["--username=postgres", "--auth=scram-sha-256", f"--pwfile={password_file}"]
        run([program("initdb"), "--pgdata=data", "--encoding=UTF8", *access], **self._options)

    @contextmanager
    def running(self, *settings: str) -> Iterator[Postgres]:
        address = ["-h", HOST, "-p", self._port]
        check = [str(program("pg_isready")), "-q", "-U", "postgres", *address]
        with serving(
            [
                program("postgres"),
                "-D",
                "data",
                *address,
                "-k",
                "",
                *(f"--{each}" for each in settings),
            ],
            ready=lambda: subprocess.run(check).returncode == 0,
            stop=signal.SIGQUIT,  # With no last checkpoint, as in a crash.
            **self._options,
        ) as pid:
            yield Postgres(pid, f"postgres://postgres:{self._password}@{HOST}:{self._port}")


@contextmanager
def start_postgres(*settings: str) -> Iterator[Postgres]:
    with scratch_folder() as folder, Cluster(folder).running(*settings) as postgres:
        yield postgres


def program(name: str) -> Path:
    return _programs() / name


@cache
def _programs() -> Path:
    if initdb := shutil.which("initdb"):
        return Path(initdb).resolve().parent
    # Debian and Ubuntu keep the server's programs off PATH.
    if shutil.which("pg_config"):
        folder = Path(run(["pg_config", "--bindir"]).strip())
        if (folder / "initdb").exists():
            return folder
    raise BenchmarkError("Install the PostgreSQL server, with initdb or pg_config on PATH.")
