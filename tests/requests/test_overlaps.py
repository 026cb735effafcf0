"""Changes that overlap or are repeated lose nothing."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from schemas import versions
from schemas.models import Schema
from tests.integrations.helpers import add_webhook
from tests.pals.stage import CHARLIE, Stage, ok
from tests.support.api import CONTACT, JOAO

NO_SLUG = {"name": "Contact", "definition": CONTACT, "memory_enabled": True}


@pytest.fixture
def meanwhile(api, monkeypatch):
    """Makes another change after the next PUT has read the schema, and before it saves."""
    check = versions.checked_draft

    def arrange(changes):
        def interrupted(*arguments):
            monkeypatch.setattr(versions, "checked_draft", check)
            with ThreadPoolExecutor(1) as pool:
                ok(pool.submit(api.put, "/schemas/contact", json=changes).result())
            return check(*arguments)

        monkeypatch.setattr(versions, "checked_draft", interrupted)

    return arrange


def test_two_puts_to_a_slug_keep_both_changes(api, meanwhile):
    api.create_schema()
    meanwhile({"description": "Theirs"})

    saved = ok(api.put("/schemas/contact", json={"system_prompt": "Mine"}))

    assert (saved["version"], saved["description"], saved["system_prompt"]) == (3, "Theirs", "Mine")


def test_the_later_change_is_checked_against_the_earlier(api, meanwhile):
    api.create_schema()
    meanwhile({"definition": {"type": "integer"}})

    assert api.put("/schemas/contact", json={"safe_fallback": JOAO}).status_code == 400


def test_changes_to_different_fields_of_a_pal_or_a_webhook_all_hold(api, provider, receiver):
    Stage(api, provider)
    pal, hook = f"/v2/pals/{CHARLIE}", f"/webhooks/{add_webhook(api, receiver.url)['id']}"
    changes = {"name": "New", "is_active": False, "secret": "s", "user_id": "u"}
    sent = [("PUT", hook, {name: value}) for name, value in changes.items()]
    sent += [("PATCH", pal, [{"op": "add", "path": f"/layers/{n}", "value": n}]) for n in "wxyz"]

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda each: ok(api.request(*each[:2], json=each[2])), sent))

    assert ok(api.get(hook)).items() >= changes.items()
    assert ok(api.get(pal))["layers"].keys() == {"llm", *"wxyz"}


def test_a_schema_posted_again_with_no_slug_keeps_its_memory(api, provider):
    provider.respond_with(lambda request: JOAO)
    with ThreadPoolExecutor(4) as pool:
        [first] = set(pool.map(lambda _: api.post("/schemas", json=NO_SLUG).json()["id"], range(4)))
    api.execute(schema_id=first, end_user_id="ana")
    ok(api.put("/schemas/contact", json={"description": "Edited since"}))

    again = api.post("/schemas", json={**NO_SLUG, "memory_window": 3})

    assert (again.status_code, again.json()["id"], again.json()["memory_window"]) == (201, first, 3)
    assert ok(api.execute(schema_id=first, end_user_id="ana"))["metadata"]["memory"]["injected"]
    assert Schema.objects.count() == 1


@pytest.mark.parametrize("other", [{"system_prompt": "Guess."}, {"id": "old-2"}, {"name": "Card"}])
def test_a_schema_that_differs_shares_no_memory(api, other):
    slugs = [api.post("/schemas", json=NO_SLUG | each).json()["slug"] for each in ({}, other) * 2]

    assert slugs[0] != slugs[1] and slugs[:2] == slugs[2:]
