"""The thread routes and the execution log's."""

import re

import pytest

from memory.models import Turn
from tests.support.api import JOAO


@pytest.fixture(autouse=True)
def schema(api, provider):
    provider.respond_with(lambda request: JOAO)
    return api.create_schema(memory_enabled=True)


def say(api, prompt, **fields):
    return api.execute(prompt, **{"end_user_id": "ana", **fields}).json()["conversation_id"]


def prompts(api, **params):
    return [
        each["input_prompt"] for each in api.get("/executions", params=params).json()["executions"]
    ]


def test_threads_are_listed_by_activity_and_filtered(api, schema):
    api.create_schema("ticket", memory_enabled=True)
    default, ticket = say(api, "1"), say(api, "2", external_id="42")
    bob, other = say(api, "3", end_user_id="bob"), say(api, "4", schema_id="ticket")
    say(api, "5")

    def listed(**params):
        threads = api.get("/memory/threads", params=params).json()["threads"]
        return [thread["conversation_id"] for thread in threads]

    assert listed() == [default, other, bob, ticket]
    assert listed(end_user_id="bob") == [bob]
    assert listed(end_user_id="Bob") == []
    assert listed(external_id="42") == [ticket]
    assert listed(schema_id="ticket") == [other]
    assert listed(schema_id=schema["id"], end_user_id="ana", external_id="") == [default]
    assert api.get("/memory/threads?end_user_id=").status_code == 400
    thread = api.get(f"/memory/threads/{default}").json()
    assert (thread["end_user_id"], thread["external_id"], thread["turn_count"]) == ("ana", None, 2)


def test_turns_are_paged_oldest_first(api):
    [thread] = {say(api, f"turn {number}") for number in range(5)}

    page = api.get(f"/memory/threads/{thread}/turns?limit=2&page=2").json()

    assert [turn["input"] for turn in page["turns"]] == ["turn 2", "turn 3"]
    assert page["pagination"] == {"page": 2, "limit": 2, "total": 5, "pages": 3}
    assert (page["turns"][0]["output"], page["turns"][0]["truncated"]) == (JOAO, False)
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", page["turns"][0]["created_at"])


def test_a_deleted_turn_leaves_the_window_and_the_log(api, provider):
    thread = say(api, "forget this")
    say(api, "keep this")
    path = f"/memory/threads/{thread}/turns/{api.turns(thread)[0]['turn_id']}"

    assert [api.delete(path).status_code for _ in range(2)] == [204, 404]

    assert prompts(api) == ["keep this", None]
    assert api.get(f"/memory/threads/{thread}").json()["turn_count"] == 1
    say(api, "next")
    assert "forget this" not in provider.requests[-1].text


def test_a_deleted_thread_takes_its_failed_calls_content_too(api, provider):
    thread = say(api, "stored")
    provider.reply("x", "y", "z")
    say(api, "failed")
    say(api, "elsewhere", external_id="42")

    assert api.delete(f"/memory/threads/{thread}").status_code == 204

    assert prompts(api) == ["elsewhere", None, None]
    assert api.get(f"/memory/threads/{thread}").status_code == 404
    assert say(api, "again") != thread
    assert provider.requests[-1].prompt == "again"


def test_a_turn_is_reached_only_through_its_own_thread_and_project(api, other_api):
    anas, bobs = say(api, "1"), say(api, "2", end_user_id="bob")
    turn = api.turns(anas)[0]["turn_id"]
    execution = api.get("/executions").json()["executions"][0]["id"]

    responses = [
        api.delete(f"/memory/threads/{bobs}/turns/{turn}"),
        api.delete(f"/memory/threads/{anas}/turns/{'9' * 30}"),
        api.delete(f"/memory/threads/{anas}/turns/"),
        api.get("/memory/threads/a%00"),
        other_api.get(f"/memory/threads/{anas}"),
        other_api.get(f"/memory/threads/{anas}/turns"),
        other_api.delete(f"/memory/threads/{anas}"),
        other_api.delete(f"/memory/threads/{anas}/turns/{turn}"),
        other_api.get(f"/executions/{execution}"),
    ]

    assert {response.status_code for response in responses} == {404}
    assert other_api.get("/memory/threads").json()["threads"] == prompts(other_api) == []
    assert Turn.objects.count() == 2


def test_executions_are_listed_newest_first_and_filtered(api, provider, schema):
    second = api.put("/schemas/contact", json={"name": "Renamed"}).json()
    say(api, "old version", schema_id=schema["id"])
    provider.reply("x", "y", "z")
    say(api, "failed")

    assert prompts(api) == prompts(api, schema_id="contact") == ["failed", "old version"]
    assert prompts(api, status="failed") == prompts(api, status="FAILED") == ["failed"]
    assert prompts(api, schema_id=second["id"]) == ["failed"]
    assert prompts(api, schema_id="nope") == prompts(api, page=10**30) == []
    assert api.get("/executions?status=odd").status_code == 400
    assert api.get("/executions?limit=many").status_code == 400
    limits = [api.get(f"/executions?limit={n}").json()["pagination"]["limit"] for n in (0, 999)]
    assert limits == [1, 100]
    failed = api.get("/executions").json()["executions"][0]
    assert (failed["schema_name"], failed["schema_slug"], failed["schema_version"]) == (
        "Renamed",
        "contact",
        2,
    )
    assert all(isinstance(error, str) for error in failed["validation_errors"])


def test_a_retention_of_zero_never_logs_content_and_still_remembers(api):
    api.project.execution_retention_days = 0
    api.project.save()

    thread = say(api, "private")

    assert prompts(api) == [None]
    assert api.turns(thread)[0]["input"] == "private"
