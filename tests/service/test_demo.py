"""What `make run` does once it has installed the project."""

import json
import re
import subprocess

import pytest
from django.contrib.auth.models import User

from reliant.projects.models import ApiKey
from schemas.models import SchemaVersion
from tests.support.api import JOAO
from tests.support.server import Server, free_port, wait_for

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


def test_when_the_model_cannot_be_fetched_it_says_so_and_still_serves(run_demo):
    server = run_demo(HF_ENDPOINT=f"http://127.0.0.1:{free_port()}", HF_HUB_OFFLINE="1")

    assert "The example cannot run" in server.log
    assert "ANTHROPIC_API_KEY" in server.log
    server.wait_until_up()


@pytest.mark.embedded
def test_the_embedded_model_remembers_joao(run_demo):
    assert answers(run_demo()) == [JOAO, WITH_PHONE]
