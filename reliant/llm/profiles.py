"""How the providers differ, and what the operator has set for each."""

from dataclasses import dataclass
from typing import NamedTuple

from django.conf import settings

from reliant.llm import dialects


@dataclass(frozen=True)
class Profile:
    dialect: dialects.Dialect
    base_url: str = ""
    default_model: str = ""
    limit_field: str = "max_tokens"
    # Whether a stream gives its usage only when asked. Mistral always does, and refuses the field.
    asks_for_stream_usage: bool = True
    # A local server makes a grammar of the native schema and may never show it to the model.
    schema_always_in_prompt: bool = False


# In the order in which a default is chosen.
PROFILES = {
    "anthropic": Profile(dialects.ANTHROPIC, "https://api.anthropic.com", "claude-haiku-5-5"),
    "openai": Profile(
        dialects.OPENAI, "https://api.openai.com/v1", "gpt-6-luna", "max_completion_tokens"
    ),
    "gemini": Profile(
        dialects.GEMINI,
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "gemini-flash-latest",
    ),
    "groq": Profile(
        dialects.OPENAI,
        "https://api.groq.com/openai/v1",
        "openai/gpt-oss-120b",
        "max_completion_tokens",
    ),
    "mistral": Profile(
        dialects.OPENAI,
        "https://api.mistral.ai/v1",
        "mistral-small-latest",
        asks_for_stream_usage=False,
    ),
    "local": Profile(dialects.LOCAL, schema_always_in_prompt=True),
    "embedded": Profile(dialects.EMBEDDED, default_model="HuggingFaceTB/SmolLM2-360M-Instruct"),
}
PROVIDERS: tuple[str, ...] = tuple(PROFILES)


class Endpoint(NamedTuple):
    provider: str
    base_url: str
    api_key: str

    def __repr__(self) -> str:
        return f"<Endpoint of {self.provider}>"


def endpoint_of(provider: str) -> Endpoint:
    chosen = settings.LLM_PROVIDERS.get(provider, {})
    base_url = chosen.get("base_url", "").strip() or PROFILES[provider].base_url
    return Endpoint(provider, base_url, chosen.get("api_key", "").strip())


def default_model_of(provider: str) -> str:
    chosen: str = settings.LLM_PROVIDERS.get(provider, {}).get("default_model", "")
    return chosen.strip() or PROFILES[provider].default_model
