"""When a call that failed is worth making again."""

import math
import random
import time

from reliant.llm.types import ProviderError

FIRST_PAUSE_SECONDS = 0.25
MAX_BACKOFF_SECONDS = 8


def pause_before_retry(
    error: ProviderError, tries: int, deadline: float, longest: float = math.inf
) -> float | None:
    """Seconds to wait after `tries` calls. None if waiting cannot help, or would take too long."""
    backoff = min(FIRST_PAUSE_SECONDS * 2 ** (tries - 1), MAX_BACKOFF_SECONDS)
    # Calls that failed together should not come back together.
    pause: float = error.retry_after or backoff * random.uniform(1, 1.5)
    in_time = pause <= longest and time.monotonic() + pause < deadline
    return pause if error.retryable and in_time else None
