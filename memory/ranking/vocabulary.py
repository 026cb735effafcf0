"""The words of one index: where each was said, and which are forms of one another."""

import sys
from array import array
from bisect import bisect_left, insort
from itertools import chain

from Stemmer import Stemmer

from memory.ranking import irregular
from memory.ranking.languages import ENGLISH, STOP_WORDS, likeliest, stemmers_for
from memory.ranking.words import chunks, fold, words

MAX_CANDIDATE_FORMS = 500
# An empty array, and a place in the dictionary and in the sorted list.
_BYTES_PER_WORD = 130


class Vocabulary:
    """Words are filed as written and stemmed only when searched for, in the query's language.

    So a text whose language cannot be told is never filed under the wrong stem.
    """

    def __init__(self) -> None:
        self.languages = [ENGLISH]
        self.size = 0
        self._slots: dict[str, array[int]] = {}
        self._accented: dict[str, str] = {}
        self._sorted: list[str] = []
        # The slots that `languages` and `_accented` learned from, in their order.
        self._language_slots = [-1]
        self._accented_slots = array("I")

    def add(self, texts: list[str], slots: list[int]) -> list[int]:
        """File each text's words under its slot, and return how many words each has."""
        new_words: list[str] = []
        words_of_chunk: dict[str, list[str]] = {}
        lengths = []
        for text, slot in zip(texts, slots, strict=True):
            pieces = chunks(text)
            for chunk in pieces:
                if chunk not in words_of_chunk:
                    words_of_chunk[chunk] = [self._enter(w, slot, new_words) for w in words(chunk)]
            said = list(chain.from_iterable(map(words_of_chunk.__getitem__, pieces)))
            for word in said:
                self._slots[word].append(slot)
            self._note_language(said, slot)
            lengths.append(len(said))
        self._sort_in(new_words)
        self.size += 4 * sum(lengths)
        return lengths

    def drop_from(self, slot: int) -> None:
        """Become as if nothing had been filed under this slot or a later one."""
        for word in [word for word, slots in self._slots.items() if slots[-1] >= slot]:
            slots = self._slots[word]
            kept = bisect_left(slots, slot)
            self.size -= 4 * (len(slots) - kept)
            del slots[kept:]
            if not kept:
                del self._slots[word], self._sorted[bisect_left(self._sorted, word)]
                self.size -= _BYTES_PER_WORD + sys.getsizeof(word)
        while self._accented_slots and self._accented_slots[-1] >= slot:
            self._accented_slots.pop()
            self._accented.popitem()
            self.size -= _BYTES_PER_WORD
        kept = bisect_left(self._language_slots, slot)
        del self.languages[kept:], self._language_slots[kept:]

    def count(self, word: str) -> int:
        return len(self._slots.get(word, ()))

    def slots(self, forms: tuple[str, ...]) -> bytes:
        """A copy of the slot of every occurrence of these words, as C unsigned integers."""
        return b"".join(self._slots[form] for form in forms)

    def forms(self, spelling: str, languages: list[str]) -> tuple[str, ...]:
        """The filed words that are this word or share its stem."""
        word = fold(spelling)
        found = {word}
        for language in stemmers_for(word, languages):
            found.update(self._sharing_stem(spelling, language))
        return tuple(sorted(form for form in found if form in self._slots))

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
        start = bisect_left(self._sorted, prefix)
        end = bisect_left(self._sorted, prefix + chr(sys.maxunicode), start)
        candidates = self._sorted[start : min(end, start + MAX_CANDIDATE_FORMS)]
        if language == ENGLISH:
            stems = stemmer.stemWords(candidates)
            forms = [*irregular.FORMS.get(spelling, ()), *irregular.FORMS.get(stem, ())]
        else:
            stems = map(fold, stemmer.stemWords([self._accented.get(c, c) for c in candidates]))
            forms = []
        return forms + [c for c, its in zip(candidates, stems, strict=True) if its == stem]

    def _enter(self, spelling: str, slot: int, new_words: list[str]) -> str:
        if spelling in self._slots:
            return spelling
        word = fold(spelling)
        if word not in self._slots:
            self._slots[word] = array("I")
            self.size += _BYTES_PER_WORD + sys.getsizeof(word)
            new_words.append(word)
        if word != spelling and word not in self._accented:
            self._accented[word] = spelling
            self._accented_slots.append(slot)
            self.size += _BYTES_PER_WORD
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
