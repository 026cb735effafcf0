"""How often masking takes something harmless for a secret, and how long it takes."""

import argparse
import random
import statistics
import string
import time
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from itertools import cycle, islice
from pathlib import Path
from uuid import UUID

from benchmarks.harness.options import positive
from benchmarks.harness.report import machine, print_table
from benchmarks.recall_data import read_conversations
from reliant.lib.masking import DEFAULT_KINDS, KINDS, Masker

SETTINGS = {"By default": DEFAULT_KINDS, "Every kind": " ".join(KINDS)}

# In a shape, 9 is any digit and A is any capital.
_SHAPES = {
    "Order numbers": (
        *("999999", "#99999999", "9999999999", "999999999999", "999-9999999-9999999"),
        *("ORD-9999-999999", "99-99999-99999", "AA9999999999", "9999-9999-9999", "9" * 18),
    ),
    "Phones": (
        *("(99) 99999-9999", "99999999999", "+5599999999999", "5599999999999", "999-999-9999"),
        *("+1 999 999 9999", "+49 999 99999999", "+44 9999 999999", "+8699999999999"),
    ),
    "Tracking codes": (
        *("1ZAAA9999999999999", "AA999999999BR", "9" * 12, "9" * 20, "9" * 22, "JD" + "9" * 18),
        *("9999 9999 9999 9999 9999 99", "9999 9999 9999", "TBA999999999999", "9" * 14),
    ),
}
_SENTENCES = (
    "{}",
    "Where is {}?",
    "It says {} here.",
    "My card was charged twice. See {}, please.",
)
# Some of these have a card's own digits, so only the words beside them can tell.
_AS_LONG_AS_A_CARD = ("9" * 15, "9" * 16, "9999 9999 9999 9999", "9999-9999-9999-9999")
_NAMED = ("My order number is {}.", "Order {} is late", "tracking: {}", "Meu pedido é {}")

_AWKWARD = {
    "Digits": "4",
    "Groups of four digits": "4111 ",
    "Cards": "4111 1111 1111 1111, ",
    "Passwords": "password is a1b2c3 ",
    "The word password": "password for ",
    "Key prefixes": "sk-eyJ.",
    "Private keys with no end": "-----BEGIN PRIVATE KEY-----a",
    "URLs": "://a:b",
    "IBAN openings": "DE89 ",
    "One word": "a",
}


def _filled(shape: str, chance: random.Random) -> str:
    choices = {"9": string.digits, "A": string.ascii_uppercase}
    return "".join(chance.choice(choices.get(each, each)) for each in shape)


def _timestamp(chance: random.Random) -> str:
    seconds = chance.uniform(1.5e9, 2e9)
    moment = datetime.fromtimestamp(seconds, UTC)
    numbers = [str(int(seconds * 10**digits)) for digits in (0, 3, 6, 9)]
    spelled = [moment.isoformat(), f"{moment:%Y%m%d%H%M%S}", f"{moment:%Y-%m-%d %H:%M:%S}"]
    return chance.choice([*numbers, *spelled, str(seconds)])


def harmless_codes(count: int, chance: random.Random) -> Iterator[tuple[str, str]]:
    """Sentences with a code that is no secret, and what kind of code that is."""
    makers: dict[str, Callable[[], str]] = {
        **{
            kind: lambda shapes=shapes: _filled(chance.choice(shapes), chance)
            for kind, shapes in _SHAPES.items()
        },
        "Timestamps": lambda: _timestamp(chance),
        "UUIDs": lambda: str(UUID(int=chance.getrandbits(128), version=4)),
    }
    for kind, make in islice(cycle(makers.items()), count):
        if kind in ("Order numbers", "Tracking codes") and chance.random() < 0.25:
            yield kind, chance.choice(_NAMED).format(_as_long_as_a_card(chance))
        else:
            yield kind, chance.choice(_SENTENCES).format(make())


def _as_long_as_a_card(chance: random.Random) -> str:
    return _filled(chance.choice(_AS_LONG_AS_A_CARD), chance)


def _milliseconds(kinds: str, *texts: str) -> float:
    began, masker = time.process_time(), Masker(kinds)
    for text in texts:
        masker.text(text)
    return (time.process_time() - began) * 1000


def _false_matches(count: int, turns: list[tuple[str, str]]) -> None:
    chance = random.Random(2027)
    texts = [
        *harmless_codes(count, chance),
        *(("Conversations' turns", "\n".join(turn)) for turn in turns),
        *(("15 or 16 digits, unnamed", _as_long_as_a_card(chance)) for _ in range(count // 10)),
    ]
    masked = [
        Counter(kind for kind, text in texts if Masker(kinds).text(text) != text)
        for kinds in SETTINGS.values()
    ]
    rows = [
        [kind, f"{total:,}", *(f"{each[kind]:,}" for each in masked)]
        for kind, total in Counter(kind for kind, _ in texts).items()
    ]
    print_table("Harmless texts that were masked", ["", "Texts", *SETTINGS], rows)


def _ordinary_times(turns: list[tuple[str, str]]) -> None:
    whole = " ".join(text for turn in turns for text in turn)
    long = [(whole[at : at + 4000], "") for at in range(0, len(whole), 4000)]
    rows = []
    for label, some in (("A turn", turns), ("4,000 characters", long)):
        times = [[_milliseconds(kinds, *turn) for turn in some] for kinds in SETTINGS.values()]
        rows.append([label, *(f"{statistics.mean(each):.3f}" for each in times)])
    print_table("Mean CPU, ms", ["", *SETTINGS], rows)


def _awkward_times(chars: int) -> None:
    rows = []
    for label, piece in _AWKWARD.items():
        texts = (piece * (size // len(piece)) for size in (chars, 10 * chars))
        small, large = (_milliseconds(SETTINGS["Every kind"], text) for text in texts)
        rows.append([label, f"{small:.1f}", f"{large:.1f}", f"{large / small:.1f}"])
    header = ["Repeated", f"{chars:,} characters", f"{10 * chars:,}", "Ratio"]
    print_table("CPU for awkward texts, with every kind, ms", header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, help="conversations, as for recall")
    parser.add_argument("--codes", type=positive, default=100_000)
    parser.add_argument("--chars", type=positive, default=100_000, help="of an awkward text")
    options = parser.parse_args()
    turns = [
        (turn["input"], turn["output"]["reply"])
        for folder in options.folders
        for conversation in read_conversations(folder.name, folder)
        for turn in conversation.turns
    ]
    print(machine())
    _false_matches(options.codes, turns)
    if turns:
        _ordinary_times(turns)
    _awkward_times(options.chars)
