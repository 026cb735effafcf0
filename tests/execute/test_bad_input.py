import json

import pytest

from reliant.projects.models import EndUser
from schemas.models import Execution

GOOD = {
    "prompt": "Hi",
    "schema_id": "contact",
    "provider": "openai",
    "model": "m",
    "end_user_id": "a",
}


@pytest.fixture(autouse=True)
def _stores_nothing(api, provider):
    api.create_schema(memory_enabled=True)
    yield
    assert not provider.requests
    assert not Execution.objects.exists()
    assert not EndUser.objects.exists()


@pytest.mark.parametrize(
    ("field", "values"),
    [
        ("prompt", [None, "", " \n", 5, True, ["a"], {}]),
        ("schema_id", [None, "", [], "a\0"]),
        ("provider", [None, "", "OpenAI", "nope", ["openai"], {}]),
        ("model", [None, "", 4, "m" * 201]),
        ("end_user_id", ["", "a\0", "\ud83d", "a" * 4097, True, 1.5, [], {}]),
        ("external_id", ["a\0", "a" * 4097, False, ["a"]]),
        ("options", ["memory", ["memory"], 1]),
        ("contract_id", ["c1"]),
        ("options.memory", ["true", 1, "false"]),
        ("options.max_retries", [0, 11, "3", 1.5, True]),
        ("options.temperature", [-1, 3, "0.2", True, 10**400]),
        ("options.max_tokens", [0, 10**30]),
    ],
)
def test_a_wrong_field_is_named(api, field, values):
    for value in values:
        name, _, option = field.partition(".")
        body = {**GOOD, name: {option: value} if option else value}

        response = api.post("/execute", content=json.dumps(body))

        assert (response.status_code, response.json()["error"]) == (400, "Validation Error"), value
        assert response.json()["message"].startswith(f"{field}: ")


def test_every_missing_field_is_named(api):
    message = api.post("/execute", json={}).json()["message"]

    assert all(f"{field}:" in message for field in ("prompt", "schema_id", "provider", "model"))


@pytest.mark.parametrize(
    "body",
    [b"{", b"[]", b"null", b'"x"', b"\xff", b'{"a": NaN}', b'{"a": 1, "a": 2}', b"[" * 100_000],
    ids=range(8),
)
def test_a_body_that_is_not_a_json_object(api, body):
    response = api.post("/execute", content=body)

    assert response.status_code == 400
    assert response.json()["message"].startswith("body: ")


@pytest.mark.parametrize("kind", ["a/b; x*=nope'en'%41", "a/b; charset=hex", "a/b; charset=utf-16"])
def test_the_content_type_changes_nothing(api, kind):
    headers = {"Content-Type": kind}

    assert api.get("/executions?limit=7", headers=headers).json()["pagination"]["limit"] == 7
    assert api.post("/execute", json={**GOOD, "model": 4}, headers=headers).status_code == 400


def test_a_query_with_too_many_parameters(api):
    response = api.get("/executions?" + "a=1&" * 1001)

    assert (response.status_code, response.json()["message"][:6]) == (400, "query:")


def test_a_body_over_the_limit(api):
    response = api.execute("a" * 2 * 1024 * 1024)

    assert response.status_code == 413
    assert "2,097,152 bytes" in response.json()["message"]


def test_an_unknown_a_deleted_and_another_projects_schema_are_all_404(api, other_api):
    theirs = other_api.create_schema("theirs")
    gone = api.create_schema("gone")
    api.delete("/schemas/gone")

    for schema_id in "nope", "gone", gone["id"], "theirs", theirs["id"]:
        response = api.execute(schema_id=schema_id, end_user_id="ana")
        assert (response.status_code, response.json()["error"]) == (404, "Schema not found")
