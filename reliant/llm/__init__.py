"""One `complete()` over every provider."""

from reliant.llm.calls import complete, warm_up
from reliant.llm.choice import (
    check_configured,
    configured_providers,
    default_model,
    parse_model,
    resolve_model,
)
from reliant.llm.output_schema import OutputSchema
from reliant.llm.profiles import PROVIDERS
from reliant.llm.retrying import pause_before_retry
from reliant.llm.types import Completion, Message, ModelRef, ProviderError

__all__ = [
    "PROVIDERS",
    "Completion",
    "Message",
    "ModelRef",
    "OutputSchema",
    "ProviderError",
    "check_configured",
    "complete",
    "configured_providers",
    "default_model",
    "parse_model",
    "pause_before_retry",
    "resolve_model",
    "warm_up",
]
