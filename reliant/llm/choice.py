"""Naming a model, and whether this server is set up to call it."""

import re

from django.conf import settings

from reliant.llm import embedded
from reliant.llm.profiles import PROVIDERS, default_model_of, endpoint_of
from reliant.llm.types import ModelRef, ProviderError

_ADDRESS = re.compile(
    r"https?://([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?(/[^\s?#]*)?", re.IGNORECASE | re.ASCII
)


def parse_model(spec: str) -> tuple[str, str]:
    """Split `provider` or `provider:model`. The model's own name may hold colons."""
    provider, _, name = spec.partition(":")
    if provider not in PROVIDERS:
        raise ValueError(f"Unknown provider {provider[:60]!r}. Use one of: {', '.join(PROVIDERS)}.")
    return provider, name


def resolve_model(spec: str) -> ModelRef:
    provider, name = parse_model(spec)
    name = name or default_model_of(provider)
    if not name:
        raise ProviderError(
            "unconfigured",
            f"No model was named for {provider}. Name one, or set "
            f"{provider.upper()}_DEFAULT_MODEL on the server.",
        )
    return ModelRef(provider, name)


def default_model() -> ModelRef:
    spec = settings.DEFAULT_MODEL or next(filter(_is_configured, PROVIDERS), None)
    if spec is None:
        raise ProviderError(
            "unconfigured",
            "No model is configured. Set a provider's key on the server, such as "
            "ANTHROPIC_API_KEY, and choose its model with RELIANT_DEFAULT_MODEL.",
        )
    try:
        return resolve_model(spec)
    except ValueError as error:
        raise ProviderError("unconfigured", f"RELIANT_DEFAULT_MODEL is wrong. {error}") from None


def configured_model(spec: str) -> ModelRef:
    """The named model or, for an empty name, the default. ProviderError if it is not set up."""
    model = resolve_model(spec) if spec else default_model()
    check_configured(model)
    return model


def configured_providers() -> list[str]:
    return list(filter(_is_configured, PROVIDERS))


def _is_configured(provider: str) -> bool:
    if provider == "embedded":
        return embedded.is_downloaded()
    endpoint = endpoint_of(provider)
    return bool(endpoint.base_url if provider == "local" else endpoint.api_key)


def check_configured(model: ModelRef) -> None:
    """Raise the `unconfigured` error that a call to this model would."""
    if model.provider == "embedded":
        embedded.check_available(model.name)
        return
    provider, base_url, api_key = endpoint_of(model.provider)
    prefix = provider.upper()
    if not base_url:
        remedy = f"set {prefix}_BASE_URL on the server"
    elif not api_key and provider != "local":
        remedy = f"set {prefix}_API_KEY on the server"
    elif not _ADDRESS.fullmatch(base_url):
        remedy = (
            f"{prefix}_BASE_URL must be an http:// or https:// address with no password or query"
        )
    elif not (api_key.isascii() and api_key.isprintable()):
        remedy = f"{prefix}_API_KEY holds a character that no key has"
    else:
        return
    raise ProviderError("unconfigured", f"The provider {provider} is not configured: {remedy}.")
