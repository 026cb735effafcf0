"""Small pieces of markup. Each escapes whatever it is given."""

import json
import re
from datetime import datetime
from typing import Any

from django import template
from django.utils import timezone
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe
from django.utils.text import Truncator
from django.utils.timesince import timesince

from reliant.dashboard.base import url_of
from reliant.dashboard.ids import distinct
from reliant.lib.text import encodable
from schemas.models import Execution

register = template.Library()

MAX_COLOURED_CHARS = 50_000
_TOKEN = re.compile(r'("(?:[^"\\]|\\.)*+")(:?)|([-\w][\w.+-]*)')
_TONES = {
    "good": (
        "success",
        "valid",
        "done",
        "active",
        "on",
        "delivered",
        "owned",
        "current",
        "complete",
    ),
    "bad": ("failed", "invalid", "unreadable", "refused", "unavailable", "timeout", "failing"),
    "warn": (
        "fallback",
        "safe fallback",
        "shared",
        "pending",
        "running",
        "truncated",
        "low quality",
        "cut",
        "stuck",
        "in progress",
    ),
    "accent": ("recalled", "manage", "erase"),
}
_TONE = {word: tone for tone, words in _TONES.items() for word in words}

register.filter("url", url_of)
register.simple_tag(url_of, name="row_url")


def _coloured(token: re.Match[str]) -> str:
    string, colon, literal = token.groups()
    kind = "literal" if literal else "key" if colon else "string"
    return f'<span class="{kind}">{escape(string or literal)}</span>{colon or ""}'


@register.filter
def pretty(value: Any) -> SafeString:
    text = encodable(json.dumps(value, indent=2, ensure_ascii=False))
    # Outside its strings and literals, JSON has nothing that needs escaping.
    body = _TOKEN.sub(_coloured, text) if len(text) <= MAX_COLOURED_CHARS else escape(text)
    return format_html('<pre class="json">{}</pre>', mark_safe(body))


@register.filter
def badge(word: Any) -> SafeString:
    label = str(word).lower().replace("_", " ")
    return format_html('<span class="badge {}">{}</span>', _TONE.get(label, ""), label.capitalize())


@register.filter
def outcome(execution: Execution) -> SafeString:
    return badge("safe fallback" if execution.used_safe_fallback else execution.status)


@register.filter
def ident(text: str, limit: int = 48) -> SafeString:
    """A caller's id, unlike any other to look at, and unable to turn the text around it."""
    return format_html('<bdi class="ident">{}</bdi>', distinct(text, limit))


@register.filter
def excerpt(text: str, limit: int = 90) -> SafeString:
    return format_html('<bdi class="excerpt">{}</bdi>', Truncator(text[: limit + 1]).chars(limit))


def _time(moment: datetime, label: str) -> SafeString:
    exact = f"{moment:%Y-%m-%d %H:%M:%S} UTC"
    return format_html('<time datetime="{}" title="{}">{}</time>', moment.isoformat(), exact, label)


@register.filter
def when(moment: datetime) -> SafeString:
    return _time(moment, f"{moment.day} {moment:%b %Y, %H:%M} UTC")


@register.filter
def ago(moment: datetime) -> SafeString:
    seconds = (timezone.now() - moment).total_seconds()
    if not 0 <= seconds < 7 * 86400:
        return _time(moment, f"{moment.day} {moment:%b %Y}")
    return _time(moment, "just now" if seconds < 60 else f"{timesince(moment, depth=1)} ago")


@register.filter
def duration(milliseconds: float) -> str:
    return f"{milliseconds:.0f} ms" if milliseconds < 1000 else f"{milliseconds / 1000:.3g} s"


@register.filter
def compact(number: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if number >= size * 0.9995:
            return f"{number / size:.3g}{suffix}"
    return f"{number:.3g}"
