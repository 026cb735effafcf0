import secrets
from contextlib import suppress
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured
from filelock import FileLock


def read_or_create(path: Path) -> str:
    """A secret that is generated once, and the same for processes that start together."""
    try:
        # The lock is a file too, which a read-only folder would not take.
        with suppress(FileNotFoundError):
            if secret := path.read_text().strip():
                return secret
        with FileLock(f"{path}.lock"):
            path.touch(mode=0o600)
            if not path.read_text().strip():
                path.write_text(secrets.token_urlsafe(50))
            return path.read_text().strip()
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "It is not text"
        raise ImproperlyConfigured(
            f"Cannot use {path}: {cause}. Give this user access to it, or set SECRET_KEY. Or "
            "delete it to have a new one made, which signs everyone out of the dashboard."
        ) from error
