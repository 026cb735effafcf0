"""Why a model gave no answer, in fixed words.

An attempt's own errors can quote the thread or the reply. The cause is logged, and outlives
the transcript, so it is only ever chosen from the sentences here.
"""

import re

from reliant import llm
from schemas.attempts import Attempt

_BY_OUTCOME = {
    "rejected": "The provider refused the request.",
    "rate_limited": "The provider's rate limit or quota was reached.",
    "unavailable": "The provider is down, or could not be reached.",
    "timeout": "The model did not answer in time.",
    "bad_reply": "The provider's reply was not a completion.",
    "context_too_long": "The prompt is too long for the model.",
    "truncated": "The reply was cut off at the limit on output tokens.",
    "refused": "The model refused to answer.",
    "empty": "The reply had no text. Thinking may have used up the limit on output tokens.",
    "unreadable": "The reply could not be read as JSON.",
    "invalid": "The reply was not in the form that was asked for.",
}
# For providers that answer 400 to these, as to any other fault.
_NO_CREDIT = re.compile(r"credit balance|spend(ing)? limit|usage limit", re.IGNORECASE)
_NO_MODEL = re.compile(r"(invalid|not a valid) model|decommissioned", re.IGNORECASE)


def _of_rejection(provider: str, error: llm.ProviderError) -> str:
    key, address = f"{provider.upper()}_API_KEY", f"{provider.upper()}_BASE_URL"
    # Wherever the key is at fault, the error's message names its setting.
    if key in error.message:
        return f"The provider refused the key. Check {key} on the server."
    # A 429 that waiting can cure is `rate_limited`, and does not come here.
    if error.status in (402, 429) or _NO_CREDIT.search(error.message):
        return "The provider's account has no credit or quota left."
    if error.status == 404 or _NO_MODEL.search(error.message):
        return (
            f"The provider has no such model. Check the model's name, and {address} if it is set."
        )
    if error.status == 403:
        return "The provider does not let this key use this model."
    if error.status and error.status < 400:
        return f"The provider answered with a redirect. Check {address} on the server."
    return _BY_OUTCOME["rejected"]


def cause_of(attempt: Attempt) -> str:
    if attempt.outcome == "cancelled":
        return "The client left while the model was answering."
    if attempt.outcome == "server_error":
        return "This server failed while the model was answering. Its log has the error."
    sentences = [f"{attempt.provider}:{attempt.model} gave no valid answer ({attempt.outcome})."]
    error = attempt.provider_error
    if attempt.outcome == "unconfigured":
        # Nothing was sent, so these speak only of the server's settings.
        sentences += attempt.errors
    elif error and attempt.outcome == "rejected":
        sentences.append(_of_rejection(attempt.provider, error))
    elif attempt.outcome in _BY_OUTCOME:
        sentences.append(_BY_OUTCOME[attempt.outcome])
    if error and error.status:
        sentences.append(f"The HTTP status was {error.status}.")
    return " ".join(sentences)
