"""Text that is safe on a terminal, and cells that come back from a spreadsheet as they went in.

A spreadsheet turns 007 into 7 and runs =1+1. Excel keeps a guarding apostrophe and Sheets drops
it, but none of them touches a cell in square brackets, so that is the guard here.
"""

import re
from urllib.parse import quote, unquote

MAX_SHOWN_CHARS = 2000

# Control characters, line separators, and the marks that reorder the text around them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_WORD = re.compile(r"[A-Za-z][A-Za-z0-9_.@+-]*")
_TRUTH_VALUES = re.compile(
    "true|false|wahr|falsch|vrai|faux|verdadero|verdadeiro|vero|falso|waar|onwaar|sant|falskt"
    "|sand|falsk|sann|usann|tosi|prawda|pravda|nepravda|igaz|hamis",
    re.IGNORECASE,
)
# In some language or other, may-25 is a date and R5 an amount.
_WORD_THEN_NUMBER = re.compile(r"[^\W\d_]+[-/., ]*\d{1,4}([-/.,: ]+\d{1,4})*")
_MONTH_OR_AMOUNT = re.compile(
    r"(jan|ene|gen|f[eé][bv]|m[aä]r|mrz|mrt|a[pvb]r|ma[yij]|mei|mag|ju[nli]|giu|lug|aug|ago|ao[uû]"
    r"|se[pt]|o[ckt]t|out|nov|d[eéi][cz])[^\W\d_]{0,6}[-/., ]+\d[-/.,: \d]*"
    r"|[a-z]{1,3}\$? ?\d[\d ]*[.,][\d., ]+",
    re.IGNORECASE,
)
# Where Excel expects semicolons, it splits a comma-separated line at them, quoted or not.
_FORMULA_AFTER_SEMICOLON = re.compile(r';(?=[\s"]*[=+\-@])')


def printable(text: str) -> str:
    """One line, with whatever could steer a terminal spelled out."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def _stays_text(text: str) -> bool:
    return text[:1].isalpha() and not (
        _TRUTH_VALUES.fullmatch(text) or _WORD_THEN_NUMBER.fullmatch(text)
    )


def shown(text: str) -> str:
    """A cell for reading only."""
    text = printable(" ".join(text.split()))
    if len(text) > MAX_SHOWN_CHARS:
        text = text[:MAX_SHOWN_CHARS] + "..."
    text = _FORMULA_AFTER_SEMICOLON.sub(";'", text)
    return text if not text or _stays_text(text) else f"[{text}]"


def still_shows(cell: str, text: str) -> bool:
    """Whether a cell is still `shown(text)`, but for what saving in another encoding does."""
    written = shown(text)
    if cell == written:
        return True
    expected, found = (re.sub("[^a-z0-9]", "", each.lower()) for each in (written, cell))
    # A letter that the encoding lacks is lost, or becomes one or two that look like it.
    spare = 2 * sum(not letter.isascii() for letter in written)
    rest = iter(found)
    return len(found) <= len(expected) + spare and all(letter in rest for letter in expected)


def write_id(identifier: str) -> str:
    """A cell from which `read_id` gets the id back. It is ASCII, so any encoding keeps it."""
    if not identifier or (_WORD.fullmatch(identifier) and _stays_text(identifier)):
        return identifier
    return f"[{quote(identifier, safe='@+=:/|#$&()!*')}]"


def read_id(cell: str, *, unicode: bool = True) -> str:
    """The id in a cell, or `ValueError` where it may not be the one that was meant."""
    if not unicode and not cell.isascii():
        raise ValueError(
            f"{cell!r} has letters that depend on the encoding. Save the plan as CSV UTF-8."
        )
    if "?" in cell or "\ufffd" in cell or _UNPRINTABLE.search(cell):
        raise ValueError(
            f"{cell!r} has lost or hidden characters. Type it again and save as CSV UTF-8; "
            "a real question mark is written %3F, inside square brackets."
        )
    if cell.startswith("[") and cell.endswith("]"):
        try:
            return unquote(cell[1:-1], errors="strict")
        except UnicodeDecodeError:
            raise ValueError(f"{cell!r} has a stray %. A real one is written %25.") from None
    if cell and (
        not cell[0].isalpha() or _TRUTH_VALUES.fullmatch(cell) or _MONTH_OR_AMOUNT.fullmatch(cell)
    ):
        raise ValueError(
            f"{cell!r} may have been changed by a spreadsheet. "
            "Write the exact id in square brackets, like [007]."
        )
    return cell
