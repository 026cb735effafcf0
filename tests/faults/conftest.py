import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support.installation import Installation

# The receiver is on loopback, and a line for every request would bury the failures.
ENVIRON = {"RELIANT_WEBHOOK_ALLOWED_NETWORKS": "127.0.0.1", "RELIANT_LOG_LEVEL": "WARNING"}


@pytest.fixture(autouse=True)
def _environ(monkeypatch):
    for name, value in ENVIRON.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def servers_embed(embeddings, settings, monkeypatch):
    """Processes that start after this have the scripted embedding model."""
    monkeypatch.setenv("RELIANT_EMBEDDING_MODEL", settings.EMBEDDING_MODEL)


@pytest.fixture
def installation():
    return Installation.of_this_test()


class SmallDisk:
    def __init__(self, path):
        self.path, self._ballast = path, path / "ballast"

    def fill(self):
        with self._ballast.open("wb", buffering=0) as file, pytest.raises(OSError, match="space"):
            for _ in range(200):
                file.write(bytes(2**20))

    def free(self):
        self._ballast.unlink()


@pytest.fixture
def small_disk():
    if os.geteuid() != 0:
        pytest.skip("mounting a tmpfs needs root")
    with tempfile.TemporaryDirectory(prefix="reliant-disk-") as folder:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=128m", "tmpfs", folder], check=True)
        yield SmallDisk(Path(folder))
        # Lazily, since a server's files may still be open.
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture
def two_servers(start_server):
    """On the test's database."""
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda _: start_server(), range(2)))
