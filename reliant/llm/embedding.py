"""The model that RELIANT_EMBEDDING_MODEL names: a provider's, or one that runs in this process.

Only `download()` fetches a model, and no request calls it.
"""

import hashlib
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from django.conf import settings
from numpy.typing import NDArray

from reliant.lib import jsontext
from reliant.lib.ids import digest
from reliant.lib.text import encodable
from reliant.llm import downloads, failures, onnx_model, remote, wire
from reliant.llm.choice import check_configured
from reliant.llm.profiles import PROVIDERS
from reliant.llm.types import ModelRef, ProviderError

Vectors = NDArray[np.float32]

# A call waits this long for its query's vector.
QUERY_SECONDS = 2
BATCH_SECONDS = 60
# After a failure, calls do not wait for the model again until this has passed.
REST_SECONDS = 10
# Within every provider's limit for one request.
TEXTS_PER_REQUEST = 64

_WITHOUT_EMBEDDINGS = ("anthropic", "groq", "embedded")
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
        _note(problem)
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
        _note(None)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
        return vectors

    @abstractmethod
    def _vectors(self, texts: list[str], seconds: float) -> Vectors: ...


class _Hosted(Embedder):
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


class _InProcess(Embedder):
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


def embedder() -> Embedder | None:
    """None if there is none yet, or none is wanted."""
    try:
        return required_embedder()
    except ProviderError:
        return None


def required_embedder() -> Embedder:
    """Raises an `unconfigured` error that says why there is none."""
    name: str = settings.EMBEDDING_MODEL
    if name.lower() == "none":
        raise ProviderError("unconfigured", "RELIANT_EMBEDDING_MODEL is none.")
    if model := _of_provider(name):
        if model.provider in _WITHOUT_EMBEDDINGS or not model.name:
            raise ProviderError(
                "unconfigured",
                "RELIANT_EMBEDDING_MODEL must name an embedding model of openai, gemini, mistral "
                "or local, such as openai:text-embedding-3-small.",
            )
        check_configured(model)
        return _hosted(model)
    return _in_process(name, settings.DATA_DIR)


def problem() -> str | None:
    """Why recall goes by words alone, if it does."""
    try:
        required_embedder()
    except ProviderError as error:
        return str(error)
    return _noted()


def is_expected() -> bool:
    """Whether texts will get vectors, now or when the model has arrived."""
    return bool(embedder()) or (_is_to_fetch(settings.EMBEDDING_MODEL) and not _noted())


def download(*, quietly: bool = False) -> None:
    """Fetch the model if it is one to fetch and is not here yet, or raise DownloadFailed."""
    if not _is_to_fetch(name := settings.EMBEDDING_MODEL):
        return
    _note(None)
    try:
        needed = ["tokenizer.json", downloads.first_on_hub(name, onnx_model.WEIGHTS)]
        downloads.download(name, needed, onnx_model.SETTINGS_FILES, quietly=quietly)
    except downloads.DownloadFailed as error:
        _note(str(error))
        raise


def _is_to_fetch(name: str) -> bool:
    if name.lower() == "none" or _of_provider(name):
        return False
    return not folder_of(name).is_dir() and _can_run()


def _of_provider(name: str) -> ModelRef | None:
    provider, _, model = name.partition(":")
    return ModelRef(provider, model) if provider in PROVIDERS else None


def folder_of(name: str) -> Path:
    """The Docker image has its model beside the program, since the data folder is a volume."""
    own = downloads.folder_of(name)
    installed = Path(sys.prefix) / "models" / own.name
    return installed if installed.is_dir() and not own.is_dir() else own


def _problem_file() -> Path:
    """Where the process that met a problem leaves it for the one that shows Home."""
    return Path(settings.DATA_DIR) / f"embedding-{digest(settings.EMBEDDING_MODEL)[:8]}.problem"


def _note(problem: str | None) -> None:
    # On a full or read-only disk, the log still has it.
    with suppress(OSError):
        if problem:
            _problem_file().write_text(problem, "utf-8")
        else:
            _problem_file().unlink(missing_ok=True)


def _noted() -> str | None:
    try:
        return _problem_file().read_text("utf-8")
    except FileNotFoundError:
        return None


@cache
def _can_run() -> bool:
    return bool(find_spec("onnxruntime"))


_hosted = cache(_Hosted)


@cache
def _in_process(name: str, data_dir: Path) -> Embedder:
    folder = folder_of(name)
    if not _can_run():
        problem = "onnxruntime is not installed. It has no current build for Intel Macs."
    elif not folder.is_dir():
        problem = _noted() or f"{name} is not downloaded yet."
    elif (weights := onnx_model.weights_in(folder)) and (folder / "tokenizer.json").is_file():
        return _InProcess(folder, weights)
    else:
        problem = f"{name} must hold tokenizer.json and an ONNX model, such as onnx/model.onnx."
    raise ProviderError("unconfigured", problem)
