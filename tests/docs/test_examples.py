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
from tests.support.api import JOAO, Api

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


class Reader:
    """Someone with a new project and a terminal."""

    def __init__(self, name, server, tsx, tmp_path):
        self.api = Api.for_new_project(name)
        self.folder = tmp_path / name
        self.folder.mkdir()
        self.variables = {**os.environ, "RELIANT_URL": server.url, "RELIANT_KEY": self.api.key}
        self.variables["MODEL"] = "openai:test-model"
        self.programs = {"sh": ("bash", "sh"), "python": (sys.executable, "py"), "ts": (tsx, "mts")}

    def run(self, language, code):
        """Returns what the code printed."""
        program, extension = self.programs[language]
        file = self.folder / f"example.{extension}"
        file.write_text(SHELL.format(code=code) if language == "sh" else code)
        done = subprocess.run(
            [program, file], cwd=self.folder, env=self.variables, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{code}\n{done.stdout}\n{done.stderr}"
        if language == "sh":
            pairs = (self.folder / "variables").read_text().split("\0")[:-1]
            self.variables.update(pair.split("=", 1) for pair in pairs)
        return done.stdout


def follow(page, reader, server, receiver):
    # The other pages build on a first call, as their reader has.
    if "$RELIANT_URL/schemas" not in page.read_text():
        reader.api.create_schema(memory_enabled=True)
        reader.api.execute("My name is João Silva", end_user_id="cliente-123").raise_for_status()
    start = len(server.answered())

    for language, code in examples(page):
        code = re.sub(r"https://(\w+\.)?example\.com", receiver.url, code)
        assert not re.search(r"://|localhost", code.replace(receiver.url, "")), "Use $RELIANT_URL"
        printed = reader.run(language, code)
        assert all(each.status < 400 for each in server.answered()[start:]), code + printed

    assert server.answered()[start:]
    executions = Execution.objects.filter(project=reader.api.project)
    assert not executions.exclude(status="SUCCESS").exists()


def test_each_pages_examples_work_in_order(server, receiver, tsx, tmp_path, subtests):
    pages = list(filter(examples, PAGES))
    assert pages
    for page in pages:
        with subtests.test(page.name):
            follow(page, Reader(page.stem, server, tsx, tmp_path), server, receiver)


def test_a_typescript_client_of_the_hosted_service_is_remembered(server, provider, tsx, tmp_path):
    reader = Reader("shop", server, tsx, tmp_path)
    reader.variables["SCHEMA_ID"] = reader.api.create_schema()["id"]

    printed = reader.run("ts", Path(__file__).with_name("two_turns.ts").read_text())

    first, second = map(json.loads, printed.splitlines())
    assert first["output"] == JOAO
    assert second["output"] == {**JOAO, "phone": "(11) 99999-8888"}
    assert first["conversation_id"] == second["metadata"]["conversation_id"]
    asked, asked_again = provider.requests
    assert asked.provider == asked_again.provider == "anthropic"
    assert asked.system == asked_again.system
    assert "João" not in asked_again.prompt.partition("</memory>")[2]
