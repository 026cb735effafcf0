"""The words of one index: where each was said, and which are forms of one another."""

import re
import sys
from array import array
from bisect import bisect_left, insort
from collections.abc import Iterable

from Stemmer import Stemmer

from memory.ranking import affixes, irregular
from memory.ranking.codes import Codes
from memory.ranking.languages import ENGLISH, STOP_WORDS, likeliest, stemmers_for
from memory.ranking.words import chunks, fold, words

MAX_CANDIDATE_FORMS = 500
# An empty array, and a place in the dictionary and in the sorted list.
_BYTES_PER_WORD = 130
# Words that begin alike for this long, and to near the end of the shorter, are taken for relatives.
_SHARED_START = 5
_OWN_ENDING = 2
_DIGIT = re.compile(r"\d")


class Vocabulary:
    """Words are filed as written and stemmed only when searched for, in the query's language.

    So a text whose language cannot be told is never filed under the wrong stem. That costs too much
    for each of a million order numbers, so a new word goes to `Codes` if it was written together
    with a digit, or if there are `max_words` already.
    """

    def __init__(self, max_words: int) -> None:
        self.languages = [ENGLISH]
        self._max_words = max_words
        self._size = 0
        self._slots: dict[str, array[int]] = {}
        self._codes = Codes()
        self._accented: dict[str, str] = {}
        self._sorted: list[str] = []
        # The slots that `languages` and `_accented` learned from, in their order.
        self._language_slots = [-1]
        self._accented_slots = array("I")

    @property
    def size(self) -> int:
        return self._size + self._codes.size

    def add(self, texts: list[str], slots: list[int]) -> list[int]:
        """File each text's words under its slot, and return how many words each has."""
        new_words: list[str] = []
        words_of_chunk: dict[str, list[str]] = {}
        lengths = []
        for text, slot in zip(texts, slots, strict=True):
            pieces = chunks(text)
            codes: list[str] = []
            said: list[str] = []
            for chunk in pieces:
                if (filed := words_of_chunk.get(chunk)) is None:
                    filed, others = self._enter_chunk(chunk, slot, new_words)
                    codes += others
                    if not others:
                        words_of_chunk[chunk] = filed
                said += filed
            for word in said:
                self._slots[word].append(slot)
            self._codes.add(codes, slot)
            self._note_language(said, slot)
            self._size += 4 * len(said)
            lengths.append(len(said) + len(codes))
        self._sort_in(new_words)
        return lengths

    def drop_from(self, slot: int) -> None:
        """Become as if nothing had been filed under this slot or a later one."""
        self._codes.drop_from(slot)
        for word in [word for word, slots in self._slots.items() if slots[-1] >= slot]:
            slots = self._slots[word]
            kept = bisect_left(slots, slot)
            self._size -= 4 * (len(slots) - kept)
            del slots[kept:]
            if not kept:
                del self._slots[word], self._sorted[bisect_left(self._sorted, word)]
                self._size -= _BYTES_PER_WORD + sys.getsizeof(word)
        while self._accented_slots and self._accented_slots[-1] >= slot:
            self._accented_slots.pop()
            self._accented.popitem()
            self._size -= _BYTES_PER_WORD
        kept = bisect_left(self._language_slots, slot)
        del self.languages[kept:], self._language_slots[kept:]

    def count(self, word: str) -> int:
        return len(self._slots.get(word, ())) or self._codes.count(word)

    def slots(self, forms: Iterable[str]) -> bytes:
        """A copy of the slot of every occurrence of these words, as C unsigned integers."""
        return b"".join(self._slots[form] for form in forms)

    def occurrences(self, spelling: str, languages: list[str]) -> tuple[bytes, bytes]:
        """The `slots` of this word in all its forms, and those of words that may be related."""
        word = fold(spelling)
        forms = {word, *affixes.attached(word)}
        for language in stemmers_for(word, languages):
            forms.update(self._sharing_stem(spelling, language))
        relatives = {*self._beginning_alike(word), *affixes.exchanged(word)} - forms
        own, related = (sorted(filter(self._slots.__contains__, s)) for s in (forms, relatives))
        return self.slots(own) + self._codes.slots(word), self.slots(related)

    def _starting_with(self, prefix: str) -> list[str]:
        start = bisect_left(self._sorted, prefix)
        end = bisect_left(self._sorted, prefix + chr(sys.maxunicode), start)
        return self._sorted[start : min(end, start + MAX_CANDIDATE_FORMS)]

    def _beginning_alike(self, word: str) -> list[str]:
        """What stemmers keep apart: "injury" and "injured", "child" and "childhood"."""
        if len(word) < _SHARED_START or not word.isalpha():
            return []
        return [
            other
            for other in self._starting_with(word[:_SHARED_START])
            if other.startswith(word[: min(len(word), len(other)) - _OWN_ENDING])
        ]

    def _sharing_stem(self, spelling: str, language: str) -> list[str]:
        # A stemmer is not thread-safe and remembers words, so none is kept. Making one is cheap.
        stemmer = Stemmer(language, 0)
        word = fold(spelling)
        if language == ENGLISH:
            spelling = irregular.BASES.get(word, word)
        elif spelling == word:
            spelling = self._accented.get(word, word)
        stem = fold(stemmer.stemWord(spelling))
        # A stem is how its words begin, except perhaps for its last letter: "tri" for "try".
        prefix = stem[:-1] if len(stem) > 3 or (len(stem) == 3 and stem[-1] in "ie") else stem
        candidates = self._starting_with(prefix)
        if language == ENGLISH:
            stems = stemmer.stemWords(candidates)
            forms = [*irregular.FORMS.get(spelling, ()), *irregular.FORMS.get(stem, ())]
        else:
            stems = map(fold, stemmer.stemWords([self._accented.get(c, c) for c in candidates]))
            forms = []
        return forms + [c for c, its in zip(candidates, stems, strict=True) if its == stem]

    def _enter_chunk(
        self, chunk: str, slot: int, new_words: list[str]
    ) -> tuple[list[str], list[str]]:
        """Its words that are filed here, and those that are codes."""
        is_open = len(self._slots) < self._max_words and not _DIGIT.search(chunk)
        filed, codes = [], []
        for spelling in words(chunk):
            if is_open or fold(spelling) in self._slots:
                filed.append(self._enter(spelling, slot, new_words))
            else:
                codes.append(fold(spelling))
        return filed, codes

    def _enter(self, spelling: str, slot: int, new_words: list[str]) -> str:
        if spelling in self._slots:
            return spelling
        word = fold(spelling)
        if word not in self._slots:
            self._slots[word] = array("I")
            self._size += _BYTES_PER_WORD + sys.getsizeof(word)
            new_words.append(word)
        if word != spelling and word not in self._accented:
            self._accented[word] = spelling
            self._accented_slots.append(slot)
            self._size += _BYTES_PER_WORD
        return word

    def _sort_in(self, new_words: list[str]) -> None:
        # One more turn should not cost a pass over every word.
        if len(new_words) < 100:
            for word in new_words:
                insort(self._sorted, word)
        else:
            self._sorted += new_words
            self._sorted.sort()

    def _note_language(self, said: list[str], slot: int) -> None:
        leaders = likeliest(said, STOP_WORDS)
        # One stop word may be a name or a noun of another language, so it takes two.
        if set(leaders).isdisjoint(self.languages):
            new = [language for language in leaders if len(STOP_WORDS[language] & set(said)) > 1]
            self.languages += new
            self._language_slots += [slot] * len(new)
