"""The HTTP client that both SDKs are given: a POST on aiohttp, and nothing else.

Their own aiohttp client keeps cookies, follows redirects and reads a reply of any size.
"""

import atexit
import functools
import os
import urllib.request
from typing import Any

import aiohttp
import httpx2

from reliant.llm import loop
from reliant.llm.types import ProviderError

CONNECT_SECONDS = 10

_NO_BODY = httpx2.ByteStream(b"")
_parsed = functools.cache(httpx2.URL)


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
        """Only what the SDK gave: httpx's merging of defaults costs CPU and would add nothing."""
        url = str(url)
        extensions = {"url": url, "body": parts["content"]}
        return httpx2.Request(
            method, _parsed(url), headers=parts["headers"], stream=_NO_BODY, extensions=extensions
        )

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        """The response has no body: its `reply` extension is aiohttp's, which is still unread."""
        reply = await self._session().post(
            request.extensions["url"],
            data=request.extensions["body"],
            headers=request.headers.multi_items(),
            allow_redirects=False,
        )
        return httpx2.Response(
            reply.status, stream=_NO_BODY, request=request, extensions={"reply": reply}
        )

    def _close_at_exit(self) -> None:
        if session := self._sessions.get(os.getpid()):
            loop.run(session.close())


def unreachable(provider: str, error: aiohttp.ClientError) -> ProviderError:
    """aiohttp's own text names addresses, which API callers should not learn."""
    if isinstance(error, aiohttp.ClientProxyConnectionError | aiohttp.ClientHttpProxyError):
        reason = "the server's proxy could not be reached, or refused the connection"
    elif isinstance(error, aiohttp.ClientSSLError):
        reason = "its TLS connection could not be verified"
    elif isinstance(error, aiohttp.ClientConnectorDNSError):
        reason = "its host name was not found"
    elif isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        reason = "it could not be reached"
    else:
        reason = f"the connection broke ({type(error).__name__})"
    return ProviderError("unavailable", f"The call to {provider} failed: {reason}.")
