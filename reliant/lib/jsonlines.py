"""Reads the JSON Lines files that people bring."""

import io
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

from reliant.lib import jsontext
from reliant.lib.text import encodable

MAX_LINE_CHARS = 32 * 1024 * 1024

_ONE_OBJECT_A_LINE = "Each line must be one whole JSON object; `jq -c '.[]'` converts an array."


class BadLine(ValueError):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"Line {line}: {problem}")
        self.line = line


def records(file: BinaryIO) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object with its line number, one at a time. Empty lines are skipped."""
    text = io.TextIOWrapper(file, encoding="utf-8-sig", errors="surrogateescape")
    try:
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARS + 1), ""), 1):
            if len(line) > MAX_LINE_CHARS:
                problem = f"Longer than {MAX_LINE_CHARS:,} characters. {_ONE_OBJECT_A_LINE}"
                raise BadLine(number, problem)
            # Files that were joined together have a byte order mark in the middle.
            if line := line.strip().lstrip("\ufeff"):
                yield number, _record(number, line)
    finally:
        if not file.closed:
            text.detach()  # Or the wrapper would close the caller's file.


def _record(number: int, line: str) -> dict[str, Any]:
    if "\0" in line or encodable(line) != line:
        raise BadLine(number, "Not UTF-8 text. Save the file with the UTF-8 encoding.")
    try:
        value = jsontext.loads(line)
    except jsontext.InvalidJSON as error:
        problem = re.sub(r":? line 1 (column \d+).*", r" (\1)", str(error))
        raise BadLine(number, f"Not valid JSON: {problem}. {_ONE_OBJECT_A_LINE}") from None
    if not isinstance(value, dict):
        raise BadLine(number, f"Not an object. {_ONE_OBJECT_A_LINE}")
    return value
