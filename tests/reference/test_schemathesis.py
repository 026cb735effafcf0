import json
import os
import subprocess
from pathlib import Path

import pytest
from django.urls import resolve

from benchmarks.harness.venvs import cached_venv
from pals.models import Conversation
from reliant.reference.document import build
from reliant.webhooks.models import Webhook
from tests.pals.stage import CHARLIE
from tests.reference.world import PERSON, ROUTES, World, closed
from tests.support.server import ROOT

HERE = Path(__file__).parent
FIELDS = {
    "schema_id": "contact",
    "provider": "openai",
    **dict.fromkeys(("pal_id", "persona_id"), CHARLIE),
    **dict.fromkeys(("end_user_id", "participant_tag"), PERSON),
}


def spoils_its_project(route):
    return route.method == "DELETE" or route.name in ("end_conversation", "erase_person")


@pytest.mark.schemathesis
def test_generated_requests_get_no_server_error_and_no_reply_outside_the_reference(
    provider, receiver, start_server, tmp_path
):
    programs = cached_venv(HERE / "schemathesis.txt")
    lasting, worlds = World(provider, receiver), {}
    for route in ROUTES:
        world = World(provider, receiver) if spoils_its_project(route) else lasting
        worlds[route.line] = {"key": world.api.key, "ids": world.ids(route), "fields": FIELDS}
    setup, document = tmp_path / "setup.json", tmp_path / "openapi.json"
    setup.write_text(json.dumps({"worlds": worlds, "receiver": receiver.url, "token": "token"}))
    document.write_text(json.dumps(closed(build())))
    server = start_server(
        RELIANT_WEBHOOK_ALLOWED_NETWORKS="127.0.0.1",
        RELIANT_PROMETHEUS_TOKEN="token",
        HF_HUB_OFFLINE="1",
    )

    command = [programs / "schemathesis", "--config-file", HERE / "schemathesis.toml", "run"]
    hooks = {"SCHEMATHESIS_HOOKS": "tests.reference.hooks", "FUZZ_SETUP": str(setup)}
    run = subprocess.run(
        [*command, document, "--url", server.url],
        cwd=tmp_path,
        env={**os.environ, **hooks, "PYTHONPATH": str(ROOT), "PYTHONHASHSEED": "0"},
    )

    assert run.returncode == 0
    assert not [line for line in server.log.splitlines() if '"ERROR"' in line]
    assert set(Webhook.objects.values_list("url", flat=True)) == {receiver.url}
    assert set(Conversation.objects.values_list("callback_url", flat=True)) == {"", receiver.url}
    succeeded = {(each.method, each.route) for each in server.answered() if each.status < 300}
    assert succeeded >= {(route.method, resolve(route.path).route) for route in ROUTES}
