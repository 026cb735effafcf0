"""The official clients. Each SDK takes about a second to import, so only a used one is."""

import logging
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import httpx2

from reliant.llm.profiles import Endpoint
from reliant.llm.transport import HttpClient, NoReply, with_body
from reliant.llm.types import ProviderError

if TYPE_CHECKING:
    import anthropic
    import openai


@dataclass(frozen=True)
class Client:
    provider: str
    # What `sdk.post()` would build on every call, deep-copying each default.
    options: Any
    sdk: "anthropic.AsyncAnthropic | openai.AsyncOpenAI"
    status_error: "type[anthropic.APIStatusError | openai.APIStatusError]"
    connection_error: type[Exception]

    async def post(self, body: bytes) -> httpx2.Response:
        try:
            options = self.options.model_copy(update={"content": body})
            return await self.sdk.request(httpx2.Response, options)
        except self.status_error as error:
            return error.response
        except self.connection_error as error:
            cause = error.__cause__
            if not isinstance(cause, NoReply):
                raise
            raise ProviderError(
                cause.kind, f"The call to {self.provider} failed: {cause}."
            ) from None


class _BuildsOnce:
    """A client's requests differ only in their bodies, so its SDK need build only the first."""

    _built: httpx2.Request | None = None

    def _build_request(self, options: Any, *, retries_taken: int = 0) -> httpx2.Request:
        if self._built is None:
            self._built = super()._build_request(options)  # type: ignore[misc]
        return with_body(self._built, options.content)


def build_client(endpoint: Endpoint) -> Client:
    try:
        http_client = HttpClient(endpoint.base_url)
    except httpx2.InvalidURL:
        setting = f"{endpoint.provider.upper()}_BASE_URL"
        raise ProviderError("unconfigured", f"{setting} is not a valid address.") from None
    except OSError:
        problem = "SSL_CERT_FILE on the server does not name a readable file of certificates."
        raise ProviderError("unconfigured", problem) from None
    options: dict[str, Any] = {
        # Never None, which the SDKs would fill from another provider's environment variable.
        "api_key": endpoint.api_key or "none",
        "base_url": endpoint.base_url,
        "max_retries": 0,
        "timeout": None,
        "http_client": http_client,
    }
    base_url = endpoint.base_url.rstrip("/")
    if endpoint.provider == "anthropic":
        client = _anthropic(f"{base_url}/v1/messages", options)
    else:
        client = _openai(f"{base_url}/chat/completions", options, endpoint.provider)
    # Importing an SDK may turn on its debug log, which holds request bodies.
    for name in ("anthropic", "openai", "httpx2"):
        logging.getLogger(name).setLevel(logging.WARNING)
    return client


def _anthropic(url: str, options: dict[str, Any]) -> Client:
    import anthropic
    from anthropic._models import FinalRequestOptions

    class Sdk(_BuildsOnce, anthropic.AsyncAnthropic):
        @property
        def default_headers(self) -> dict[str, Any]:
            return _without_telemetry(super().default_headers)

    sdk = Sdk(open_telemetry=False, **options)
    post = _post_to(url, FinalRequestOptions)
    return Client("anthropic", post, sdk, anthropic.APIStatusError, anthropic.APIConnectionError)


def _openai(url: str, options: dict[str, Any], provider: str) -> Client:
    import openai
    from openai._models import FinalRequestOptions

    class Sdk(_BuildsOnce, openai.AsyncOpenAI):
        @property
        def default_headers(self) -> dict[str, Any]:
            if provider == "openai":
                return _without_telemetry(super().default_headers)
            # The SDK's own include the organisation, project and custom headers that the
            # environment sets for OpenAI.
            return {
                "Content-Type": "application/json",
                "Authorization": f"Bearer {self.api_key}",
            }

    post = _post_to(url, FinalRequestOptions)
    return Client(provider, post, Sdk(**options), openai.APIStatusError, openai.APIConnectionError)


def _post_to(url: str, request_options: Any) -> Any:
    # Without a key, the SDKs draw one for retries that they are told not to make. It is not sent.
    return request_options.construct(method="post", url=url, idempotency_key="unused")


def _without_telemetry(headers: dict[str, Any]) -> dict[str, Any]:
    """Leave out the SDK's description of this machine: each header costs CPU on every call."""
    return {name: value for name, value in headers.items() if "stainless" not in name.lower()}
