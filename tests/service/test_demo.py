"""What `make run` does once it has installed the project."""

import json
import re
import shlex
import subprocess
import sys

import pytest
from django.contrib.auth.models import User

from reliant.projects.models import ApiKey
from schemas.models import SchemaVersion
from tests.docs.pages import examples
from tests.support.api import JOAO
from tests.support.server import ROOT, Server, free_port, wait_for

WITH_PHONE = {**JOAO, "phone": "(11) 99999-8888"}


@pytest.fixture
def run_demo(tmp_path):
    servers = []

    def run(**environ):
        log = tmp_path / f"demo-{len(servers)}.log"
        servers.append(server := Server(log, [], environ, command="demo"))
        wait_for(lambda: "Serving." in server.log or server.process.poll() is not None, 900)
        return server

    yield run
    for server in servers:
        server.kill()


def answers(server):
    return [json.loads(line) for line in re.findall(r"^  < (.*)", server.log, re.MULTILINE)]


def paste_the_sdk_example(server):
    """The two replies."""
    pasted = re.search(r"\S+ -c '.*?'\n", server.log, re.DOTALL)[0]
    return subprocess.check_output(pasted, shell=True, text=True)


def test_it_uses_a_configured_provider_and_a_second_run_reuses_everything(run_demo, provider):
    provider.respond_with(lambda request: WITH_PHONE if "<memory>" in request.prompt else JOAO)

    first = run_demo(**provider.environ)
    second = run_demo(**provider.environ)

    assert answers(first) == answers(second) == [JOAO, WITH_PHONE]
    password = re.search(r"password: (\S+)", first.log)[1]
    assert User.objects.get().check_password(password)
    assert password not in second.log
    assert ApiKey.objects.count() == SchemaVersion.objects.count() == 1
    pasted = re.search(r"curl .*", second.log)[0]
    reply = json.loads(subprocess.check_output(pasted, shell=True))
    assert reply["metadata"]["memory"]["injected"] == 2


@pytest.mark.examples
@pytest.mark.parametrize("name", ["openai", "anthropic"])
def test_the_sdk_example_that_it_prints_remembers(run_demo, provider, name):
    provider.respond_with(lambda request: JOAO)
    server = run_demo(**provider.environ, RELIANT_DEFAULT_MODEL=name)
    provider.respond_with(lambda request: f"Told {request.text.count('Ana.')}.")

    assert paste_the_sdk_example(server) == "Told 1.\nTold 1.\n"
    assert provider.requests[-1].provider == name
    assert f"RELIANT_URL={server.url} " in server.log and f"MODEL={name}:test-model" in server.log


def test_when_the_model_cannot_be_fetched_it_says_so_and_still_serves(run_demo):
    server = run_demo(HF_ENDPOINT=f"http://127.0.0.1:{free_port()}", HF_HUB_OFFLINE="1")

    assert "The example cannot run" in server.log
    assert "ANTHROPIC_API_KEY" in server.log
    server.wait_until_up()


@pytest.mark.embedded
def test_the_embedded_model_remembers_by_both_ways_in(run_demo):
    server = run_demo()
    assert answers(server) == [JOAO, WITH_PHONE]
    assert "Ana" in paste_the_sdk_example(server).splitlines()[-1]
    export = re.search(r"export .*", server.log)[0]
    readme = dict(examples(ROOT / "README.md"))
    script = f"{export}\n{readme['sh']}\n{shlex.join([sys.executable, '-c', readme['python']])}"
    printed = subprocess.check_output(["bash", "-ec", script], text=True)
    assert printed.count('"status":"SUCCESS"') == 2 and "Ana" in printed.splitlines()[-1]
