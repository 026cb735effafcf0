"""A call to a provider over HTTP."""

import asyncio
import json
import threading
import time
from typing import TYPE_CHECKING, Any

from reliant.lib import jsontext
from reliant.llm import failures, loop, wire
from reliant.llm.profiles import Endpoint, endpoint_of
from reliant.llm.types import Completion, Prompt, timed_out

if TYPE_CHECKING:
    import httpx2

    from reliant.llm.sdks import Client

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


def send(prompt: Prompt, deadline: float) -> Completion:
    provider = prompt.model.provider
    if provider == "anthropic":
        write, read = wire.anthropic_request, wire.anthropic_completion
    else:
        write, read = wire.openai_request, wire.openai_completion

    body = jsontext.dumps(write(prompt)).encode()
    response = loop.run(_post(connect(provider), body, deadline))
    reply = _decode(response.content)
    if not response.is_success:
        if completion := wire.rejected_generation(reply):
            return completion
        raise failures.from_status(provider, response.status_code, response.headers, reply)
    if completion := read(reply):
        return completion
    raise failures.from_bad_reply(provider, response.status_code, reply)


async def _post(client: "Client", body: bytes, deadline: float) -> "httpx2.Response":
    try:
        # The SDKs' own timeouts count each read, so a trickling reply would outlive them.
        async with asyncio.timeout(deadline - time.monotonic()):
            return await client.post(body)
    except TimeoutError:
        raise timed_out(client.provider) from None


def _decode(content: bytes) -> Any:
    try:
        return json.loads(content.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
