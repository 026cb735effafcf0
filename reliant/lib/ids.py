import hashlib
import os
import random
import time

# Ids are not secrets, and the system's randomness costs a call that lets go of the GIL.
_random = random.Random()
os.register_at_fork(after_in_child=_random.seed)


def random_hex() -> str:
    return f"{_random.getrandbits(64):016x}"


def new_id(prefix: str = "c") -> str:
    """An id that sorts by time, so that new rows go to the end of an index."""
    return f"{prefix}{time.time_ns() // 1_000_000:011x}{random_hex()}"


def digest(text: str) -> str:
    """Stands for a key or a caller's id in an index, whatever its length."""
    return hashlib.sha256(text.encode()).hexdigest()


def short_digest(text: str) -> int:
    """60 bits of it, for an integer column."""
    return int(digest(text)[:15], 16)
