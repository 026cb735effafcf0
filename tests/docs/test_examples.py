import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from platformdirs import user_cache_path

from schemas.models import Execution
from tests.docs import model
from tests.docs.pages import PAGES, examples
from tests.support.api import JOAO

pytestmark = pytest.mark.examples

TSX = "tsx@4.23.18"
# Hands a block's shell variables on to the blocks that follow it.
SHELL = "set -aeuo pipefail\n{code}\nenv -0 > variables\n"


@pytest.fixture(scope="module")
def tsx():
    folder = user_cache_path("reliant") / TSX
    program = folder / "node_modules/.bin/tsx"
    if not program.exists():
        quietly = ["--no-package-lock", "--no-audit", "--no-fund", "--no-update-notifier"]
        subprocess.run(["npm", "install", "--prefix", folder, *quietly, TSX], check=True)
    return program


@pytest.fixture
def server(start_server, provider):
    provider.respond_with(model.answer)
    return start_server(RELIANT_WEBHOOK_ALLOWED_NETWORKS="127.0.0.1")


@pytest.fixture
def run(api, server, tsx, tmp_path):
    """Runs code as a reader would, and returns what it printed."""
    variables = {**os.environ, "RELIANT_URL": server.url, "RELIANT_KEY": api.key}
    programs = {"sh": ("bash", "sh"), "python": (sys.executable, "py"), "ts": (tsx, "mts")}

    def run(language, code, **more):
        program, extension = programs[language]
        file = tmp_path / f"example.{extension}"
        file.write_text(SHELL.format(code=code) if language == "sh" else code)
        done = subprocess.run(
            [program, file], cwd=tmp_path, env=variables | more, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{code}\n{done.stdout}\n{done.stderr}"
        if language == "sh":
            pairs = (tmp_path / "variables").read_text().split("\0")[:-1]
            variables.update(pair.split("=", 1) for pair in pairs)
        return done.stdout

    return run


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.stem)
def test_a_pages_examples_work_in_order(page, api, server, receiver, run):
    # The other pages build on the first two turns, as their reader has.
    if "$RELIANT_URL/schemas" not in page.read_text():
        api.create_schema(memory_enabled=True)
        api.execute("My name is João Silva", end_user_id="cliente-123").raise_for_status()

    for language, code in examples(page):
        code = re.sub(r"https://(\w+\.)?example\.com", receiver.url, code)
        assert not re.search(r"://|localhost", code.replace(receiver.url, "")), "Use $RELIANT_URL"
        printed = run(language, code)
        assert [each for each in server.answered() if each.status >= 400] == [], code + printed

    assert server.answered()
    assert not Execution.objects.exclude(status="SUCCESS").exists()


def test_a_typescript_client_of_the_hosted_service_is_remembered(api, provider, run):
    program = Path(__file__).with_name("two_turns.ts").read_text()

    printed = run("ts", program, SCHEMA_ID=api.create_schema()["id"])

    first, second = map(json.loads, printed.splitlines())
    assert first["output"] == JOAO
    assert second["output"] == {**JOAO, "phone": "(11) 99999-8888"}
    assert first["conversation_id"] == second["metadata"]["conversation_id"]
    asked, asked_again = provider.requests
    assert asked.provider == asked_again.provider == "anthropic"
    assert asked.system == asked_again.system
    assert "João" not in asked_again.prompt.partition("</memory>")[2]
