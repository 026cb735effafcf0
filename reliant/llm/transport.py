"""The HTTP client that both SDKs are given: a POST on aiohttp, and nothing else.

Their own aiohttp client has no bound on a reply's size, keeps cookies between calls, and spends
CPU on merging defaults, authentication flows and redirects, none of which these calls use.
"""

import atexit
import os
import urllib.request
from typing import Any

import aiohttp
import httpx2

from reliant.llm import loop
from reliant.llm.types import ErrorKind

MAX_REPLY_BYTES = 16 * 1024 * 1024
CONNECT_SECONDS = 10

# aiohttp sends and reads the bodies, so httpx's objects stream nothing.
_NO_STREAM = httpx2.ByteStream(b"")


def with_body(request: httpx2.Request, body: bytes) -> httpx2.Request:
    extensions = {**request.extensions, "body": body}
    copy = httpx2.Request(request.method, request.url, stream=_NO_STREAM, extensions=extensions)
    copy.headers = request.headers
    return copy


class NoReply(httpx2.TransportError):
    """Either SDK raises its connection error from this."""

    def __init__(self, kind: ErrorKind, reason: str) -> None:
        super().__init__(reason)
        self.kind = kind


class HttpClient(httpx2.AsyncClient):
    """One provider's connections. Calls in flight are limited by the server, so these are not."""

    def __init__(self, base_url: str) -> None:
        super().__init__(transport=httpx2.AsyncBaseTransport(), trust_env=False)
        url = httpx2.URL(base_url)
        # Once, because aiohttp's `trust_env` reads the environment and ~/.netrc on every request.
        direct = urllib.request.proxy_bypass(url.netloc.decode())
        proxy = None if direct else urllib.request.getproxies().get(url.scheme)
        # Like curl, take a bare host:port.
        self._proxy = f"http://{proxy}" if proxy and "://" not in proxy else proxy
        self._tls = httpx2.create_ssl_context()
        self._sessions: dict[int, aiohttp.ClientSession] = {}
        atexit.register(self._close_at_exit)

    def _session(self) -> aiohttp.ClientSession:
        process = os.getpid()
        if process not in self._sessions:
            self._sessions[process] = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, ssl=self._tls),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
                proxy=self._proxy,
            )
        return self._sessions[process]

    def build_request(self, method: str, url: httpx2.URL | str, **parts: Any) -> httpx2.Request:
        """Only the SDK's own headers, and no body yet: see `with_body`."""
        request = httpx2.Request(method, url, headers=parts["headers"], stream=_NO_STREAM)
        request.extensions = {"url": str(url), "headers": request.headers.multi_items()}
        return request

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        parts = request.extensions
        try:
            async with self._session().post(
                parts["url"], data=parts["body"], headers=parts["headers"], allow_redirects=False
            ) as reply:
                body = await _read(reply)
        except aiohttp.ClientError as error:
            raise NoReply("unavailable", _describe(error)) from None
        # aiohttp has undone any compression, so the other headers no longer describe the body.
        kept = [pair for pair in reply.raw_headers if pair[0].lower().startswith(b"retry-after")]
        response = httpx2.Response(reply.status, headers=kept, stream=_NO_STREAM, request=request)
        # Given as `content`, it would be read again through httpx's decoders.
        response._content, response.is_closed = body, True
        return response

    def _close_at_exit(self) -> None:
        if session := self._sessions.get(os.getpid()):
            loop.run(session.close())


async def _read(reply: aiohttp.ClientResponse) -> bytes:
    body = bytearray()
    while chunk := await reply.content.readany():
        body += chunk
        if len(body) > MAX_REPLY_BYTES:
            raise NoReply("bad_reply", f"its reply is over {MAX_REPLY_BYTES >> 20} MB")
    return bytes(body)


def _describe(error: aiohttp.ClientError) -> str:
    """aiohttp's own text names addresses, which API callers should not learn."""
    if isinstance(error, aiohttp.ClientProxyConnectionError | aiohttp.ClientHttpProxyError):
        return "the server's proxy could not be reached, or refused the connection"
    if isinstance(error, aiohttp.ClientSSLError):
        return "its TLS connection could not be verified"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "its host name was not found"
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        return "it could not be reached"
    return f"the connection broke ({type(error).__name__})"
