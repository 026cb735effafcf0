"""Reads the rows of a CSV file, however a spreadsheet saved it."""

import codecs
import csv
import re
from collections.abc import Collection, Iterator
from itertools import islice
from operator import eq
from pathlib import Path
from typing import TextIO

from reliant.lib.jsonlines import BadLine

SEPARATORS = ",;\t|"
MAX_LINES_ABOVE_HEADER = 50
_ONE_COLUMN = (
    "The whole row is in one cell. Have the spreadsheet split it into columns, "
    "or write the plan again with another --separator."
)


def _encoding(path: Path) -> str:
    """Of the three that spreadsheets write."""
    with path.open("rb") as file:
        start = file.read(4)
        if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            raise BadLine(1, "This is a workbook. Save the plan as CSV.")
        if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return "utf-16"
        file.seek(0)
        try:
            for _ in codecs.iterdecode(iter(lambda: file.read(1 << 16), b""), "utf-8"):
                pass
        except UnicodeDecodeError:
            return "cp1252"
    return "utf-8-sig"


def _column(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", cell.strip(' \xa0\t"\ufeff').lower())


def _header(file: TextIO, needed: Collection[str]) -> tuple[int, str, list[str]]:
    """Its line, its separator and its columns. What stands above it is a title."""
    closest: set[str] = set()
    for number, line in enumerate(islice(file, MAX_LINES_ABOVE_HEADER), 1):
        for separator in SEPARATORS:
            columns = [_column(cell) for cell in line.rstrip("\r\n").split(separator)]
            found = set(needed).intersection(columns)
            if len(found) == len(needed):
                return number, separator, columns
            closest = max(closest, found, key=len)
    missing = ", ".join(name for name in needed if name not in closest)
    raise BadLine(1, f"Found no header row with the columns {missing}. Is this a plan, as CSV?")


class Sheet:
    """Iterates over each row's line number and its cells by column name."""

    def __init__(self, path: Path, needed: Collection[str]) -> None:
        self.path = path
        self.needed = needed
        self.encoding = _encoding(path)
        self.is_unicode = self.encoding != "cp1252"

    def __iter__(self) -> Iterator[tuple[int, dict[str, str]]]:
        with self.path.open(encoding=self.encoding, errors="replace", newline="") as file:
            header_line, separator, columns = _header(file, self.needed)
            if twice := [name for name in self.needed if columns.count(name) > 1]:
                raise BadLine(header_line, f"Two columns are named {twice[0]}. Keep one.")
            reader = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True)
            line = header_line + 1
            try:
                for row in reader:
                    cells = [cell.strip() for cell in row]
                    if any(cells[len(columns) :]):
                        problem = f"More cells than columns. Quote a cell that holds {separator!r}."
                        raise BadLine(line, problem)
                    if any(cells) and not any(cells[1:]) and separator in cells[0]:
                        raise BadLine(line, _ONE_COLUMN)
                    # Plans that were joined together have a header in the middle.
                    if any(cells) and not all(map(eq, map(_column, cells), columns)):
                        cells += [""] * (len(columns) - len(cells))
                        yield line, dict(zip(columns, cells, strict=False))
                    line = header_line + reader.line_num + 1
            except csv.Error as error:
                raise BadLine(line, f"Not valid CSV: {error}. Check its quotes.") from None
