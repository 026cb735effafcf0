import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from reliant.lib.masking import cards, identities, keys, passwords

MASK_OPENING = "[redacted:"


class Kind(NamedTuple):
    label: str
    # Gives the start and end of each. It takes linear time, and next to none on ordinary text.
    find: Callable[[str], Iterable[tuple[int, int]]]
    by_default: bool = True


# Of two that start at the same place and are as long, the earlier kind names the mask.
KINDS = {
    "private_key": Kind("Private keys", keys.private_keys),
    "api_key": Kind("API keys and tokens", keys.api_keys),
    "card": Kind("Card numbers and their security codes", cards.cards),
    "url_credentials": Kind("Credentials in URLs", keys.url_credentials),
    "password": Kind("Stated passwords and PINs", passwords.passwords),
    "iban": Kind("IBANs", identities.ibans, by_default=False),
    "national_id": Kind("National ids, such as a CPF", identities.national_ids, by_default=False),
}
DEFAULT_KINDS = " ".join(name for name, kind in KINDS.items() if kind.by_default)

# So that a text full of secrets costs no more than this many searches for their repeats.
_MAX_REMEMBERED = 50
_SHORTEST_REPEAT = 4
# An error message or a model may quote only the start of a long secret.
_TELLING_CHARS = 12
_MAX_FIELD_CHARS = 60
_MAX_HARMLESS = 50
_NUMBERS = ("card", "iban", "national_id")
_MASK = re.compile(r"\[redacted:[a-z_]{1,20}\]")
_WITHIN_A_WORD = re.compile("(?<=[A-Za-z0-9])[A-Za-z0-9]")


class _Secret(NamedTuple):
    start: int
    end: int
    kind: str


class Masker:
    """For the texts of one call or one person, in the order in which they were said.

    A reply can repeat a password without the words that marked it as one, so what was found in one
    text is masked in the later ones too.
    """

    def __init__(self, kinds: str) -> None:
        """`kinds` are keys of KINDS, with spaces between them."""
        self._kinds = kinds.split()
        self._remembered: dict[str, str] = {}
        self._counted: set[tuple[str, str]] = set()
        # A call's text goes both into its turn and into its log.
        self._harmless: set[str] = set()

    @property
    def counts(self) -> dict[str, int]:
        """How many different secrets of each kind it has found."""
        return dict(Counter(kind for kind, _ in sorted(self._counted))) if self._counted else {}

    @property
    def total(self) -> int:
        return len(self._counted)

    def text(self, text: str) -> str:
        return self._masked(text, 0, len(text))

    def value(self, value: Any) -> Any:
        """Of JSON. A number that is a secret becomes a string."""
        known = len(self._remembered)
        masked = self._within(value, "")
        # An earlier part may repeat what only a later one showed to be a secret.
        return masked if len(self._remembered) == known else self._within(masked, "")

    def _within(self, value: Any, field: str) -> Any:
        if isinstance(value, str):
            if not field:
                return self.text(value)
            # The field's name tells what its value is, as the words before it would.
            before = f'{field[-_MAX_FIELD_CHARS:]}: "'
            return self._masked(f'{before}{value}"', len(before), len(before) + len(value))
        if isinstance(value, list):
            return [self._within(item, field) for item in value]
        if isinstance(value, dict):
            masked: dict[str, Any] = {}
            for name, item in value.items():
                shown = self.text(name) if len(name) >= _TELLING_CHARS else name
                if shown != name and (shown in masked or shown in value):
                    shown = f"{shown} {len(masked)}"
                masked[shown] = self._within(item, name)
            return masked
        if type(value) is int and value >= 100:
            number = self._within(digits := str(value), field)
            return value if number == digits else number
        return value

    def _masked(self, text: str, start: int, end: int) -> str:
        """The part of the text between `start` and `end`."""
        found = [
            _Secret(max(first, start), min(last, end), kind)
            for kind in (() if text in self._harmless else self._kinds)
            for first, last in KINDS[kind].find(text)
            if first < end and last > start and not _MASK.match(text, first)
        ]
        if not found and len(self._harmless) < _MAX_HARMLESS:
            self._harmless.add(text)
        if not (found or self._remembered):
            return text[start:end]
        found = _apart(found)
        for first, last, kind in found:
            self._remember(text[first:last], kind)
        pieces = []
        for first, last, kind in _apart([*found, *self._repeats(text, start, end)]):
            pieces += [text[start:first], f"{MASK_OPENING}{kind}]"]
            start = last
        return "".join([*pieces, text[start:end]])

    def _remember(self, secret: str, kind: str) -> None:
        # A number is the same however it is grouped.
        plain = "".join(filter(str.isalnum, secret)) if kind in _NUMBERS else secret
        self._counted.add((kind, plain))
        # In a URL such as postgres://app:postgres@db, the password is also an ordinary word.
        if kind == "url_credentials" and secret.isalpha():
            return
        for spelling in (secret, plain):
            if len(spelling) >= _SHORTEST_REPEAT and len(self._remembered) < _MAX_REMEMBERED:
                self._remembered.setdefault(spelling, kind)

    def rest(self) -> None:
        """Let go of what only saves time."""
        self._harmless.clear()

    def _repeats(self, text: str, start: int, end: int) -> Iterator[_Secret]:
        # "card" or "redacted" may be someone's password.
        text = _MASK.sub(lambda mask: "\0" * len(mask[0]), text)
        for secret, kind in self._remembered.items():
            opening = secret[:_TELLING_CHARS]
            at = text.find(opening, start, end)
            while at >= 0:
                last = _end_of_repeat(secret, text, at, end)
                is_whole = not (_WITHIN_A_WORD.match(text, at) or _WITHIN_A_WORD.match(text, last))
                if is_whole or last - at == len(secret) > _TELLING_CHARS:
                    yield _Secret(at, last, kind)
                at = text.find(opening, last, end)


class Maskers:
    """For the texts of many people. A secret's repeats are looked for in its own person's alone."""

    def __init__(self, kinds: str) -> None:
        self._kinds = kinds
        self._by_person: dict[Hashable, Masker] = {}
        self._latest: Hashable = None

    def of(self, person: Hashable) -> Masker:
        """Use it before asking for another person's."""
        if person != self._latest and (last := self._by_person.get(self._latest)):
            last.rest()
            if not last.counts:
                del self._by_person[self._latest]
        self._latest = person
        if person not in self._by_person:
            self._by_person[person] = Masker(self._kinds)
        return self._by_person[person]

    @property
    def counts(self) -> dict[str, int]:
        total = Counter[str]()
        for masker in self._by_person.values():
            total.update(masker.counts)
        return dict(sorted(total.items()))


def in_words(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{kind}={count}" for kind, count in counts.items())


def _end_of_repeat(secret: str, text: str, start: int, end: int) -> int:
    length = min(len(secret), end - start)
    return start + next((n for n in range(length) if secret[n] != text[start + n]), length)


def _apart(found: list[_Secret]) -> list[_Secret]:
    """In order, with those that overlap made one."""
    kept: list[_Secret] = []
    for each in sorted(found, key=lambda each: (each.start, -each.end)):
        if kept and each.start < kept[-1].end:
            kept[-1] = kept[-1]._replace(end=max(kept[-1].end, each.end))
        else:
            kept.append(each)
    return kept
