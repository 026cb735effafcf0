import json

import pytest

from reliant.dashboard.base import url_of
from schemas.models import Execution, Schema
from tests.support.api import CONTACT, JOAO
from tests.support.dashboard import Staff

ADD = "/admin/schemas/schema/add/"


@pytest.fixture
def schema(api):
    api.create_schema(system_prompt="\nLine one\r\nLine two ", fallback_providers=["groq:small"])
    return Schema.objects.get()


def test_a_schema_made_in_the_editor_can_be_called(developer, api, provider):
    page = developer.fill(ADD, name="Contact", definition=json.dumps(CONTACT), memory_enabled="on")
    assert "Created. Try it" in page
    provider.reply(JOAO)
    assert api.execute(end_user_id="u1").json()["metadata"]["memory"]["stored"]


def test_a_new_schema_never_replaces_one_with_its_slug(developer, schema):
    page = developer.fill(ADD, name="Other", slug="contact")
    assert "Another schema of this project has this slug" in page
    assert schema.versions.count() == 1


def test_a_new_schema_never_changes_the_settings_of_an_identical_one(developer, api):
    api.create_schema(memory_enabled=True)
    page = developer.fill(ADD, name="Contact", definition=json.dumps(CONTACT))
    assert "has an identical schema" in page
    assert Schema.objects.get().memory_enabled


def test_changing_only_memory_makes_no_version(developer, api, schema):
    developer.fill(url_of(schema), memory_enabled="on", memory_window=3, memory_recall="on")
    saved = api.get("/schemas/contact").json()
    assert (saved["version"], saved["memory_window"]) == (1, 3)
    assert saved["memory_enabled"] and saved["memory_recall"]
    developer.fill(url_of(schema), memory_enabled=None)
    assert not api.get("/schemas/contact").json()["memory_enabled"]


def test_an_edit_makes_a_version_and_leaves_the_rest_as_it_was(developer, api, schema):
    before = api.get("/schemas/contact").json()
    assert "Saved as version 2" in developer.fill(url_of(schema), definition='{"type": "object"}')
    after = api.get("/schemas/contact").json()
    assert after["definition"] == {"type": "object"}
    for name in ("system_prompt", "fallback_providers", "quality_threshold"):
        assert after[name] == before[name]


@pytest.mark.parametrize(
    ("field", "typed", "error"),
    [
        ("definition", '{\n  "type": "object",\n}', "line 3 column 1"),
        ("definition", '{"type": "object", "type": "array"}', "appears twice"),
        ("definition", '{"properties": {"age": {"type": "whole"}}}', "/properties/age/type"),
        ("definition", '{"name": "string"}', "list fields as in"),
        ("definition", "", "required"),
        ("safe_fallback", '{"name": 4}', "Does not satisfy the definition"),
        ("examples", '[{"input": "Hi", "output": {}}]', "examples[0].output"),
        ("fallback_providers", "nobody:model", "Unknown provider"),
        ("memory_window", "0", "greater than or equal to 1"),
    ],
)
def test_a_fault_is_shown_at_its_field_while_typing_and_on_saving(
    developer, schema, field, typed, error
):
    editor = developer.get(url_of(schema))
    live = developer.post(url_of(schema, "check_edit"), **editor.forms[-1][1] | {field: typed})
    assert error in live.response.json()[field][0]
    saved = developer.submit(editor, **{field: typed})
    assert error in saved.response.context["form"].errors[field][0]
    assert saved.forms[-1][1][field] == [typed.replace("\n", "\r\n")]
    assert schema.versions.count() == 1


def test_an_edit_does_not_silently_replace_one_made_meanwhile(developer, api, schema):
    editor = developer.get(url_of(schema))
    api.put("/schemas/contact", json={"system_prompt": "Newer"})
    assert "Saved as version 3" in developer.submit(editor, name="Mine")
    assert "It is now: Newer" in developer.submit(editor, system_prompt="Older")
    saved = api.get("/schemas/contact").json()
    assert (saved["name"], saved["system_prompt"]) == ("Mine", "Newer")


def test_a_version_shows_what_changed_and_can_be_restored(developer, api, schema):
    api.put("/schemas/contact", json={"name": "Lead"})
    assert "-Contact+Lead" in developer.get(url_of(schema, "one_version", 2))
    developer.fill(url_of(schema, "one_version", 1))
    restored = api.get("/schemas/contact").json()
    assert (restored["version"], restored["name"]) == (3, "Contact")


def test_a_deleted_schema_keeps_its_memory(developer, api, say):
    thread = say("Hello")["conversation_id"]
    assert "Deleted 1 schema" in developer.fill(url_of(Schema.objects.get(), "delete"))
    assert api.get("/schemas/contact").status_code == 404
    assert len(api.turns(thread)) == 1


def test_the_playground_runs_a_real_call_as_the_chosen_person(developer, provider, say):
    say("My locker is 4417")
    provider.reply({"name": 1}, JOAO)
    url = url_of(Schema.objects.get(), "try_out")
    page = developer.fill(url, prompt="Which locker?", end_user_id="cliente-123")
    assert "My locker is 4417" in provider.requests[-1].text
    for shown in ("joao@empresa.com", "Attempt 2", "/name", "My locker is 4417", "remembered"):
        assert shown in page


def test_the_playground_shows_no_memory_to_someone_who_may_not_view_it(api, provider, say):
    say("My locker is 4417")
    editor = Staff(
        "ed", permissions=["schemas.view_schema", "schemas.change_schema"], projects=[api.project]
    )
    provider.reply(JOAO)
    url = url_of(Schema.objects.get(), "try_out")
    page = editor.fill(url, prompt="Which locker?", end_user_id="cliente-123", memory="on")
    assert "joao@empresa.com" in page
    assert "4417" not in provider.requests[-1].text


def test_the_playground_names_the_setting_that_a_provider_lacks(developer, schema, settings):
    settings.LLM_PROVIDERS["groq"]["api_key"] = ""
    page = developer.fill(url_of(schema, "try_out"), prompt="Hi", provider="groq")
    assert "GROQ_API_KEY" in page
    assert not Execution.objects.exists()
