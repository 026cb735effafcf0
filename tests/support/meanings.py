"""An embedding model small enough to read: texts are close if they have words of one subject."""

import re
import zlib

SUBJECTS = [
    {"pet", "bird", "birds", "dog", "parrot", "cão"},
    {"dinner", "vegetarian", "peanuts", "recipe"},
    {"holiday", "flight", "seasick", "cruise"},
]
_OWN_DIRECTIONS = 253


def vector(text):
    said = set(re.findall(r"\w+", text.lower()))
    own = [0.0] * _OWN_DIRECTIONS
    for seed in range(16):
        number = zlib.crc32(f"{seed}{text}".encode() * (seed + 1))
        own[number % _OWN_DIRECTIONS] += 0.25 if number >> 20 & 1 else -0.25
    return [float(bool(said & subject)) for subject in SUBJECTS] + own
