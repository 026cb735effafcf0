import re

import pytest
from django.urls import URLPattern, get_resolver, resolve
from drf_spectacular.drainage import GENERATOR_STATS
from drf_spectacular.validation import validate_schema
from jsonschema import Draft202012Validator

from memory.facts import correct_fact
from memory.models import ImportMark, StoreFact
from pals.legacy.tags import add_memory, delete_tag
from reliant.operations import demo
from reliant.projects.keys import create_key
from reliant.reference.document import build
from tests.pals.stage import CHARLIE
from tests.reference.loopback import aimed_at
from tests.reference.world import PERSON, ROUTES, World, closed
from tests.support.provider import Reply

PAGES = {"", "^docs/?$"}


@pytest.fixture(scope="module")
def document():
    return closed(build())


def operation(document, route):
    return document["paths"][route.path][route.method.lower()]


def check(document, schema, value):
    whole = {**schema, "components": document["components"]}
    Draft202012Validator(whole, format_checker=Draft202012Validator.FORMAT_CHECKER).validate(value)


def check_body(document, media_type, schema, body):
    """The schema of an event stream is that of each event."""
    values = [body]
    if media_type == "text/event-stream":
        events = (block.split("\n") for block in body.strip().split("\n\n"))
        values = [dict(line.split(": ", 1) for line in lines) for lines in events]
    for value in values:
        check(document, schema, value)


def check_reply(document, route, response):
    documented = operation(document, route)["responses"][str(response.status_code)]
    if "content" not in documented:
        assert not response.content
        return
    media_type = response.headers["Content-Type"].partition(";")[0]
    value = response.json() if media_type == "application/json" else response.text
    check_body(document, media_type, documented["content"][media_type]["schema"], value)


def test_the_document_is_valid_openapi_and_is_made_without_a_warning(api):
    made = build()

    assert not GENERATOR_STATS
    validate_schema(made)
    assert api.get("/openapi.json", headers={"X-Reliant-Key": ""}).json() == made


def test_every_method_of_every_route_is_in_it(document):
    served = set()
    for pattern in get_resolver().url_patterns:
        if isinstance(pattern, URLPattern) and str(pattern.pattern) not in PAGES:
            view = getattr(pattern.callback, "cls", None)
            methods = set(view().allowed_methods) - {"OPTIONS"} if view else {"GET"}
            served |= {(str(pattern.pattern), method) for method in methods}
        elif not isinstance(pattern, URLPattern):
            assert str(pattern.pattern) == "admin/"

    assert served == {
        (resolve(path).route, method.upper())
        for path, operations in document["paths"].items()
        for method in operations
    }


def test_every_example_satisfies_its_schema(document):
    for route in ROUTES:
        described = operation(document, route)
        assert described["summary"]
        assert bool(route.examples) == ("requestBody" in described), route.line
        for part in (described.get("requestBody", {}), *described["responses"].values()):
            for media_type, content in part.get("content", {}).items():
                for example in content.get("examples", {}).values():
                    check_body(document, media_type, content["schema"], example["value"])
    for component in document["components"]["schemas"].values():
        for field in component.get("properties", {}).values():
            for example in field.get("examples", []):
                check(document, field, example)


def test_every_route_accepts_its_examples_and_replies_as_described(
    document, provider, receiver, settings, monkeypatch, tmp_path, subtests
):
    settings.PROMETHEUS_TOKEN = "token"
    # A server that starts with the token makes this folder itself.
    monkeypatch.setenv("PROMETHEUS_MULTIPROC_DIR", str(tmp_path))
    world = World(provider, receiver)
    # Backwards, so that a part goes before its whole.
    deletions = [route for route in reversed(ROUTES) if route.method == "DELETE"]

    for route in [*(route for route in ROUTES if route not in deletions), *deletions]:
        token = world.bound_key if route.path == "/mcp" else "token"
        for body in route.examples.values() or [None]:
            response = world.api.request(
                route.method,
                route.path.format(**world.ids(route)),
                json=aimed_at(receiver.url, body),
                headers={"Authorization": f"Bearer {token}"},
            )
            with subtests.test(route.line):
                assert response.status_code in (200, 201, 202, 204, 304), response.text
                check_reply(document, route, response)


def test_an_export_with_something_in_every_part_is_as_described(document, provider, receiver):
    [route] = [each for each in ROUTES if each.name == "export_person"]

    api = World(provider, receiver).api
    api.post("/v2/memory-stores", json={"participant_tag": PERSON, "profile": True})
    # An open conversation keeps the earlier wording.
    correct_fact(StoreFact.objects.get(), "Lives in Gent")
    add_memory(api.project.pk, PERSON, "May be about them")
    delete_tag(add_memory(api.project.pk, f"{PERSON}_{CHARLIE}", "Soon deleted").bucket)
    ImportMark.objects.create(end_user=StoreFact.objects.first().bucket.end_user, key=1)

    provider.reply(Reply(calls=[("weather", {})]))
    api.post("/v1/responses", json={"model": "test-model", "user": PERSON, "input": "Rain?"})

    response = api.post(route.path, json={"end_user_id": PERSON})

    assert [name for name, part in response.json().items() if not part] == ["opted_out"]
    check_reply(document, route, response)


def test_each_route_names_its_header_and_says_truly_whether_it_needs_can_manage(document, api):
    _, plain_key = create_key(api.project, name="Plain", can_manage=False)
    api.headers.clear()

    for route in ROUTES:
        described = operation(document, route)
        path = re.sub(r"{\w+}", "unknown", route.path)
        schemes = document["components"]["securitySchemes"]
        header = next((schemes[name].get("name") for name in described["security"][0]), None)
        sent = {header: plain_key} if header else {}
        if "BoundKey" in described["security"][0]:
            header, sent = "Authorization", {"Authorization": f"Bearer {plain_key}"}
        without = api.request(route.method, path)
        plain = api.request(route.method, path, headers=sent)

        assert (without.status_code == 401) == bool(header), route.line
        assert plain.status_code != 401, route.line
        forbidden = described["responses"].get("403", {}).get("description", "")
        assert (plain.status_code == 403) == ("The key lacks" in forbidden), route.line
        check_reply(document, route, without)
        check_reply(document, route, plain)


def test_the_page_relaxes_the_dashboards_policy_only_for_inline_images(api):
    def policy(path):
        directives = api.get(path).headers["Content-Security-Policy"].split("; ")
        return {(each.split()[0], source) for each in directives for source in each.split()[1:]}

    assert policy("/docs") ^ policy("/admin/login/") == {("img-src", "data:")}


def test_no_example_names_the_demos_schema(api):
    assert f'"{demo.SLUG}"' not in api.get("/openapi.json").text
