"""Remembers, in this process, which models are down, so that they stop delaying their fallbacks."""

import threading
from time import monotonic

FAILED_CALLS = 5
SECONDS_BETWEEN_PROBES = 10
MAX_MODELS = 1000

_lock = threading.Lock()
# For each model: the calls in a row that it has failed, and when to try it first again.
_failing: dict[str, tuple[int, float]] = {}


def is_down(model: str) -> bool:
    """False for one call now and then, which finds out whether the model is back."""
    with _lock:
        failures, probe_at = _failing.get(model, (0, 0.0))
        if failures < FAILED_CALLS:
            return False
        if monotonic() < probe_at:
            return True
        _failing[model] = failures, monotonic() + SECONDS_BETWEEN_PROBES
        return False


def record(model: str, *, answered: bool) -> None:
    with _lock:
        failures, _ = _failing.pop(model, (0, 0.0))
        if not answered and len(_failing) < MAX_MODELS:
            _failing[model] = failures + 1, monotonic() + SECONDS_BETWEEN_PROBES


def forget() -> None:
    with _lock:
        _failing.clear()
