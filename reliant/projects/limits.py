"""How much of this process one project, model or route may hold, so that others always find room.

Work takes places, and counts towards several shares at once. It is refused if any of them is full.
"""

import threading
from collections.abc import Hashable, Mapping
from typing import Self

from django.conf import settings

from reliant.llm import ModelRef
from reliant.projects.errors import Refusal

# Work takes a further place for each of these that it keeps in memory.
BYTES_PER_PLACE = 128 * 1024
MAX_LOGINS = 64
MAX_FORMS = 256

_ALL_CALLS = "calls"

_lock = threading.Lock()
_taken: dict[Hashable, int] = {}


class Places:
    """Held until `close()`, or the end of a `with` block. `shares` gives the size of each."""

    def __init__(self, shares: Mapping[Hashable, float], size: int = 0, count: int = 1) -> None:
        self._shares, self._count, self._held = shares, count, 0
        self._closed = False
        self.grow(size, or_refuse=True)

    def grow(self, size: int, *, or_refuse: bool = False) -> None:
        """Hold enough for `size` bytes in all."""
        wanted = self._count + size // BYTES_PER_PLACE
        with _lock:
            if wanted <= self._held or self._closed:
                return
            # Only what others hold counts, so that no work is too large for an idle server.
            if or_refuse and any(
                _taken.get(share, 0) - self._held >= limit for share, limit in self._shares.items()
            ):
                message = "The server is at its limit of calls in flight."
                raise Refusal(message, error="Too Many Requests", status=429, retry_after=1)
            self._hold(wanted)

    def close(self) -> None:
        with _lock:
            self._closed = True
            self._hold(0)

    def _hold(self, places: int) -> None:
        for share in self._shares:
            # Callers can invent models, so an empty share is forgotten.
            if taken := _taken.pop(share, 0) + places - self._held:
                _taken[share] = taken
        self._held = places

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def model_calls(project_id: int, model: ModelRef, size: int, count: int = 1) -> Places:
    """For `count` calls at once, with `size` bytes of text between them."""
    limit = settings.MAX_CALLS_IN_FLIGHT
    shares: dict[Hashable, float] = {
        ("project and model", project_id, model): limit,
        ("project", project_id): 1.2 * limit,
        ("model", model): 1.2 * limit,
        ("provider", model.provider): 1.4 * limit,
        _ALL_CALLS: 1.5 * limit,
    }
    return Places(shares, size, count)


def calls_in_flight() -> int:
    return _taken.get(_ALL_CALLS, 0)


def api_request(project_id: int, route: Hashable) -> Places:
    """For a request with a key, whatever it waits for: its body, a lock, a model or its reader."""
    on_one_route = 1.25 * settings.MAX_CALLS_IN_FLIGHT + 32
    shares: dict[Hashable, float] = {
        ("route", project_id, route): on_one_route,
        ("requests", project_id): on_one_route + 64,
        "requests": _max_api_requests(),
    }
    return Places(shares)


def form(*, login: bool) -> Places:
    """For a form that a browser has sent. Anyone can send the login's, so it is kept apart."""
    return Places({"logins": MAX_LOGINS} if login else {"forms": MAX_FORMS})


def _max_api_requests() -> int:
    return int(2 * settings.MAX_CALLS_IN_FLIGHT + 128)


def max_requests() -> int:
    return _max_api_requests() + MAX_LOGINS + MAX_FORMS
