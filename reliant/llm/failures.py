"""Turns a provider's error reply into a ProviderError. The status alone does not say which."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from reliant.llm.profiles import endpoint_of
from reliant.llm.types import MAX_ERROR_LENGTH, ErrorKind, Head, InvalidRequest, ProviderError

_CONTEXT_TOO_LONG = re.compile(
    r"context[ _](length|window|size|limit)|(prompt|input) is too long|maximum model length"
    r"|input token count.{0,40}exceeds|reduce the length of the messages"
    r"|greater than max_model_len|request too large",
    re.IGNORECASE,
)
_OUT_OF_CREDIT = re.compile(r"insufficient_quota|credit[ _]balance|spend_limit_(reached|exceeded)")
_BAD_KEY = re.compile(r"api[ _-]?key", re.IGNORECASE)
# An error about a schema may quote a property that has the name of a setting.
ABOUT_SCHEMA = re.compile(r"schema|response_format|output_config\.format|grammar", re.IGNORECASE)
_RETRY_DELAY = re.compile(r"\d{1,9}(\.\d+)?s")
_MASK = re.compile(r"\*\*|(\.\.\.|…)\w")
_KEY_FRAGMENT = 8
# The ids of an organisation, a project or a workspace.
_ACCOUNT = re.compile(
    r"\b((org|proj|wrkspc)[-_]\w{6,}|projects/[\w-]+|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12})"
)


def from_status(provider: str, head: Head, body: Any) -> ProviderError:
    status = head.status
    error = _error_object(body)
    said = _explanation(error)
    evidence = f"{_codes(error)} {said}"
    start = f"{provider} answered {status}"
    prefix = provider.upper()

    if status == 400 and "anthropic-workspace-id" in said:
        message = (
            f"{start}: the key needs a valid workspace. Use a key that belongs to one, or set "
            'ANTHROPIC_CUSTOM_HEADERS="anthropic-workspace-id: <its id>" on the server.'
        )
        return ProviderError("rejected", message, status=status)
    # Gemini answers 400 to a bad key. These replies quote part of the key, so they are not shown.
    names_key = _BAD_KEY.search(evidence) and not ABOUT_SCHEMA.search(said)
    if status == 401 or (status in (400, 403) and names_key):
        message = f"{start}: it refused the key. Check {prefix}_API_KEY on the server."
        return ProviderError("rejected", message, status=status)
    if status < 400:
        message = f"{start}, a redirect, which is never followed. Check {prefix}_BASE_URL."
        return ProviderError("rejected", message, status=status)

    message = _quote(provider, start, said)
    kind: ErrorKind
    if _OUT_OF_CREDIT.search(evidence):
        kind = "rejected"
    # No wait makes room for a request that is larger than a whole minute's allowance.
    elif status == 429 and "request too large" not in said.lower():
        kind = "rate_limited"
    elif status == 413 or _CONTEXT_TOO_LONG.search(evidence):
        kind = "context_too_long"
    elif status in (408, 409, 498) or status >= 500:
        kind = "unavailable"
    elif status in (400, 422):
        return InvalidRequest(message, status=status)
    else:
        kind = "rejected"
    wait = _retry_after(head.headers)
    return ProviderError(
        kind, message, _retry_delay(error) if wait is None else wait, status=status
    )


def from_event(provider: str, event: Any) -> ProviderError:
    """An error that came in a stream, after a status of 200."""
    error = _error_object(event)
    message = _quote(provider, f"{provider} failed during its answer", _explanation(error))
    if _CONTEXT_TOO_LONG.search(message):
        return ProviderError("context_too_long", message)
    return ProviderError("unavailable" if error else "bad_reply", message)


def from_bad_reply(provider: str, status: int, body: Any) -> ProviderError:
    start = f"{provider} answered {status} with something other than a completion"
    message = _quote(provider, start, _explanation(_error_object(body)))
    return ProviderError("bad_reply", message, status=status)


def _error_object(body: Any) -> dict[str, Any]:
    if isinstance(body, list) and body:
        body = body[0]  # Gemini
    error = body.get("error", body) if isinstance(body, dict) else None
    if isinstance(error, str):
        return {"message": error}  # Ollama
    return error if isinstance(error, dict) else {}


def _codes(error: dict[str, Any]) -> str:
    details = error.get("details")
    sources = [error, details] if isinstance(details, dict) else [error]
    codes = [source.get(name) for source in sources for name in ("code", "type", "error_code")]
    return " ".join(code[:100] for code in codes if isinstance(code, str))


def _explanation(error: dict[str, Any]) -> str:
    said = error.get("message") or error.get("detail")
    if isinstance(said, dict):
        said = said.get("detail")
    if isinstance(said, list):
        # Mistral lists each field's fault beside its value, which may be the prompt.
        faults = [fault for fault in said[:5] if isinstance(fault, dict)]
        said = "; ".join(f"{fault.get('loc')}: {fault.get('msg')}" for fault in faults)
    return said[: 2 * MAX_ERROR_LENGTH] if isinstance(said, str) else ""


def is_about_account(provider: str, error: ProviderError) -> bool:
    """Whether the fault is in the operator's key, address or credit, and not in the request."""
    status, prefix = error.status, provider.upper()
    settings = (f"Check {prefix}_API_KEY", f"Check {prefix}_BASE_URL", "ANTHROPIC_CUSTOM_HEADERS")
    return status in (401, 402, 407) or any(each in error.message for each in settings)


def shown_fields(provider: str, body: Any) -> dict[str, Any]:
    """Those of a provider's error that an SDK reads, less the operator's key and account."""
    error = _error_object(body)
    fields = {name: error.get(name) for name in ("type", "code", "param")}
    return {
        name: _ACCOUNT.sub("[hidden]", _without_key(provider, str(value)[: 2 * MAX_ERROR_LENGTH]))
        for name, value in (fields | {"message": _explanation(error)}).items()
        if value and isinstance(value, str | int)
    }


def _quote(provider: str, start: str, said: str) -> str:
    shown = _without_key(provider, said)
    return f"{start}: {shown}" if shown else f"{start}."


def _without_key(provider: str, said: str) -> str:
    key = endpoint_of(provider).api_key
    size = min(_KEY_FRAGMENT, len(key))
    fragments = {key[i : i + size] for i in range(len(key) - size + 1)} if key else set()
    return " ".join(
        "[hidden]" if _MASK.search(word) or any(part in word for part in fragments) else word
        for word in said.split()
    )


def _retry_delay(error: dict[str, Any]) -> float | None:
    """Gemini sends no header, and gives its wait among the error's details."""
    details = error.get("details")
    for detail in details if isinstance(details, list) else ():
        match detail:
            case {"retryDelay": str(delay)} if _RETRY_DELAY.fullmatch(delay):
                return float(delay.removesuffix("s"))
    return None


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds asked for, which may be given in milliseconds, in seconds or as a date."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            seconds = float(headers[name]) * unit
            if math.isfinite(seconds):
                return max(seconds, 0.0)
    with suppress(KeyError, ValueError, OverflowError):
        return max(parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time(), 0.0)
    return None
