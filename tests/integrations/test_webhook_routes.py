import uuid

import pytest

from reliant.projects.models import Project
from reliant.webhooks import subscriptions
from reliant.webhooks.models import Delivery
from tests.integrations.helpers import add_webhook, limited


def test_a_webhook_is_created_listed_changed_and_deleted(api, receiver):
    older, row = add_webhook(api, receiver.url), add_webhook(api, receiver.url, secret="s3")
    assert row == {
        "id": row["id"],
        "user_id": "acct",
        "name": "Ops",
        "url": receiver.url,
        "secret": "s3",
        "events": ["execution.failed", "execution.fallback"],
        "is_active": True,
        "created_at": row["created_at"],
        "updated_at": row["updated_at"],
    }
    for query in {}, {"user_id": "acct"}:
        assert api.get("/webhooks", params=query).json() == {"webhooks": [row, older]}
    path = f"/webhooks/{row['id']}"
    changed = api.put(path, json={**row, "id": "other", "name": "Alerts"}).json()
    assert changed == {**row, "name": "Alerts", "updated_at": changed["updated_at"]}
    assert api.put(path, json={"is_active": False}).json()["secret"] == "s3"
    assert api.get(path).json()["is_active"] is False
    assert api.delete(path).status_code == 204
    assert api.get("/webhooks").json() == {"webhooks": [older]}


def test_a_secret_is_generated_unless_one_is_declined(api, receiver):
    assert len(add_webhook(api, receiver.url)["secret"]) == 64
    unsigned = add_webhook(api, receiver.url, secret=None)
    assert unsigned["secret"] is None
    api.post(f"/webhooks/{unsigned['id']}/test")
    assert "X-Reliant-Signature" not in receiver.received[0].headers


def test_another_project_and_a_limited_key_reach_no_webhook(api, other_api, receiver):
    path = f"/webhooks/{add_webhook(api, receiver.url)['id']}"
    assert other_api.get("/webhooks", params={"user_id": "acct"}).json() == {"webhooks": []}
    for method, url in ("GET", path), ("PUT", path), ("DELETE", path), ("POST", f"{path}/test"):
        response = other_api.request(method, url, json={})
        assert (response.status_code, response.json()["error"]) == (404, "Webhook not found")
        assert limited(api).request(method, url, json={}).status_code == 403
    assert limited(api).get("/webhooks").status_code == 403
    assert limited(api).get("/callback-secret").status_code == 403
    assert not receiver.received


@pytest.mark.parametrize(
    "wrong",
    [{"name": ""}, {"url": "ftp://127.0.0.1"}, {"events": []}, {"events": ["x"]}, {"is_active": 1}],
)
def test_bad_fields_are_refused_on_creation_and_on_change(api, receiver, wrong):
    row = add_webhook(api, receiver.url)
    for method, path in ("POST", "/webhooks"), ("PUT", f"/webhooks/{row['id']}"):
        response = api.request(method, path, json={**row, **wrong})
        assert response.status_code == 400
        assert response.json()["message"].startswith(*wrong)
    assert api.get("/webhooks").json() == {"webhooks": [row]}


def test_a_project_has_a_limited_number_of_webhooks(api, receiver, monkeypatch):
    monkeypatch.setattr(subscriptions, "MAX_WEBHOOKS", 1)
    assert api.post("/webhooks", json=add_webhook(api, receiver.url)).status_code == 409


def test_a_test_delivery_is_a_made_up_failure(api, receiver):
    row = add_webhook(api, receiver.url)
    result = api.post(f"/webhooks/{row['id']}/test").json()
    [sent] = receiver.received
    assert result == {
        "success": True,
        "status_code": 200,
        "response_body": "thanks",
        "error": None,
        "payload": sent.json,
    }
    assert (sent.json["event"], sent.json["test"]) == ("execution.failed", True)
    assert sent.headers["X-Reliant-Test"] == "true"
    assert sent.headers["X-Reliant-Event"] == "execution.failed"
    assert uuid.UUID(sent.headers["X-Reliant-Delivery"])
    assert sent.is_signed_with(row["secret"])
    assert not Delivery.objects.exists()


def test_the_callback_secret_is_the_projects_own_and_can_be_replaced(api, other_api):
    secret = api.get("/callback-secret").json()["secret"]
    assert secret != other_api.get("/callback-secret").json()["secret"]
    assert not Project.objects.filter(receipt_key=secret).exists()
    replaced = api.post("/callback-secret").json()
    assert api.get("/callback-secret").json() == replaced != {"secret": secret}
