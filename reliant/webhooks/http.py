"""The only way out for a delivery: one signed POST, bounded in time and in what is read back."""

import asyncio
import hmac
import socket
from collections.abc import Mapping
from contextlib import closing
from typing import Any, NamedTuple

import aiohttp
from django.conf import settings

import reliant
from reliant.lib import jsontext
from reliant.webhooks.targets import NOT_PUBLIC, is_allowed

MAX_RESPONSE_BYTES = 2048


class Outcome(NamedTuple):
    status: int | None = None
    # Empty when the endpoint accepted the delivery.
    error: str = ""
    body: str = ""


def _guarded_socket(target: aiohttp.AddrInfoType) -> socket.socket:
    """Judges the very address that is connected to next, so a name cannot change in between."""
    family, kind, protocol, _, address = target
    if not is_allowed(address[0], settings.WEBHOOK_ALLOWED_NETWORKS):
        raise PermissionError(NOT_PUBLIC)
    return socket.socket(family, kind, protocol)


def _explain(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return f"No answer within {settings.WEBHOOK_TIMEOUT_SECONDS:g} s."
    if isinstance(error, aiohttp.ClientSSLError):
        return "The TLS connection could not be made or trusted."
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "The host name could not be resolved."
    if isinstance(error, aiohttp.ClientConnectorError):
        return NOT_PUBLIC if NOT_PUBLIC in str(error.os_error) else "The connection failed."
    return f"The request failed ({type(error).__name__})."


async def _post(url: str, body: bytes, headers: Mapping[str, str]) -> Outcome:
    status, start = None, b""
    try:
        async with (
            asyncio.timeout(settings.WEBHOOK_TIMEOUT_SECONDS),
            aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(socket_factory=_guarded_socket),
                trust_env=False,
                auto_decompress=False,
            ) as session,
            session.post(url, data=body, headers=headers, allow_redirects=False) as response,
        ):
            status = response.status
            while chunk := await response.content.read(MAX_RESPONSE_BYTES - len(start)):
                start += chunk
    except (aiohttp.ClientError, OSError, ValueError) as error:
        # Once the status is known it decides, whatever becomes of the body.
        if status is None:
            return Outcome(error=_explain(error))
    problem = "" if 200 <= status < 300 else f"The endpoint answered {status}."
    if 300 <= status < 400:
        problem += " Redirects are not followed."
    return Outcome(status, problem, start.decode(errors="replace"))


def post(url: str, payload: Any, *, secret: str, event: str, delivery_id: str) -> Outcome:
    body = jsontext.dumps(payload).encode()
    headers = {
        "Content-Type": "application/json",
        "Accept-Encoding": "identity",
        "User-Agent": f"Reliant/{reliant.__version__}",
        "X-Reliant-Event": event,
        "X-Reliant-Delivery": delivery_id,
    }
    if secret:
        signature = hmac.new(secret.encode(), body, "sha256").hexdigest()
        headers["X-Reliant-Signature"] = f"sha256={signature}"
    if payload.get("test"):
        headers["X-Reliant-Test"] = "true"
    # A loop of its own: a stuck name look-up must neither delay model calls nor be waited for.
    with closing(asyncio.new_event_loop()) as loop:
        return loop.run_until_complete(_post(url, body, headers))
