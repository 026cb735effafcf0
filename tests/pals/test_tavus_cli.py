"""The official client, with every address that it knows set to our server."""

import re
import subprocess
import sys

import pytest
from platformdirs import user_cache_path

from tests.pals.stage import ok

pytestmark = pytest.mark.tavus


def install(version):
    venv = user_cache_path("reliant") / "tests" / f"tavus-cli-{version}"
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, venv], check=True)
    python = ["--python", venv / "bin" / "python"]
    subprocess.run([*uv, "pip", "install", *python, f"tavus-cli=={version}"], check=True)
    return venv / "bin" / "tavus"


@pytest.fixture
def tavus(request, api, start_server, tmp_path):
    program, origin = install(request.param), start_server().url
    environ = {
        "HOME": str(tmp_path),
        "COLUMNS": "200",
        "PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring",
        "TAVUS_API_KEY": api.key,
        "TAVUS_PUBLIC_API_BASE_URL": f"{origin}/v2",
        "TAVUS_PORTAL_API_BASE_URL": origin,
        "TAVUS_DEV_PORTAL_URL": origin,
        "TAVUS_PAL_MAKER_URL": origin,
    }

    def run(*arguments, exit_code=0):
        done = subprocess.run(
            [program, *arguments], env=environ, cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == exit_code, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


def printed(key, output):
    return re.search(rf"{key}\W+(\w+)", output)[1]


def create_pal_and_chat(tavus):
    created = tavus("pal", "create", "--name", "Charlie", "--system-prompt", "Be brief.")
    pal = printed("pal_id", created)
    return pal, printed("conversation_id", tavus("chat", "start", "--pal-id", pal))


@pytest.mark.parametrize("tavus", ["0.11.0"], indirect=True)
def test_the_current_release_manages_a_pal_and_starts_and_ends_a_chat(tavus, api):
    pal, chat = create_pal_and_chat(tavus)
    assert pal in tavus("pal", "list")
    tavus("pal", "patch", pal, "--path", "/system_prompt", "--value", "Be kind.")
    assert "Be kind." in tavus("pal", "get", pal)
    tavus("chat", "end", chat)
    assert ok(api.get(f"/v2/conversations/{chat}"))["status"] == "ended"
    tavus("pal", "delete", pal)
    assert "failed with 400" in tavus("pal", "get", pal, exit_code=1)


@pytest.mark.parametrize("tavus", ["0.3.0"], indirect=True)
def test_the_release_that_chats_over_http_holds_a_chat(tavus, provider):
    _, chat = create_pal_and_chat(tavus)
    provider.reply("Hello, Anna.", "You are Anna.")
    assert "Hello, Anna." in tavus("chat", "turn", chat, "--message", "I am Anna")
    assert "You are Anna." in tavus("chat", "turn", chat, "--message", "Who am I?")
    assert "I am Anna" in provider.requests[-1].text
    tavus("chat", "end", chat)
