"""Compares what was said, setting aside case, spacing and punctuation."""

import unicodedata

import regex

from reliant.lib.ids import digest

# Signs and separators count where they are part of a number, and symbols always: C++ is not C.
_WORD = regex.compile(r"(?:(?<!\w)-(?=\d))?(?:[\w\p{S}#%]|(?<=\d)[.,:/](?=\d))+")
_CHARACTER = regex.compile(r"\X")
# Only in scripts that set their words apart.
_SPACED = r"[\d\p{Latin}\p{Cyrillic}\p{Greek}]"
_INSIDE_A_WORD = regex.compile(rf"(?<={_SPACED}){_SPACED}")


def _plain(word: str) -> str:
    return unicodedata.normalize("NFKC", word).casefold()


def fingerprint(text: str) -> str:
    return digest(" ".join(_plain(word) for word in _WORD.findall(text)) or text)


def _letters(text: str) -> tuple[str, list[int]]:
    """The text with nothing between its words, and where each of its characters came from."""
    letters, places = [], []
    for word in _WORD.finditer(text):
        for character in _CHARACTER.finditer(text, word.start(), word.end()):
            plain = _plain(character[0])
            letters.append(plain)
            places += [character.start()] * len(plain)
    return "".join(letters), places


class Said:
    """A message in which quotes are looked for."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._letters, self._places = _letters(text)

    def find(self, quote: str) -> str | None:
        """The quote as it was really written, if it is there and starts and ends between words."""
        wanted = _letters(quote)[0]
        at = self._letters.find(wanted) if wanted else -1
        while at >= 0:
            last = _CHARACTER.match(self.text, self._places[at + len(wanted) - 1])
            assert last
            start, end = self._places[at], last.end()
            if not _INSIDE_A_WORD.match(self.text, start) and not _INSIDE_A_WORD.match(
                self.text, end
            ):
                return self.text[start:end]
            at = self._letters.find(wanted, at + 1)
        return None
