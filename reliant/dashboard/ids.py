"""Shows callers' ids, which are compared exactly, so that two different ones never look alike."""

import unicodedata

import regex
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from reliant.lib.ids import digest

# Whatever leaves no ink, but for one plain space between two other characters.
_UNSEEN = regex.compile(r"((?!(?<=\S) \S)[\s\p{C}\p{Default_Ignorable_Code_Point}\u2800])")
_LATIN, _LIKE_LATIN = regex.compile(r"\p{Latin}"), regex.compile(r"[\p{Cyrillic}\p{Greek}]")


def _spelled(character: str) -> SafeString:
    name = unicodedata.name(character, "control character").lower()
    sign = "␣" if character == " " else f"U+{ord(character):04X}"
    return format_html('<span class="unseen" title="{}">{}</span>', name, sign)


def _visible(text: str) -> SafeString:
    pieces = enumerate(_UNSEEN.split(text))
    return format_html_join("", "{}", ((_spelled(it) if n % 2 else it,) for n, it in pieces))


def _has_lookalikes(text: str) -> bool:
    mixed = _LATIN.search(text) and _LIKE_LATIN.search(text)
    return bool(mixed) or not unicodedata.is_normalized("NFKC", text)


def distinct(text: str, limit: int) -> SafeString:
    """A long id loses its middle. Where reading cannot tell it from another, a checksum does."""
    is_long, half = len(text) > limit, limit // 2
    shown = _visible(f"{text[:half]}…{text[1 - half :]}" if is_long else text)
    if not is_long and not _has_lookalikes(text):
        return shown
    checksum = '{}<span class="checksum" title="A checksum of the whole id">#{}</span>'
    return format_html(checksum, shown, digest(text)[:6])
