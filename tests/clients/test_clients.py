"""Each program in `programs/` uses a real client, on its default route, against a real server."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from platformdirs import user_cache_path

from benchmarks.harness.venvs import cached_venv
from memory.models import StoreFact, Turn
from reliant.projects.keys import create_key
from tests.support.provider import Reply

pytestmark = pytest.mark.clients

HERE = Path(__file__).parent
CHAT, RESPONSES = "/openai/chat/completions", "/openai/responses"
MESSAGES = "/anthropic/v1/messages"
TURNS = [
    ("I live in Ghent.", "Noted."),
    ("What is the weather where I live?", "Take an umbrella today."),
]


@pytest.fixture(scope="module")
def python():
    return cached_venv(HERE / "clients.txt") / "python"


@pytest.fixture(scope="module")
def node_folder():
    folder = user_cache_path("reliant") / "tests" / "clients"
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("package.json", "package-lock.json"):
        shutil.copy(HERE / name, folder)
    quietly = ["--no-audit", "--no-fund", "--no-update-notifier"]
    subprocess.run(["npm", "ci", "--ignore-scripts", *quietly], cwd=folder, check=True)
    return folder


@pytest.fixture
def run(request, start_server, tmp_path):
    """Returns what a program printed. It inherits no key, proxy or tracing from the shell."""
    server = start_server()

    def run(name, key):
        program = HERE / "programs" / name
        if program.suffix == ".py":
            command = [request.getfixturevalue("python"), program]
        else:
            # Node.js looks for packages beside the file.
            command = ["node", shutil.copy(program, request.getfixturevalue("node_folder"))]
        environ = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "LANGSMITH_TRACING": "false"}
        environ |= {"RELIANT_URL": server.url, "RELIANT_KEY": key}
        done = subprocess.run(command, env=environ, capture_output=True, text=True, timeout=180)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def model(request):
    """It knows only what the request holds."""
    sent = json.dumps(request.body)
    if "Rain in Ghent." in sent:
        return "Take an umbrella today."
    if "What is the weather" not in sent:
        return "Noted."
    if "I live in Ghent." not in sent:
        return "Where do you live?"
    return Reply(calls=[("weather", {"city": "Ghent"})], thinking="They told me where.")


@pytest.mark.parametrize(
    ("program", "first_route", "route_with_tools"),
    [
        ("with_openai.py", CHAT, CHAT),
        ("with_openai.mjs", CHAT, CHAT),
        ("with_anthropic.py", MESSAGES, MESSAGES),
        ("with_langchain.py", CHAT, RESPONSES),
        ("with_pydantic_ai.py", RESPONSES, RESPONSES),
        ("with_vercel_ai.mjs", RESPONSES, RESPONSES),
        ("with_openai_agents.py", RESPONSES, RESPONSES),
    ],
)
def test_a_streamed_tool_loop_knows_what_the_first_call_said(
    run, api, provider, program, first_route, route_with_tools
):
    provider.respond_with(model)

    assert run(program, api.key) == "Noted.\nTake an umbrella today."

    first, asked, with_result = provider.requests
    assert (first.path, asked.path, with_result.path) == (first_route, *[route_with_tools] * 2)
    assert asked.body["stream"] and with_result.body["stream"]
    assert asked.messages[0] == with_result.messages[0] and "<memory>" in asked.prompt
    assert "ana-7391" not in repr(provider.requests)
    turns = Turn.objects.filter(thread__end_user__isnull=False).order_by("pk")
    assert list(turns.values_list("input", "output")) == TURNS


def test_the_mcp_client_recalls_in_one_session_what_it_remembered_in_another(run, api):
    _, key = create_key(api.project, end_user_id="ana")

    recalled = json.loads(run("with_mcp.py", key))

    assert [fact["memory"] for fact in recalled["facts"]] == ["Lives in Ghent."]
    assert not StoreFact.objects.filter(text="Lives in Ghent.").exists()
