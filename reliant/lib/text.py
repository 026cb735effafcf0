"""Text that both databases and every provider accept."""

import re

REPLACEMENT = "\ufffd"

_SURROGATE = re.compile("[\ud800-\udfff]")


def encodable(text: str) -> str:
    """Replace half an emoji (a lone surrogate), which UTF-8 cannot hold."""
    return text if text.isascii() else _SURROGATE.sub(REPLACEMENT, text)


def storable(text: str) -> str:
    """Also replace NUL, which PostgreSQL refuses in text."""
    return encodable(text).replace("\0", REPLACEMENT)
