import re

from reliant.dashboard.base import url_of
from reliant.webhooks.models import Delivery, Webhook
from tests.support.jobs import run_jobs


def test_a_webhook_is_made_tested_and_its_delivery_sent_again(developer, receiver, say):
    add = "/admin/webhooks/webhook/add/"
    refused = developer.fill(add, name="Ops", url="not an address")
    assert list(refused.response.context["form"].errors) == ["url"]
    page = developer.fill(add, name="Ops", url=receiver.url, events=["execution.success"])
    secret, webhook = re.search("[0-9a-f]{64}", page.text).group(), Webhook.objects.get()
    assert secret not in developer.get(url_of(webhook)).html
    assert "answered 200" in developer.fill(url_of(webhook), test="")
    assert receiver.received[0].is_signed_with(secret)

    receiver.status = 500
    say("Hello")
    run_jobs()
    assert "Last answer 500" in developer.get(url_of(Delivery.objects.get()))
    receiver.status = 200
    developer.fill(url_of(webhook, "replace_secret"))
    developer.post(url_of(Delivery.objects.get(), "resend"))
    run_jobs()
    assert "Delivered" in developer.get(url_of(Delivery.objects.get()))
    assert not receiver.received[-1].is_signed_with(secret)


def test_history_keeps_no_url_since_one_can_be_a_secret(developer, receiver):
    developer.fill("/admin/webhooks/webhook/add/", name="Ops", url=f"{receiver.url}/token-1")
    webhook = Webhook.objects.get()
    developer.fill(url_of(webhook), name="Alerts", url=f"{receiver.url}/token-2")
    history = developer.get(url_of(webhook, "history"))
    assert "Name: Ops → Alerts. URL changed." in history and "token-" not in history
