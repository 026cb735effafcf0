"""A project that is limited to a list of models reaches no other, by any door."""

import pytest

from memory.models import Learning
from reliant.dashboard.base import url_of
from reliant.projects.keys import find_caller, update_project
from schemas.models import Schema
from tests.pals.stage import ok
from tests.support.api import JOAO
from tests.support.dashboard import Staff
from tests.support.provider import Reply


def limit(api, text):
    update_project(api.project, {"allowed_models": text})


def models_asked(provider):
    return {request.body["model"] for request in provider.requests}


def test_every_door_refuses_another_model_before_it_is_called(shop, api, other_api, provider):
    conversation = shop.start("ana")
    limit(api, "openai:small, anthropic:*")
    batch = {"schema_id": "orders", "provider": "openai", "model": "test-model", "prompts": ["Hi"]}
    respond = f"/v2/conversations/{conversation}/respond"

    for reply in (
        api.execute("Hi", "orders"),
        api.execute("Hi", "orders", model="small-2"),
        api.post("/execute-batch", json=batch),
        api.post(respond, json={"text": "Hi"}),
        api.post(respond, json={"text": "Hi", "stream": True}),
    ):
        assert reply.status_code == 403, reply.text
        assert "limited to: openai:small, anthropic:*" in reply.json()["message"]
    playground = url_of(Schema.objects.get(slug="orders"), "try_out")
    tried = Staff("sam", superuser=True).post(
        playground, prompt="Hi", provider="openai", model="test-model"
    )
    assert "may not use openai:test-model" in tried
    assert provider.requests == []

    ok(api.execute("Hi", "orders", model="small"))
    ok(api.execute("Hi", "orders", provider="anthropic", model="any"))
    other_api.create_schema()
    ok(other_api.execute())


def test_a_fallback_that_is_not_listed_is_passed_over(shop, api, provider):
    shop.set_schema("orders", fallback_providers=["openai:large", "local", "anthropic:spare"])
    limit(api, "openai:test-model\nanthropic:spare")
    down = Reply(status=400, error="No")
    provider.respond_with(lambda asked: down if asked.body["model"] == "test-model" else JOAO)

    assert api.execute("Hi", "orders").json()["status"] == "FALLBACK"
    assert models_asked(provider) == {"test-model", "spare"}


@pytest.mark.parametrize("learning_model", ["", "openai:scribe"])
def test_learning_waits_rather_than_use_another_model(shop, api, settings, learning_model):
    settings.LEARNING_MODEL = learning_model
    shop.say(shop.start("ana"), "I'm a nurse")
    limit(api, "openai:small")

    shop.go_idle()

    assert shop.extractions == []
    assert all("may not use" in each.error for each in Learning.objects.all())
    assert Learning.objects.count() == 2


def test_it_is_set_in_the_dashboard_and_a_slip_is_named(api):
    staff, page = Staff("sam", superuser=True), url_of(api.project)
    for slip in ("gpt-6", "openai", "openai:a openai:b", "openai:gpt-*"):
        assert "as provider:model" in staff.fill(page, allowed_models=slip)
    assert find_caller(api.key).allowed_models == ""

    staff.fill(page, allowed_models=" openai:small\r\n\r\nlocal:qwen3:8b\r\n")

    assert find_caller(api.key).allowed_models == "openai:small\nlocal:qwen3:8b"
