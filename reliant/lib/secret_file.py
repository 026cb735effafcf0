import secrets
from pathlib import Path

from filelock import FileLock


def read_or_create(path: Path) -> str:
    """A secret that is generated once, and the same for processes that start together."""
    with FileLock(f"{path}.lock"):
        path.touch(mode=0o600)
        if not path.read_text():
            path.write_text(secrets.token_urlsafe(50))
        return path.read_text().strip()
