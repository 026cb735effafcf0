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


@contextmanager
def start_postgres() -> Iterator[Postgres]:
    programs = _programs()
    port, password = str(free_port()), secrets.token_hex()
    with scratch_folder() as folder:
        options: dict[str, Any] = {"cwd": folder, "env": clean_environment(LC_ALL="C")}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            account = pwd.getpwnam("nobody")
            os.chown(folder, account.pw_uid, account.pw_gid)
            options |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
        password_file = folder / "password"
        password_file.write_text(password)
        password_file.chmod(0o644)  # The folder is private.
        access = ["--username=postgres", "--auth=scram-sha-256", f"--pwfile={password_file}"]
        run([programs / "initdb", "--pgdata=data", "--encoding=UTF8", *access], **options)

        def ready() -> bool:
            check = [programs / "pg_isready", "-q", "-U", "postgres", "-h", HOST, "-p", port]
            return subprocess.run(list(map(str, check))).returncode == 0

        with serving(
            [programs / "postgres", "-D", "data", "-h", HOST, "-p", port, "-k", ""],
            ready=ready,
            stop=signal.SIGQUIT,  # The data is about to be deleted: no last checkpoint.
            **options,
        ) as pid:
            yield Postgres(pid, f"postgres://postgres:{password}@{HOST}:{port}")


def _programs() -> Path:
    if initdb := shutil.which("initdb"):
        return Path(initdb).resolve().parent
    # Debian and Ubuntu keep the server's programs off PATH.
    if shutil.which("pg_config"):
        folder = Path(run(["pg_config", "--bindir"]).strip())
        if (folder / "initdb").exists():
            return folder
    raise BenchmarkError("Install the PostgreSQL server, with initdb or pg_config on PATH.")
