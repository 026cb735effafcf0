"""List prices in USD, from the data that `genai-prices` ships with. Nothing is fetched."""

from datetime import UTC, date, datetime, time
from functools import lru_cache

import genai_prices

RELEASE = genai_prices.__version__
# Some models charge more for every token of a request whose input is longer than this.
FLAT_RATE_TOKENS = 100_000
# `local` and `embedded` have no list price, whatever their model is called.
PRICED_AS = {
    "anthropic": "anthropic",
    "openai": "openai",
    "gemini": "google",
    "groq": "groq",
    "mistral": "mistral",
}


def of_request(
    provider: str, model: str, day: date, input_tokens: int, output_tokens: int
) -> float | None:
    if provider not in PRICED_AS:
        return None
    try:
        price = genai_prices.calc_price(
            genai_prices.Usage(input_tokens=input_tokens, output_tokens=output_tokens),
            model,
            provider_id=PRICED_AS[provider],
            genai_request_timestamp=datetime.combine(day, time(12), UTC),
        )
    except LookupError:
        return None
    return float(price.total_price)


@lru_cache(maxsize=4096)
def _flat_rates(provider: str, model: str, day: date) -> tuple[float | None, float | None]:
    return of_request(provider, model, day, 1, 0), of_request(provider, model, day, 0, 1)


def at_flat_rate(
    provider: str, model: str, day: date, input_tokens: int, output_tokens: int
) -> float | None:
    """The price of many requests' tokens, where none had more than FLAT_RATE_TOKENS of input."""
    per_input, per_output = _flat_rates(provider, model, day)
    if per_input is None or per_output is None:
        return None
    return per_input * input_tokens + per_output * output_tokens
