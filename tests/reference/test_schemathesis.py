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
IN_EXAMPLES = {
    "schema_id": "example-contact",
    "provider": "openai",
    **dict.fromkeys(("pal_id", "persona_id"), CHARLIE),
    "end_user_id": PERSON,
}
# This person has a store already, so the example that creates one keeps its own tag.
FIELDS = {**IN_EXAMPLES, "participant_tag": PERSON}


def harm_done_by(route):
    """Each kind gets its own project, so that no route removes what another needs."""
    if route.name == "erase_person":
        return "erases"
    if route.name == "set_consent":
        return "turns memory off"
    if route.method == "DELETE":
        return route.line if route.path.count("{") == 1 else "ends a part"
    return "ends a part" if route.name == "end_conversation" else "none"


@pytest.mark.schemathesis
def test_generated_requests_get_no_server_error_and_no_reply_outside_the_reference(
    provider, receiver, start_server, tmp_path
):
    programs = cached_venv(HERE / "schemathesis.txt")
    by_harm = {harm: World(provider, receiver) for harm in set(map(harm_done_by, ROUTES))}
    worlds = {}
    for route in ROUTES:
        world = by_harm[harm_done_by(route)]
        token = world.bound_key if route.path == "/mcp" else "token"
        worlds[route.line] = {"key": world.api.key, "token": token, "ids": world.ids(route)}
    setup, document = tmp_path / "setup.json", tmp_path / "openapi.json"
    real = {"worlds": worlds, "fields": FIELDS, "in_examples": IN_EXAMPLES}
    setup.write_text(json.dumps({**real, "receiver": receiver.url}))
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

    succeeded = {(each.method, each.route) for each in server.answered() if each.status < 300}
    assert run.returncode == 0
    assert not [line for line in server.log.splitlines() if '"ERROR"' in line]
    assert set(Webhook.objects.values_list("url", flat=True)) == {receiver.url}
    assert set(Conversation.objects.values_list("callback_url", flat=True)) == {"", receiver.url}
    # So the ids are real, and generated requests get past the 404s.
    assert {(route.method, resolve(route.path).route) for route in ROUTES} - succeeded == set()
