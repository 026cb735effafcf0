"""Turns texts into vectors, with a provider's model or with one that runs in this process."""

import hashlib
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reliant.lib import jsontext
from reliant.lib.text import encodable
from reliant.llm import embedding_problem, failures, onnx_model, remote, wire
from reliant.llm.types import ModelRef, ProviderError

Vectors = NDArray[np.float32]

# A call waits this long for its query's vector.
QUERY_SECONDS = 2
BATCH_SECONDS = 60
# After a failure, calls do not wait for the model again until this has passed.
REST_SECONDS = 10
# Within every provider's limit for one request.
TEXTS_PER_REQUEST = 64

# What a family of models was trained to see before a query, and before a text to be found.
_PREFIXES = {
    "e5-": ("query: ", "passage: "),
    "nomic-embed-text": ("search_query: ", "search_document: "),
}
# No two have anything to do with each other, so they show what a model gives to unrelated texts.
_UNRELATED = (
    "The bus was late again this morning.",
    "How long should lentils soak?",
    "My sister plays the cello.",
    "Please send the invoice by Friday.",
    "Which planet has the most moons?",
    "I twisted my ankle on the stairs.",
    "The compiler reports a missing bracket.",
    "We painted the fence green.",
)
_GREATEST_BASELINE = 0.95


class Embedder(ABC):
    def __init__(self, name: str) -> None:
        # Stored with each vector. Those of different names are never compared.
        self.name = name
        known = (pair for family, pair in _PREFIXES.items() if family in name.lower())
        self._query_prefix, self._text_prefix = next(known, ("", ""))
        self._rests_until = 0.0

    @property
    def has_just_failed(self) -> bool:
        return time.monotonic() < self._rests_until

    def note_failure(self, error: ProviderError) -> str:
        """Returns what the operator is told. A provider's own words may quote a person's."""
        self._rests_until = time.monotonic() + REST_SECONDS
        problem = str(error)
        if error.status:
            problem = f"{self.name} answered {error.status}, with no vectors."
        embedding_problem.note(problem)
        return problem

    def load(self) -> None:  # noqa: B027 (a provider's model needs nothing)
        """Do now what would hold up the first search."""

    @property
    def english_only(self) -> bool:
        return False

    def knows_word(self, word: str) -> bool:
        return True

    def embed(self, texts: Sequence[str]) -> Vectors:
        """A row of length 1 for each text, or ProviderError."""
        return self._unit([self._text_prefix + text for text in texts], BATCH_SECONDS)

    def embed_query(self, query: str) -> Vectors:
        vector: Vectors = self._unit([self._query_prefix + query], QUERY_SECONDS)[0]
        return vector

    @cached_property
    def baseline(self) -> float:
        """The mean cosine of unrelated texts."""
        vectors = self._unit([self._text_prefix + text for text in _UNRELATED], QUERY_SECONDS)
        mean = float(np.mean((vectors @ vectors.T)[np.triu_indices(len(vectors), 1)]))
        # A model that cannot tell these apart shows nothing about its scale.
        return mean if 0 < mean < _GREATEST_BASELINE else 0.0

    def _unit(self, texts: list[str], seconds: float) -> Vectors:
        if not texts:
            return np.empty((0, 0), np.float32)
        vectors = self._vectors(list(map(encodable, texts)), seconds)
        embedding_problem.note(None)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
        return vectors

    @abstractmethod
    def _vectors(self, texts: list[str], seconds: float) -> Vectors: ...


class Hosted(Embedder):
    def __init__(self, model: ModelRef) -> None:
        super().__init__(str(model))
        self._model = model

    def _vectors(self, texts: list[str], seconds: float) -> Vectors:
        starts = range(0, len(texts), TEXTS_PER_REQUEST)
        return np.vstack([self._request(texts[n : n + TEXTS_PER_REQUEST], seconds) for n in starts])

    def _request(self, texts: list[str], seconds: float) -> Vectors:
        provider = self._model.provider
        body = jsontext.dumps({"model": self._model.name, "input": texts}).encode()
        remote.connect(provider)  # Its import is not the provider's time.
        head, content = remote.post(provider, "/embeddings", body, time.monotonic() + seconds)
        reply = wire.decode(content)
        if head.status >= 300:
            raise failures.from_status(provider, head, reply)
        problem = ProviderError("bad_reply", f"{provider} did not give a vector for each text.")
        try:
            items = sorted(reply["data"], key=lambda item: item.get("index") or 0)
            vectors = np.array([item["embedding"] for item in items], np.float32)
        except (AttributeError, KeyError, TypeError, ValueError):
            raise problem from None
        whole = vectors.ndim == 2 and len(vectors) == len(texts) and vectors.size
        if not (whole and np.isfinite(vectors).all()):
            raise problem
        return vectors


class InProcess(Embedder):
    """Loaded when first used, so a server that recalls nothing never pays for it."""

    def __init__(self, folder: Path, weights: Path) -> None:
        with weights.open("rb") as file:
            content = hashlib.file_digest(file, "sha256").hexdigest()
        super().__init__(f"{folder.resolve().name}@{content[:8]}")
        self._folder, self._weights = folder, weights
        self._loaded: onnx_model.Model | None = None
        self._loading = threading.Lock()

    @property
    def _model(self) -> onnx_model.Model:
        with self._loading:
            self._loaded = self._loaded or onnx_model.Model(self._folder, self._weights)
            return self._loaded

    def load(self) -> None:
        try:
            self.embed_query("Hello")
        except ProviderError as error:
            self.note_failure(error)

    @property
    def english_only(self) -> bool:
        return self._model.english_only

    def knows_word(self, word: str) -> bool:
        return self._model.knows_word(word)

    def _vectors(self, texts: list[str], seconds: float) -> Vectors:
        return np.array([self._model.vector(text) for text in texts])
