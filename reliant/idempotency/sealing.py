"""A reply that holds a secret is kept encrypted, so that a repeat still gets all of it.

The cipher's key is made from the request and its Idempotency-Key, and neither of those is stored.
"""

import base64
import hmac
import json
import re
from typing import Any

from cryptography.fernet import Fernet

from reliant.lib import jsontext

_EXECUTION_ID = re.compile(r'"execution_id":"(c[0-9a-f]{27})"')


def _cipher(key: str, asked: bytes) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(hmac.digest(key.encode(), b"seal" + asked, "sha256")))


def seal(reply: Any, key: str, asked: bytes) -> dict[str, Any]:
    """Its executions' ids stay readable, because `replies.forget_execution` finds it by them."""
    text = jsontext.dumps(reply)
    sealed = _cipher(key, asked).encrypt(text.encode()).decode()
    return {"sealed": sealed, "execution_ids": _EXECUTION_ID.findall(text)}


def opened(kept: Any, key: str, asked: bytes) -> Any:
    if isinstance(kept, dict) and "sealed" in kept:
        return json.loads(_cipher(key, asked).decrypt(kept["sealed"]))
    return kept
