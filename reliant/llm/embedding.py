"""Finds or fetches the model that RELIANT_EMBEDDING_MODEL names.

Only `download()` fetches a model, and no request calls it.
"""

import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from django.conf import settings

from reliant.llm import downloads, embedding_problem, onnx_model
from reliant.llm.choice import check_configured
from reliant.llm.embedders import Embedder, Hosted, InProcess
from reliant.llm.profiles import PROVIDERS
from reliant.llm.types import ModelRef, ProviderError

_WITHOUT_EMBEDDINGS = ("anthropic", "groq", "embedded")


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
    return embedding_problem.noted()


def is_expected() -> bool:
    """Whether texts will get vectors, now or when the model has arrived."""
    return bool(embedder()) or (
        _is_to_fetch(settings.EMBEDDING_MODEL) and not embedding_problem.noted()
    )


def download(*, quietly: bool = False) -> None:
    """Fetch the model if it is one to fetch and is not here yet, or raise DownloadFailed."""
    if not _is_to_fetch(name := settings.EMBEDDING_MODEL):
        return
    embedding_problem.note(None)
    try:
        needed = ["tokenizer.json", downloads.first_on_hub(name, onnx_model.WEIGHTS)]
        downloads.download(name, needed, onnx_model.SETTINGS_FILES, quietly=quietly)
    except downloads.DownloadFailed as error:
        embedding_problem.note(str(error))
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


@cache
def _can_run() -> bool:
    return bool(find_spec("onnxruntime"))


_hosted = cache(Hosted)


@cache
def _in_process(name: str, data_dir: Path) -> Embedder:
    folder = folder_of(name)
    if not _can_run():
        problem = "onnxruntime is not installed. It has no current build for Intel Macs."
    elif not folder.is_dir():
        problem = embedding_problem.noted() or f"{name} is not downloaded yet."
    elif (weights := onnx_model.weights_in(folder)) and (folder / "tokenizer.json").is_file():
        return InProcess(folder, weights)
    else:
        problem = f"{name} must hold tokenizer.json and an ONNX model, such as onnx/model.onnx."
    raise ProviderError("unconfigured", problem)
