"""List prices in USD, from the data that `genai-prices` ships with. Nothing is fetched."""

from datetime import UTC, date, datetime, time
from functools import lru_cache
from typing import NamedTuple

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


class Tokens(NamedTuple):
    """The input tokens include those read from the provider's cache and those written to it."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


def of_request(provider: str, model: str, day: date, tokens: Tokens) -> float | None:
    if provider not in PRICED_AS:
        return None
    try:
        price = genai_prices.calc_price(
            genai_prices.Usage(**tokens._asdict()),
            model,
            provider_id=PRICED_AS[provider],
            genai_request_timestamp=datetime.combine(day, time(12), UTC),
        )
    except LookupError:
        return None
    return float(price.total_price)


@lru_cache(maxsize=4096)
def _flat_rates(provider: str, model: str, day: date) -> list[float]:
    """For a token of plain input, of output, read from the cache and written to it, if listed."""
    ones = Tokens(1), Tokens(0, 1), Tokens(1, 0, 1), Tokens(1, 0, 0, 1)
    rates = (of_request(provider, model, day, one) for one in ones)
    return [rate for rate in rates if rate is not None]


def at_flat_rate(provider: str, model: str, day: date, tokens: Tokens) -> float | None:
    """The price of many requests' tokens, where none had more than FLAT_RATE_TOKENS of input."""
    if not (rates := _flat_rates(provider, model, day)):
        return None
    plain = tokens.input_tokens - tokens.cache_read_tokens - tokens.cache_write_tokens
    return sum(rate * count for rate, count in zip(rates, (plain, *tokens[1:]), strict=True))
