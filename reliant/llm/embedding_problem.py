"""The embedding model's last problem, in a file, since another process may show it on Home."""

from contextlib import suppress
from pathlib import Path

from django.conf import settings

from reliant.lib.ids import digest


def _file() -> Path:
    return Path(settings.DATA_DIR) / f"embedding-{digest(settings.EMBEDDING_MODEL)[:8]}.problem"


def note(problem: str | None) -> None:
    # On a full or read-only disk, the log still has it.
    with suppress(OSError):
        if problem:
            _file().write_text(problem, "utf-8")
        else:
            _file().unlink(missing_ok=True)


def noted() -> str | None:
    try:
        return _file().read_text("utf-8")
    except FileNotFoundError:
        return None
