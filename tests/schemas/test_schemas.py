from concurrent.futures import ThreadPoolExecutor

import pytest

from schemas.models import Schema
from tests.support.api import CONTACT, JOAO


def test_a_schema_comes_back_with_its_defaults_and_its_key_order(api):
    created = api.create_schema()

    assert (
        api.get(f"/schemas/{created['id']}").json() == api.get("/schemas/contact").json() == created
    )
    assert list(created["definition"]["properties"]) == ["name", "email", "phone"]
    assert (
        created.items()
        >= {
            "version": 1,
            "description": None,
            "safe_fallback": None,
            "system_prompt": None,
            "is_active": True,
            "memory_enabled": False,
            "memory_window": 10,
            "memory_recall": False,
            "examples": [],
            "fallback_providers": [],
            "quality_criteria": None,
        }.items()
    )


def test_an_update_makes_a_version_and_old_ids_stay_pinned(api, provider):
    first = api.create_schema(system_prompt="One.", safe_fallback=JOAO, memory_enabled=True)

    second = api.put(f"/schemas/{first['id']}", json={"system_prompt": "Two.", "slug": "x"}).json()
    third = api.put(f"/schemas/{first['id']}", json={"safe_fallback": None}).json()

    assert (second["version"], second["slug"], second["safe_fallback"]) == (2, "contact", JOAO)
    assert (third["version"], third["system_prompt"], third["safe_fallback"]) == (3, "One.", None)
    assert third["memory_enabled"]
    versions = api.get(f"/schemas/{first['id']}/versions").json()["versions"]
    assert versions == [third, second, first]
    provider.reply(JOAO, JOAO)
    used = [api.execute(schema_id=name).json() for name in (second["id"], "contact")]
    assert [reply["metadata"]["schema_version"] for reply in used] == [2, 3]
    assert [request.system[:4] for request in provider.requests] == ["Two.", "One."]


def test_memory_settings_alone_make_no_version_and_are_never_reset(api):
    created = api.create_schema()

    toggled = api.put("/schemas/contact", json={"memory_enabled": True}).json()
    round_trip = api.put("/schemas/contact", json={**toggled, "memory_window": 3}).json()
    posted_again = api.create_schema()

    assert created["id"] == toggled["id"] == round_trip["id"]
    assert (
        posted_again["version"],
        posted_again["memory_enabled"],
        posted_again["memory_window"],
    ) == (2, True, 3)


def test_the_list_has_the_latest_of_each_active_schema_newest_first(api, other_api):
    for slug in "a", "b", "c", "a":
        api.create_schema(slug)
    other_api.create_schema("theirs")

    assert api.delete("/schemas/b").json()["success"] is True

    listed = api.get("/schemas").json()["schemas"]
    assert [(each["slug"], each["version"]) for each in listed] == [("a", 2), ("c", 1)]
    assert api.get("/schemas/b").status_code == api.delete("/schemas/b").status_code == 404


def test_another_projects_schema_is_unknown(api, other_api):
    path = f"/schemas/{api.create_schema()['id']}"

    responses = [other_api.get(path), other_api.put(path, json={}), other_api.delete(path)]
    responses.append(other_api.get(f"{path}/versions"))

    assert {(each.status_code, each.json()["error"]) for each in responses} == {
        (404, "Schema not found")
    }


def test_an_old_id_is_accepted_once_in_each_project(api, other_api, provider):
    assert api.create_schema(id="cmc123")["id"] == "cmc123"
    other_api.create_schema("number", {"type": "integer"}, id="cmc123")
    provider.reply(JOAO, "7")

    assert api.execute(schema_id="cmc123").json()["output"] == JOAO
    assert other_api.execute(schema_id="cmc123", provider="local").json()["output"] == 7
    for clash in {"id": "cmc123", "slug": "x"}, {"id": "contact", "slug": "x"}, {"slug": "cmc123"}:
        assert (
            api.post("/schemas", json={"name": "X", "definition": True, **clash}).status_code == 409
        )


def test_the_camel_case_client_that_sends_no_slug(api):
    body = {
        "name": "Contact Card",
        "definition": CONTACT,
        "systemPrompt": "Extract.",
        "safeFallback": JOAO,
        "fallbackProviders": ["groq"],
        "qualityCriteria": "Accurate.",
    }

    first, second = (api.post("/schemas", json=body).json() for _ in range(2))

    assert (first["slug"], first["system_prompt"], first["safe_fallback"]) == (
        "contact-card",
        "Extract.",
        JOAO,
    )
    assert first["fallbackProviders"] == first["fallback_providers"] == ["groq"]
    assert first["qualityCriteria"] == first["quality_criteria"] == "Accurate."
    assert second == first


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        (
            {"definition": {"properties": {"age": {"type": "int"}}}},
            "definition: /properties/age/type",
        ),
        ({"definition": {"$ref": "#/$defs/missing"}}, "definition: "),
        ({"definition": {"$ref": "#"}}, "definition: "),
        ({"definition": '{"type": "object"}'}, "definition: "),
        ({"definition": None}, "definition: "),
        ({"safe_fallback": {"name": 1}}, "safe_fallback: "),
        (
            {"examples": [{"input": "a", "output": JOAO}, {"input": "b", "output": 1}]},
            "examples[1].output: ",
        ),
        ({"examples": [{"output": JOAO}]}, "examples[0].input: "),
        ({"examples": [None]}, "examples[0]: "),
        ({"fallback_providers": ["groq", "nope:x"]}, "fallback_providers[1]: "),
        ({"fallback_providers": "groq"}, "fallback_providers: "),
        ({"memory_window": 0}, "memory_window: "),
        ({"memory_window": 101}, "memory_window: "),
        ({"memory_enabled": "yes"}, "memory_enabled: "),
        ({"quality_threshold": 70}, "quality_threshold: "),
        ({"slug": "Has Space"}, "slug: "),
        ({"id": "a/b"}, "id: "),
        ({"name": " "}, "name: "),
    ],
)
def test_a_bad_schema_is_refused_with_the_path_to_the_fault(api, fields, named):
    response = api.post(
        "/schemas", json={"name": "X", "slug": "x", "definition": CONTACT, **fields}
    )

    assert response.status_code == 400
    assert response.json()["message"].startswith(named)
    assert not Schema.objects.exists()


def test_a_new_definition_must_still_fit_the_safe_fallback(api):
    api.create_schema(safe_fallback=JOAO)

    response = api.put(
        "/schemas/contact", json={"definition": {"type": "array"}, "memory_enabled": True}
    )

    assert (response.status_code, response.json()["error"]) == (400, "Invalid schema")
    assert not Schema.objects.get().memory_enabled


def test_a_change_that_leaves_the_definition_alone_does_not_check_it_again(api, monkeypatch):
    api.create_schema()
    monkeypatch.delattr("schemas.versions.check_definition")

    changes = {"memory_window": 3}, {"definition": CONTACT, "name": "New"}, {"safe_fallback": 1}

    statuses = [api.put("/schemas/contact", json=each).status_code for each in changes]
    assert statuses == [200, 200, 400]


def test_versions_made_together_get_one_number_each(api):
    with ThreadPoolExecutor(6) as pool:
        made = list(pool.map(lambda _: api.create_schema(), range(6)))

    assert sorted(each["version"] for each in made) == [1, 2, 3, 4, 5, 6]
