"""What is searched for."""

import logging
from functools import cached_property

from memory.ranking import Hit, Index, Meaning, meaning_of
from reliant.lib import sql
from reliant.lib.masking import DEFAULT_KINDS, Masker
from reliant.llm import ProviderError, embedding

logger = logging.getLogger(__name__)


class Query:
    """Embedded once however many indexes it is put to, and not at all if none has vectors."""

    def __init__(self, text: str, *, for_prompt: bool = False, by_meaning: bool = True) -> None:
        self.text, self._for_prompt, self._by_meaning = text, for_prompt, by_meaning

    def hits(self, index: Index, limit: int) -> list[Hit]:
        meaning = self.meaning if self._by_meaning and index.has_vectors else None
        return index.search(self.text, limit, meaning, for_prompt=self._for_prompt)

    @cached_property
    def meaning(self) -> Meaning | None:
        """None leaves the search to words, which is better than failing a call."""
        embedder = embedding.embedder()
        if embedder is None or embedder.has_just_failed:
            return None
        sql.release_connection()
        try:
            # Its provider need not be the one that the call is for.
            return meaning_of(embedder, Masker(DEFAULT_KINDS).text(self.text))
        except ProviderError as error:
            cause = embedder.note_failure(error)
            logger.warning("searched by words alone", extra={"fields": {"cause": cause}})
            return None
