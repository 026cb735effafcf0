import pytest

from reliant.projects.keys import create_key
from tests.pals.stage import CHARLIE, GLORIA, ok
from tests.support.api import Api

PATH = f"/v2/pals/{CHARLIE}"


def patch(api, *operations, path=PATH):
    return api.patch(path, json=list(operations))


def replace(path, value):
    return {"op": "replace", "path": path, "value": value}


@pytest.mark.parametrize("base", ["/v2/pals", "/v2/personas"])
@pytest.mark.parametrize("slash", ["", "/"])
def test_a_pal_is_created_listed_read_and_deleted_under_either_name(api, base, slash):
    body = {"persona_name": "Ada", "system_prompt": "Be brief.", "default_replica_id": "r1"}
    made = ok(api.post(base + slash, json={**body, "layers": {"tts": {"voice": "x"}}, "odd": 1}))
    path = f"{base}/{made['pal_id']}{slash}"

    assert made["pal_id"].startswith("p") and made["persona_id"] == made["pal_id"]
    assert (made["pal_name"], made["default_face_id"]) == ("Ada", "r1")
    assert made["layers"]["tts"] == {"voice": "x"}
    assert ok(api.get(path)) == made
    assert ok(api.get(f"{base}{slash}?page=0")) == {"data": [made], "total_count": 1}
    assert api.delete(path).status_code == 204
    assert api.get(path).status_code == api.delete(path).status_code == 400
    assert api.get(path).json()["error"] == f"Invalid {base[4:-1]}_id"
    assert ok(api.get(base))["total_count"] == 0


def test_lists_are_paged_newest_first(stage, api):
    def ids(query):
        return [pal["pal_id"] for pal in ok(api.get(f"/v2/pals?{query}"))["data"]]

    assert ids("limit=1&page=0") == ids("limit=1&page=1") == [GLORIA]
    assert ids("limit=1&page=2") == [CHARLIE]
    assert ids("limit=1&page=3") == ids("pal_type=system") == []


def test_an_old_id_is_unique_within_its_project_only(stage, api, other_api):
    body = {"persona_id": CHARLIE, "system_prompt": "Hi."}
    assert api.post("/v2/pals", json=body).status_code == 409
    assert other_api.get(PATH).status_code == 400
    assert ok(other_api.post("/v2/pals", json=body))["pal_id"] == CHARLIE


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"system_prompt": None}, "system_prompt"),
        ({"pal_id": "a/b"}, "pal_id"),
        ({"pal_id": "a", "persona_id": "b"}, "pal_id"),
        ({"layers": {"llm": {"base_url": "http://127.0.0.1:1"}}}, "layers.llm.base_url"),
        ({"layers": {"llm": {"api_key": "k"}}}, "layers.llm.api_key"),
        ({"layers": {"llm": {"model": "gpt-4o"}}}, "provider:model"),
        ({"layers": {"llm": {"model": 4}}}, "layers.llm.model"),
        ({"layers": {"llm": "big"}}, "layers.llm"),
        ({"layers": []}, "layers"),
    ],
)
def test_a_bad_pal_is_refused_with_the_field_named(api, fields, named):
    response = api.post("/v2/pals", json={"system_prompt": "Hi.", **fields})
    assert response.status_code == 400
    assert response.json()["error"].startswith("Bad Request") and named in response.json()["error"]


def test_keys_for_other_services_are_not_kept(api):
    layers = {"tts": {"api_key": "hush"}, "llm": {"headers": {"Authorization": "hush"}}}
    assert "hush" not in api.post("/v2/pals", json={"system_prompt": "x", "layers": layers}).text


@pytest.mark.parametrize(
    ("model", "used"),
    [
        ("anthropic:big", ("anthropic", "big")),
        ("tavus-gemma-4", ("openai", "test-model")),
        (None, ("openai", "test-model")),
    ],
)
def test_a_pal_replies_and_learns_with_its_model(stage, api, provider, model, used):
    patch(api, replace("/layers/llm/model", model))
    stage.talk("anna", "Hello")
    assert ok(api.get(PATH))["layers"]["llm"]["model"] == model
    assert [(each.provider, each.model) for each in provider.requests] == [used, used]


def test_a_patch_takes_all_six_operations_and_the_older_names(stage, api):
    pal = ok(
        patch(
            api,
            {"op": "test", "path": "/pal_name", "value": "Charlie"},
            replace("/persona_name", "Chas"),
            {"op": "add", "path": "/layers/stt", "value": {"a": 1, "b": 2}},
            {"op": "remove", "path": "/layers/stt/a"},
            {"op": "copy", "from": "/system_prompt", "path": "/greeting"},
            {"op": "move", "from": "/greeting", "path": "/context"},
        )
    )
    assert (pal["pal_name"], pal["context"], pal["greeting"]) == ("Chas", "You are Charlie.", "")
    assert pal["layers"]["stt"] == {"b": 2} and pal == ok(api.get(PATH))


def test_a_patch_that_changes_nothing_is_a_304(stage, api):
    assert patch(api, replace("/pal_name", "Charlie")).status_code == patch(api).status_code == 304


@pytest.mark.parametrize(
    "bad",
    [
        [replace("/nothing/here", 1)],
        [replace("/system_prompt/0/x", 1)],
        [{"op": "remove", "path": "/system_prompt/0"}],
        [{"op": "add", "path": "/context"}],
        [{"op": "move", "path": "/context"}],
        [{"op": "remove", "path": ""}],
        [{"op": "shout", "path": "/context"}],
        [{"op": "test", "path": "/pal_name", "value": "Gloria"}],
        [replace("context", "no slash")],
        [replace("/pal_id", "p2")],
        ["replace"],
        [{"op": "copy", "from": "/layers", "path": f"/layers/{n}"} for n in range(60)],
    ],
)
def test_a_bad_patch_is_a_422_and_changes_nothing(stage, api, bad):
    response = patch(api, replace("/pal_name", "Changed"), *bad)
    assert response.status_code == 422 and response.json()["message"]
    assert ok(api.get(PATH))["pal_name"] == "Charlie"


def test_a_patched_pal_is_checked_like_a_new_one(stage, api):
    assert patch(api, {"op": "remove", "path": "/system_prompt"}).status_code == 400
    assert patch(api, {"op": "add", "path": "/layers/llm/api_key", "value": "k"}).status_code == 400
    assert patch(api, replace("", [])).status_code == 400


def test_a_deleted_pal_stops_answering_and_its_memory_stays_visible(stage, api):
    stage.talk("anna", "I'm a nurse")
    active = stage.start("anna")
    api.delete(PATH)
    assert stage.respond(active).json()["error"] == "PAL deleted"
    assert stage.create("anna").json()["error"] == "Invalid pal_id"
    assert stage.known("anna") == ["Is a nurse"]


@pytest.mark.parametrize("key", ["", "rel_wrong"])
def test_a_wrong_key_is_told_in_the_words_that_clients_expect(api, key):
    response = api.get("/v2/pals", headers={"x-api-key": key})
    assert (response.status_code, response.json()) == (401, {"message": "Invalid access token"})


def test_a_key_that_cannot_manage_can_only_converse(stage, api):
    store, earlier = stage.store("anna"), stage.talk("anna", "Hi")
    stage.api = plain = Api(api.project, create_key(api.project)[1])
    stage.talk("anna", "Hello")
    ok(plain.get(PATH))
    for method, path in [
        ("POST", "/v2/pals"),
        ("PATCH", PATH),
        ("DELETE", PATH),
        ("GET", "/v2/conversations"),
        ("GET", f"/v2/conversations/{earlier}"),
        ("DELETE", f"/v2/conversations/{earlier}"),
        ("POST", f"/v2/conversations/{earlier}/retry-learning"),
        ("GET", "/v2/memory-stores"),
        ("POST", "/v2/memory-stores"),
        *(("GET", store + tail) for tail in ("", "/pinned", "/learned", "/facts")),
        ("POST", f"{store}/pinned"),
        ("GET", "/v2/memories"),
        *((method, "/v2/memories/a") for method in ("GET", "POST", "DELETE")),
    ]:
        assert plain.request(method, path, json={}).status_code == 403, (method, path)
