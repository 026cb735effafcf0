import re
import threading
from concurrent.futures import ThreadPoolExecutor
from io import StringIO
from unittest.mock import patch

import pytest
from django.core.management import CommandError, call_command
from django.db import transaction

from reliant.lib.logs import JsonFormatter
from reliant.projects import keys
from reliant.projects.models import ApiKey
from tests.support.api import JOAO, Api


def last_line(*arguments):
    output = StringIO()
    call_command(*arguments, stdout=output)
    return output.getvalue().splitlines()[-1]


def test_create_project_prints_a_key_that_is_stored_only_as_a_digest():
    key = last_line("create_project", "Shop")

    assert re.fullmatch("rel_[0-9a-f]{32}", key)
    assert key[8:] not in str(ApiKey.objects.values().get())
    assert Api(None, key).get("/executions").status_code == 200
    with pytest.raises(CommandError, match="exists"):
        call_command("create_project", "Shop")


def test_create_key_needs_the_project_named_when_there_are_several(api, other_api):
    with pytest.raises(CommandError, match="Projects: rival, shop"):
        call_command("create_key")

    key = last_line("create_key", "--project", "shop", "--can-manage")

    assert keys.find_caller(key).project_id == api.project.pk


def test_a_missing_an_unknown_and_a_revoked_key_are_401(api, provider):
    api.create_schema()
    provider.reply(JOAO)
    assert api.execute().status_code == 200
    keys.revoke_key(ApiKey.objects.get())

    for key, error in (
        ("", "Authentication required"),
        ("rel_x", "Invalid API key"),
        (api.key, "Invalid API key"),
    ):
        for response in Api(None, key).execute(), Api(None, key).post("/execute", content="{"):
            assert (response.status_code, response.json()["error"]) == (401, error)
    assert len(provider.requests) == 1


def test_a_plain_key_executes_but_neither_reads_content_nor_changes_anything(api, provider):
    api.create_schema(memory_enabled=True)
    plain = Api(api.project, keys.create_key(api.project)[1])
    provider.reply(JOAO)

    reply = plain.execute(end_user_id="ana").json()

    thread = f"/memory/threads/{reply['conversation_id']}"
    assert plain.get("/schemas").status_code == 200
    refused = [
        plain.get("/executions"),
        plain.get(f"/executions/{reply['metadata']['execution_id']}"),
        plain.get("/memory/threads"),
        plain.get(f"{thread}/turns"),
        plain.delete(thread),
        plain.post("/schemas", json={}),
        plain.put("/schemas/contact", json={}),
        plain.delete("/schemas/contact"),
    ]
    assert {response.status_code for response in refused} == {403}


def test_a_keys_rate_limit_is_a_429_until_the_next_minute(api):
    limited = Api(api.project, keys.create_key(api.project, rate_limit=2)[1])

    with patch("reliant.projects.keys.time", return_value=6045):
        responses = [limited.get("/schemas") for _ in range(3)]
        assert api.get("/schemas").status_code == 200
    with patch("reliant.projects.keys.time", return_value=6060):
        responses.append(limited.get("/schemas"))

    assert [response.status_code for response in responses] == [200, 200, 429, 200]
    assert responses[2].headers["Retry-After"] == "15"


def test_a_server_whose_clock_is_behind_does_not_start_the_count_again(api):
    limited, statuses = Api(api.project, keys.create_key(api.project, rate_limit=2)[1]), []

    for seconds in (6060, 6059, 6060, 6059):
        with patch("reliant.projects.keys.time", return_value=seconds):
            statuses.append(limited.get("/schemas").status_code)

    assert statuses == [200, 200, 429, 429]


def test_other_routes_and_methods_get_the_same_error_shape(api):
    responses = [api.post("/projects", json={"name": "x"}), api.get("/execute")]

    assert [response.status_code for response in responses] == [404, 405]
    assert all(response.json().keys() == {"error", "message"} for response in responses)
    assert (
        "access-control-allow-origin" not in api.get("/health", headers={"Origin": "null"}).headers
    )


def test_an_unexpected_error_shows_the_caller_and_the_log_none_of_its_text(api, caplog):
    with patch("schemas.versions.active_versions", side_effect=RuntimeError("private words")):
        response = api.get("/schemas")

    assert (response.status_code, response.json().keys()) == (500, {"error", "message"})
    log = "".join(map(JsonFormatter().format, caplog.records))
    assert "builtins.RuntimeError" in log
    assert "private words" not in log + response.text


def test_once_revoking_returns_a_busy_server_refuses_the_key(api, start_server):
    client, stop = api.at(start_server()), threading.Event()

    def keep_busy():
        while not stop.is_set():
            client.get("/schemas")

    with ThreadPoolExecutor() as pool:
        busy = pool.submit(keep_busy)
        try:
            assert client.get("/schemas").status_code == 200
            # The wait has to begin at the commit.
            with transaction.atomic():
                keys.revoke_key(ApiKey.objects.get())
            assert client.get("/schemas").status_code == 401
        finally:
            stop.set()
    busy.result()
