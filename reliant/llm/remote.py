"""Bytes to a provider and bytes back, whole or as they arrive. Nothing here reads them."""

import asyncio
import math
import threading
import time
from collections.abc import AsyncGenerator, Mapping
from typing import TYPE_CHECKING, Any, cast

from reliant.llm import loop
from reliant.llm.profiles import Endpoint, endpoint_of
from reliant.llm.types import Head, timed_out

if TYPE_CHECKING:
    from reliant.llm.sdks import Client

MAX_REPLY_BYTES = 16 * 1024 * 1024
# A stream wraps each token in some hundred bytes of JSON.
MAX_STREAM_BYTES = 64 * 1024 * 1024

_clients: dict[Endpoint, "Client"] = {}
_building = threading.Lock()


def connect(provider: str) -> "Client":
    """The provider's client, built on first use by the calling thread, so the loop never stalls."""
    endpoint = endpoint_of(provider)
    if endpoint not in _clients:
        with _building:
            if endpoint not in _clients:
                from reliant.llm.sdks import build_client

                _clients[endpoint] = build_client(endpoint)
    return _clients[endpoint]


def post(
    provider: str, path: str, body: bytes, deadline: float, headers: Mapping[str, str] | None = None
) -> tuple[Head, bytes]:
    """The whole reply, whatever its status. `path` is added to the provider's address."""
    parts = connect(provider).post(path, body, headers, MAX_REPLY_BYTES)
    try:
        head, *chunks = loop.run(_collect(parts, deadline))
    except TimeoutError:
        raise timed_out(provider) from None
    return head, b"".join(chunks)


async def _collect(parts: AsyncGenerator[Head | bytes], deadline: float) -> list[Any]:
    async with asyncio.timeout(deadline - time.monotonic()):
        return [part async for part in parts]


def start_stream(
    provider: str,
    path: str,
    body: bytes,
    deadline: float,
    headers: Mapping[str, str] | None = None,
    max_silence: float = math.inf,
) -> loop.Stream[Head | bytes]:
    """The reply's head, whatever its status, and then its body. The caller must close it."""
    parts = connect(provider).post(path, body, headers, MAX_STREAM_BYTES)
    return loop.Stream(parts, deadline, timed_out(provider), max_silence)


def open_stream(
    provider: str, path: str, body: bytes, deadline: float, headers: Mapping[str, str] | None = None
) -> tuple[Head, loop.Stream[bytes]]:
    """The same, but it waits for the head."""
    stream = start_stream(provider, path, body, deadline, headers)
    head = next(part for part in stream if isinstance(part, Head))
    return head, cast("loop.Stream[bytes]", stream)
