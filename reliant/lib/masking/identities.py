"""IBANs and national ids. One with no telling shape also needs its name before it."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from stdnum import iban
from stdnum.br import cpf
from stdnum.ca import sin
from stdnum.cn import ric
from stdnum.es import dni, nie
from stdnum.fr import nir
from stdnum.in_ import aadhaar
from stdnum.iso7064 import mod_97_10
from stdnum.it import codicefiscale
from stdnum.mx import curp
from stdnum.nl import bsn
from stdnum.us import ssn

_TWO_DIGITS = re.compile(r"\d\d")
_START, _END = r"(?<![A-Za-z0-9])(?<![0-9][./-])", r"(?![A-Za-z0-9]|[./-][0-9])"
_IBAN = re.compile(rf"{_START}(?=([A-Za-z]{{2}}[0-9]{{2}}(?:[ \xa0-]?[A-Za-z0-9]{{1,4}}+){{3,8}}))")
_GROUP_END = re.compile(r"[A-Za-z0-9](?![A-Za-z0-9])")
_PIECE = re.compile(r"[A-Za-z0-9]+")
_SHORTEST_IBAN = 15


class _Id(NamedTuple):
    # Group 1 is the id.
    pattern: re.Pattern[str]
    is_valid: Callable[[str], bool]


def _by_shape(shape: str, is_valid: Callable[[str], bool]) -> _Id:
    return _Id(re.compile(rf"{_START}({shape}){_END}", re.ASCII), is_valid)


def _by_name(names: str, shape: str, is_valid: Callable[[str], bool]) -> _Id:
    pattern = rf"(?<![a-z])(?:{names})(?![a-z])[^\d\n]{{0,20}}?{_START}({shape}){_END}"
    return _Id(re.compile(pattern, re.I), is_valid)


_IDS = (
    _by_shape(r"\d{3}\.\d{3}\.\d{3}-\d\d", cpf.is_valid),
    _by_name("cpf", r"\d{3}[. ]?\d{3}[. ]?\d{3}[-./ ]?\d\d", cpf.is_valid),
    _by_shape(r"\d{3}-\d\d-\d{4}", ssn.is_valid),
    _by_name("ssn|social security", r"\d{3} ?\d\d ?\d{4}", lambda n: ssn.is_valid(_joined(n))),
    _by_name("sin|social insurance", r"\d{3}[ -]?\d{3}[ -]?\d{3}", sin.is_valid),
    _by_name("dni|nif", r"\d{8}[ -]?[a-z]", dni.is_valid),
    _by_name("nie|nif", r"[xyz][ -]?\d{7}[ -]?[a-z]", nie.is_valid),
    _by_name("nir|sécurité sociale", r"[12](?: ?[\dab]){14}", nir.is_valid),
    _by_name("bsn|burgerservicenummer", r"\d{4}\.?\d\d\.?\d{3}", bsn.is_valid),
    _by_name("aadhaa?r", r"\d{4}[ -]?\d{4}[ -]?\d{4}", aadhaar.is_valid),
    _by_shape(r"[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]", codicefiscale.is_valid),
    _by_shape(r"[A-Z]{4}\d{6}[HM][A-Z]{5}[A-Z\d]\d", curp.is_valid),
    _by_shape(r"\d{6}(?:19|20)\d{9}[\dXx]", ric.is_valid),
)


def _joined(number: str) -> str:
    return number.replace(" ", "")


def national_ids(text: str) -> Iterator[tuple[int, int]]:
    if _TWO_DIGITS.search(text):
        for pattern, is_valid in _IDS:
            yield from (found.span(1) for found in pattern.finditer(text) if is_valid(found[1]))


def ibans(text: str) -> Iterator[tuple[int, int]]:
    if not _TWO_DIGITS.search(text):
        return
    for found in _IBAN.finditer(text):
        start, end = found.span(1)
        # The words that follow it look like more of its groups.
        for last in _GROUP_END.finditer(text, start + _SHORTEST_IBAN - 1, end + 1):
            number = "".join(_PIECE.findall(text, start, last.end()))
            # The checksum alone is much the quicker.
            adds_up = mod_97_10.is_valid(number[4:] + number[:4])
            if adds_up and iban.is_valid(number, check_country=False):
                yield start, last.end()
                break
