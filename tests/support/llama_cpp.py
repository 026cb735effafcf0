"""A real llama.cpp server, from `llama-server` on PATH, with a small model."""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx2
import pytest

from tests.support.server import free_port, wait_for

MODEL = "smollm2"


def _is_up(address):
    with suppress(httpx2.TransportError):
        return httpx2.get(f"{address}/health", trust_env=False).is_success
    return False


@pytest.fixture
def llama_cpp(llama_cpp_url, provider, settings):
    """Makes `local` the real server. The other providers stay scripted."""
    settings.LLM_PROVIDERS["local"] = {"base_url": llama_cpp_url, "default_model": MODEL}


@pytest.fixture(scope="session")
def llama_cpp_url(pytestconfig):
    """The value for LOCAL_BASE_URL. The model and the server's log stay in pytest's cache."""
    folder = pytestconfig.cache.mkdir("llama_cpp")
    weights, log_path, port = folder / f"{MODEL}.gguf", folder / "server.log", free_port()
    if not weights.exists():
        script = Path(__file__).with_name("gguf_model.py")
        subprocess.run([sys.executable, "-m", "uv", "run", "-q", script, weights], check=True)
    command = ["llama-server", "--model", weights, "--alias", MODEL, "--ctx-size", "4096"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--parallel", "1", "--threads", "1"]
    address = f"http://127.0.0.1:{port}"
    with log_path.open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            wait_for(lambda: server.poll() is not None or _is_up(address), seconds=180)
            assert server.poll() is None, log_path.read_text()
            yield f"{address}/v1"
        finally:
            server.kill()
