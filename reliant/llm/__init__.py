"""`complete()` and `stream()` over every provider, and the one rule for trying again."""

from reliant.llm.calls import complete, stream, warm_up
from reliant.llm.choice import (
    check_configured,
    configured_model,
    configured_providers,
    default_model,
    parse_model,
    resolve_model,
)
from reliant.llm.output_schema import OutputSchema
from reliant.llm.profiles import PROVIDERS
from reliant.llm.retrying import Render, Retry, Try, without_memory
from reliant.llm.streams import Pieces
from reliant.llm.types import REASONING_EFFORTS, Completion, Message, ModelRef, ProviderError

__all__ = [
    "PROVIDERS",
    "REASONING_EFFORTS",
    "Completion",
    "Message",
    "ModelRef",
    "OutputSchema",
    "Pieces",
    "ProviderError",
    "Render",
    "Retry",
    "Try",
    "check_configured",
    "complete",
    "configured_model",
    "configured_providers",
    "default_model",
    "parse_model",
    "resolve_model",
    "stream",
    "warm_up",
    "without_memory",
]
