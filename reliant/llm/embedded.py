"""A small model that runs in this process, so that the product can be tried without a key.

Only the operator names it and only `download()` fetches it: a request can do neither.
"""

import asyncio
import functools
import logging
import os
import threading
from collections.abc import AsyncGenerator, Generator
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from reliant.lib import jsontext
from reliant.lib.text import encodable
from reliant.llm import downloads, loop, sse
from reliant.llm.downloads import DownloadFailed as DownloadFailed
from reliant.llm.profiles import PROFILES, default_model_of
from reliant.llm.types import InvalidRequest, Prompt, ProviderError, timed_out

logger = logging.getLogger(__name__)

NOT_INSTALLED = (
    "The embedded model needs Reliant to be installed with its `embedded` extra, and does not run "
    "on Intel Macs."
)

# One call at a time: it already uses every core.
_worker = ThreadPoolExecutor(max_workers=1, thread_name_prefix="embedded")


def is_downloaded() -> bool:
    """Whether the model is on disk and can be run."""
    return (_folder() / "config.json").is_file() and _is_installed()


def download() -> None:
    """Fetch the model from Hugging Face with a progress bar, unless it is already here."""
    if not _is_installed():
        raise DownloadFailed(NOT_INSTALLED)
    if not is_downloaded():
        needed = ("config.json", "tokenizer.json", "*.safetensors")
        downloads.download(default_model_of("embedded"), needed, ["*.json", "*.jinja"], ["*/*"])


def check_available(name: str) -> None:
    if name != default_model_of("embedded"):
        problem = (
            "The embedded provider runs only the model that EMBEDDED_DEFAULT_MODEL names on the "
            f"server. Unless the operator has set it, that is {PROFILES['embedded'].default_model}."
        )
    elif not _is_installed():
        problem = NOT_INSTALLED
    elif not is_downloaded():
        problem = (
            "The embedded model has not been downloaded. On the server, run the `demo` command "
            "once with RELIANT_DEFAULT_MODEL=embedded, or set EMBEDDED_DEFAULT_MODEL to a folder "
            "that holds a model."
        )
    else:
        return
    raise ProviderError("unconfigured", problem)


def load() -> None:
    """Read the weights now. That holds up every thread of the process for some seconds."""
    _worker.submit(_runner, _folder()).result()


def open_stream(prompt: Prompt, deadline: float) -> loop.Stream[bytes]:
    """The answer as the events of a streamed chat completion. The caller must close it."""
    return loop.Stream(_events(_folder(), prompt), deadline, timed_out("embedded"))


async def _events(folder: Path, prompt: Prompt) -> AsyncGenerator[bytes]:
    running, closed = asyncio.get_running_loop(), threading.Event()
    # Unbounded, so that a slow reader does not keep the model from the next call.
    events: asyncio.Queue[bytes] = asyncio.Queue()

    def work() -> None:
        for chunk in _generate(folder, prompt):
            if closed.is_set():
                # Dropping the engine's stream stops the model.
                return
            running.call_soon_threadsafe(events.put_nowait, sse.event(chunk))

    call = running.run_in_executor(_worker, work)
    call.add_done_callback(lambda _: events.put_nowait(b""))
    try:
        while event := await events.get():
            yield event
        await call
    finally:
        closed.set()
        call.cancel()


def _is_installed() -> bool:
    return bool(find_spec("mistralrs"))


def _folder() -> Path:
    return downloads.folder_of(default_model_of("embedded"))


@functools.lru_cache(maxsize=1)
def _runner(folder: Path) -> Any:
    # Otherwise the engine prints its progress among the server's own output.
    os.environ.setdefault("RUST_LOG", "warn")
    from mistralrs import ModelDType, Runner, Which

    # Quantised weights altered digits that the model was asked to copy.
    weights: Any = Which.Plain(model_id=str(folder), dtype=ModelDType.F32)
    try:
        # No prefix cache: nothing of one person's prompt stays for the next call.
        return Runner(which=weights, prefix_cache_n=0, token_source="none")
    except (ValueError, RuntimeError) as error:
        logger.error("Could not load the embedded model from %s: %s", folder, error)
        raise ProviderError(
            "unconfigured",
            "The embedded model could not be loaded. See the server's log, and check "
            "EMBEDDED_DEFAULT_MODEL.",
        ) from None


def _as_plain_text(content: str) -> str:
    """Break up markers such as `<|im_end|>`, which the tokenizer would read as a turn's end."""
    return encodable(content).replace("<|", "<\N{ZERO WIDTH SPACE}|")


def _generate(folder: Path, prompt: Prompt) -> Generator[dict[str, Any]]:
    runner = _runner(folder)
    from mistralrs import ChatCompletionRequest

    grammar = prompt.native_schema
    system: list[Any] = [{"role": "system", "content": prompt.system}] if prompt.system else []
    turns = [*system, *prompt.messages]
    request = ChatCompletionRequest(
        model="default",
        messages=[{**turn, "content": _as_plain_text(turn["content"])} for turn in turns],
        max_tokens=prompt.max_tokens,
        temperature=prompt.temperature or 0.0,
        grammar=jsontext.dumps(grammar) if grammar else None,
        grammar_type="json_schema" if grammar else None,
        stream=True,
    )
    try:
        for chunk in runner.send_chat_completion_request(request):
            [choice] = chunk.choices
            delta = {"content": choice.delta.content}
            usage = chunk.usage and {
                "prompt_tokens": chunk.usage.prompt_tokens,
                "completion_tokens": chunk.usage.completion_tokens,
            }
            yield {
                "choices": [{"index": 0, "delta": delta, "finish_reason": choice.finish_reason}],
                "usage": usage,
            }
    except ValueError as error:
        message = f"embedded refused the request: {error}"
        if "sequence length" in message:
            raise ProviderError("context_too_long", message) from None
        raise InvalidRequest(message) from None
