import hashlib
import secrets
import time


def new_id(prefix: str = "c") -> str:
    """An unguessable id that sorts by time, so that new rows go to the end of an index."""
    return f"{prefix}{time.time_ns() // 1_000_000:011x}{secrets.token_hex(8)}"


def digest(text: str) -> str:
    """Stands for a key or a caller's id in an index, whatever its length."""
    return hashlib.sha256(text.encode()).hexdigest()
