"""examples/support_bot.py, run as its page in the manual says."""

import json
import os
import re
import subprocess
import sys

import pytest

from schemas.models import SchemaVersion
from tests.docs import model
from tests.docs.pages import FENCED
from tests.support.api import Api
from tests.support.server import ROOT

pytestmark = pytest.mark.examples

CARD = "4111 1111 1111 1111"


@pytest.fixture
def run_bot(start_server, provider):
    provider.respond_with(model.support_ticket)
    server, api = start_server(), Api.for_new_project("shop")

    def run(*typed, customer="ana", **changed):
        exported = {"RELIANT_URL": server.url, "RELIANT_KEY": api.key, "MODEL": "openai:test-model"}
        return subprocess.run(
            [sys.executable, ROOT / "examples/support_bot.py", customer],
            input="".join(f"{line}\n" for line in typed),
            env={**os.environ, **exported, **changed},
            capture_output=True,
            text=True,
        )

    return run


def replies(done):
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split("\n> ")[1:-1]


def test_the_session_in_the_manual(run_bot, provider):
    page = dict(FENCED.findall((ROOT / "docs/support-bot.md").read_text()))
    typed, shown = zip(*re.findall(r"^> (.*)\n(.*)", page["text"], re.MULTILINE), strict=True)

    printed = replies(run_bot(*typed))

    for expected, reply in zip(shown, printed, strict=True):
        pattern = ".*".join(re.escape(part.strip()) for part in expected.split("…"))
        assert re.fullmatch(pattern, reply, re.DOTALL), reply
    export = printed[typed.index("/export")]
    assert len(json.loads(export)["threads"][0]["turns"]) == 2 and CARD not in export
    assert [CARD in each.prompt for each in provider.requests] == [False, True, False, False, False]


def test_a_restart_keeps_the_schema_and_each_customers_memory(run_bot):
    replies(run_bot("Order A-1042 has not arrived."))

    assert "order: A-1042" in replies(run_bot("Any news?"))[0]
    assert "order: unknown" in replies(run_bot("Any news?", customer="ben"))[0]
    assert SchemaVersion.objects.count() == 1


def test_what_goes_wrong_is_explained(run_bot, provider):
    provider.respond_with(lambda request: "Not a ticket.")

    nobody, blank, mistyped, failed = replies(run_bot("/erase", "", "/eras", "Hello"))
    wrong_key = run_bot(RELIANT_KEY="rel_wrong")

    assert nobody.startswith("Sorry") and failed.startswith("Sorry")
    assert blank == mistyped and blank.startswith("Commands:")
    assert wrong_key.returncode == 1 and "key" in wrong_key.stderr
    assert "Traceback" not in wrong_key.stderr
