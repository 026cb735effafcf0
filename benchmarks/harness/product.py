"""Reliant as its users run it: `manage.py serve` with the default settings."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.harness.client import request
from benchmarks.harness.processes import (
    CHECKOUT,
    answers,
    clean_environment,
    free_port,
    run,
    scratch_folder,
    serving,
)
from benchmarks.harness.provider import Provider

MANAGE = [sys.executable, "manage.py"]


@dataclass(frozen=True)
class Reliant:
    pid: int
    port: int
    key: str
    env: dict[str, str]

    @property
    def headers(self) -> dict[str, str]:
        return {"X-Reliant-Key": self.key}

    def request(self, method: str, path: str, body: object = None) -> Any:
        return request(self.port, method, path, body, self.headers)

    def manage(self, *arguments: str) -> str:
        return _manage(self.env, *arguments)


def environment(data_dir: Path, database_url: str | None, **settings: str) -> dict[str, str]:
    return clean_environment(
        RELIANT_DATA_DIR=str(data_dir),
        RELIANT_ENV_FILE=os.devnull,
        DATABASE_URL=database_url or "",
        # Otherwise every new data folder would download it.
        **{"RELIANT_EMBEDDING_MODEL": "none", **settings},
    )


@contextmanager
def start_reliant(
    provider: Provider, database_url: str | None, **settings: str
) -> Iterator[Reliant]:
    """Serve one new project, `benchmark`. With no database URL, Reliant uses its own SQLite."""
    with scratch_folder() as folder:
        env = environment(folder, database_url, **provider.settings, **settings)
        _manage(env, "migrate")
        key = _manage(env, "create_project", "benchmark").splitlines()[-1]
        port = free_port()
        with serving([*MANAGE, "serve", "--port", str(port)], env=env, ready=answers(port)) as pid:
            yield Reliant(pid, port, key, env)


def _manage(env: dict[str, str], *arguments: str) -> str:
    return run([*MANAGE, *arguments], env=env, cwd=CHECKOUT)
