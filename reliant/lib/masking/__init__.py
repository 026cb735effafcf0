"""Finds secrets in text, and puts a mask such as [redacted:card] in the place of each."""

from reliant.lib.masking.masker import (
    DEFAULT_KINDS,
    KINDS,
    MASK_OPENING,
    Masker,
    Maskers,
    in_words,
)

__all__ = ["DEFAULT_KINDS", "KINDS", "MASK_OPENING", "Masker", "Maskers", "in_words"]
