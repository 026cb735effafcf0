"""A small model that runs in this process, so that the product can be tried without a key.

Only the operator names it and only `download()` fetches it: a request can do neither.
"""

import functools
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from django.conf import settings
from filelock import FileLock

from reliant.lib import jsontext
from reliant.lib.text import encodable, storable
from reliant.llm import wire
from reliant.llm.profiles import default_model_of
from reliant.llm.types import Completion, InvalidRequest, Prompt, ProviderError, timed_out

NOT_INSTALLED = "The embedded model needs the `embedded` extra: pip install '.[embedded]'."

# One call at a time: it already uses every core.
_worker = ThreadPoolExecutor(max_workers=1, thread_name_prefix="embedded")


class DownloadFailed(Exception):
    pass


def is_downloaded() -> bool:
    """Whether the model is on disk and can be run."""
    return (_folder() / "config.json").is_file() and _is_installed()


def download() -> None:
    """Fetch the model from Hugging Face with a progress bar, unless it is already here."""
    if not _is_installed():
        raise DownloadFailed(NOT_INSTALLED)
    if is_downloaded():
        return
    from huggingface_hub import snapshot_download

    name, folder = default_model_of("embedded"), _folder()
    # Renamed when whole, so that an interrupted download is resumed and never loaded.
    partial = folder.with_name(f"{folder.name}.partial")
    try:
        if Path(name).expanduser().is_dir() or Path(name).is_absolute():
            raise DownloadFailed("it is not a folder that holds a model's config.json")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{partial}.lock"):
            if not is_downloaded():
                snapshot_download(
                    name,
                    local_dir=partial,
                    allow_patterns=["*.json", "*.safetensors", "*.jinja"],
                    ignore_patterns=["*/*"],
                )
                if not any(partial.glob("*.safetensors")):
                    raise DownloadFailed("no safetensors weights arrived")
                partial.rename(folder)
    except Exception as error:
        # The hub's client raises its own, its HTTP library's and the system's errors.
        raise DownloadFailed(f"Could not fetch the embedded model {name}: {error}") from error


def check_available(name: str) -> None:
    if name != default_model_of("embedded"):
        problem = (
            "The embedded provider runs only the model that EMBEDDED_DEFAULT_MODEL names on the "
            "server. Leave the model out to use that one."
        )
    elif not _is_installed():
        problem = NOT_INSTALLED
    elif not is_downloaded():
        problem = (
            "The embedded model has not been downloaded. Run `make run` on the server, or set "
            "EMBEDDED_DEFAULT_MODEL to a folder that holds a model."
        )
    else:
        return
    raise ProviderError("unconfigured", problem)


def send(prompt: Prompt, deadline: float) -> Completion:
    call = _worker.submit(_generate, _folder(), prompt, deadline)
    try:
        return call.result(timeout=deadline - time.monotonic())
    except TimeoutError:
        call.cancel()
        raise timed_out("embedded") from None


def _is_installed() -> bool:
    return bool(find_spec("mistralrs") and find_spec("huggingface_hub"))


def _folder() -> Path:
    name = default_model_of("embedded")
    chosen = Path(name).expanduser()
    if chosen.is_dir():
        return chosen
    return Path(settings.DATA_DIR) / "models" / name.replace("/", "--")


@functools.lru_cache(maxsize=1)
def _load(folder: Path) -> Any:
    from mistralrs import ModelDType, Runner, Which

    # Quantised weights altered digits that the model was asked to copy.
    return Runner(
        which=Which.Plain(model_id=str(folder), dtype=ModelDType.F32),
        prefix_cache_n=0,
        token_source="none",
    )


def _generate(folder: Path, prompt: Prompt, deadline: float) -> Completion:
    from mistralrs import ChatCompletionRequest

    request = ChatCompletionRequest(
        model="default",
        messages=[{**turn, "content": encodable(turn["content"])} for turn in prompt.chat()],
        max_tokens=prompt.max_tokens,
        temperature=prompt.temperature or 0.0,
        grammar=jsontext.dumps(prompt.native_schema) if prompt.native_schema else None,
        grammar_type="json_schema" if prompt.native_schema else None,
        stream=True,
    )
    pieces = []
    try:
        for chunk in _load(folder).send_chat_completion_request(request):
            if time.monotonic() >= deadline:
                # Dropping the stream stops the model.
                raise timed_out("embedded")
            pieces.append(chunk.choices[0].delta.content or "")
    except ValueError as error:
        raise InvalidRequest(f"embedded refused the request: {error}") from None
    return Completion(
        wire.without_thinking(storable("".join(pieces))),
        chunk.usage.prompt_tokens,
        chunk.usage.completion_tokens,
        wire.finish_of(chunk.choices[0].finish_reason),
    )
