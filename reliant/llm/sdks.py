"""The official clients. Each SDK takes about a second to import, so only a used one is."""

import logging
from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import aiohttp
import httpx2

from reliant.llm.profiles import Endpoint
from reliant.llm.transport import HttpClient, unreachable
from reliant.llm.types import Head, ProviderError

if TYPE_CHECKING:
    import anthropic
    import openai


@dataclass(frozen=True)
class Client:
    provider: str
    base_url: str
    sdk: "anthropic.AsyncAnthropic | openai.AsyncOpenAI"
    status_error: "type[anthropic.APIStatusError | openai.APIStatusError]"

    async def post(
        self, path: str, body: bytes, headers: Mapping[str, str] | None, max_bytes: int
    ) -> AsyncGenerator[Head | bytes]:
        """The reply's head, whatever its status, and then its body as it arrives."""
        # An SDK deep-copies its default for each option that is left out. Without a key, it draws
        # one for retries that it is told not to make. The key is not sent.
        options: Any = {
            "headers": headers or {},
            "params": {},
            "max_retries": 0,
            "timeout": None,
            "idempotency_key": "unused",
            # Only OpenAI's reads this.
            "security": {"bearer_auth": True},
        }
        try:
            try:
                response = await self.sdk.post(
                    self.base_url + path,
                    cast_to=httpx2.Response,
                    content=body,
                    options=options,
                    stream=True,
                )
            except self.status_error as error:
                response = error.response
            async with response.extensions["reply"] as reply:
                yield Head(reply.status, reply.headers)
                while chunk := await reply.content.readany():
                    if reply.content.total_bytes > max_bytes:
                        problem = f"The reply of {self.provider} is over {max_bytes >> 20} MB."
                        raise ProviderError("bad_reply", problem)
                    yield chunk
        except Exception as error:
            # One SDK raises its own error from aiohttp's, and the other lets it pass.
            for cause in (error, error.__cause__):
                if isinstance(cause, aiohttp.ClientError):
                    raise unreachable(self.provider, cause) from None
            raise


def build_client(endpoint: Endpoint) -> Client:
    provider = endpoint.provider
    try:
        http_client = HttpClient(endpoint.base_url)
    except httpx2.InvalidURL:
        problem = f"{provider.upper()}_BASE_URL is not a valid address."
        raise ProviderError("unconfigured", problem) from None
    except OSError:
        problem = "SSL_CERT_FILE on the server does not name a readable file of certificates."
        raise ProviderError("unconfigured", problem) from None
    options: dict[str, Any] = {
        # Never None, which the SDKs would fill from another provider's environment variable.
        "api_key": endpoint.api_key or "none",
        "base_url": endpoint.base_url,
        "max_retries": 0,
        # Theirs counts each read, so a trickling reply would outlive it. Callers set a deadline.
        "timeout": None,
        "http_client": http_client,
    }
    sdk = _anthropic(options) if provider == "anthropic" else _openai(options, provider)
    # Importing an SDK may turn on its debug log, which holds request bodies.
    for name in ("anthropic", "openai", "httpx2"):
        logging.getLogger(name).setLevel(logging.WARNING)
    return Client(provider, endpoint.base_url.rstrip("/"), *sdk)


def _anthropic(options: dict[str, Any]) -> tuple[Any, Any]:
    import anthropic

    class Sdk(anthropic.AsyncAnthropic):
        @cached_property
        def default_headers(self) -> dict[str, Any]:
            return _without_telemetry(super().default_headers)

    return Sdk(open_telemetry=False, **options), anthropic.APIStatusError


def _openai(options: dict[str, Any], provider: str) -> tuple[Any, Any]:
    import openai

    class Sdk(openai.AsyncOpenAI):
        @cached_property
        def default_headers(self) -> dict[str, Any]:
            if provider == "openai":
                return _without_telemetry(super().default_headers)
            # The SDK's own include the organisation, project and custom headers that the
            # environment sets for OpenAI.
            return {"Content-Type": "application/json", "Authorization": f"Bearer {self.api_key}"}

    return Sdk(**options), openai.APIStatusError


def _without_telemetry(headers: dict[str, Any]) -> dict[str, Any]:
    """Leave out the SDK's description of this machine: each header costs CPU on every call."""
    return {name: value for name, value in headers.items() if "stainless" not in name.lower()}
