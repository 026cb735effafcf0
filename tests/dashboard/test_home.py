import re
import shlex

from reliant.dashboard.base import url_of
from reliant.webhooks.models import Delivery, Webhook
from tests.support.api import JOAO
from tests.support.jobs import run_jobs


def test_with_no_calls_the_home_page_gives_one_that_works(developer, api, provider):
    api.create_schema()
    curl = shlex.split(developer.get("/admin/").response.context["first_call"]["curl"])
    provider.reply(JOAO)
    response = api.post(curl[1], content=curl[-1], headers={"Content-Type": "application/json"})
    assert response.json()["metadata"]["memory"]["stored"]
    assert "Make your first call" not in developer.get("/admin/")


def test_the_home_page_charts_calls_and_points_to_a_failing_schema(viewer, api, provider, say):
    for _ in range(3):
        say("Hello")
    assert "Nothing needs attention" in viewer.get("/admin/")
    provider.reply("Not JSON")
    api.execute(options={"max_retries": 1})
    page = viewer.get("/admin/", days=7)
    for shown in (
        "Calls 4",
        "Succeeded 75%",
        "Success 3, Fallback 0, Failed 1",
        "Input 40, Output 20",
        "Turns, by schema contact 3",
        "contact: 1 of 4 calls",
    ):
        assert shown in page
    calls = page.response.context["charts"][0]
    succeeded, failed = calls.columns[-1].blocks
    assert (len(calls.columns), succeeded.height) == (7, 3 * failed.height)
    [failing] = [link for link in page.links if "FAILED" in link]
    assert viewer.get(failing).response.context["cl"].result_count == 1


def test_a_webhook_is_made_tested_and_its_delivery_sent_again(developer, receiver, say):
    add = "/admin/webhooks/webhook/add/"
    refused = developer.fill(add, name="Ops", url="not an address")
    assert list(refused.response.context["form"].errors) == ["url"]
    page = developer.fill(add, name="Ops", url=receiver.url, events=["execution.success"])
    secret, webhook = re.search("[0-9a-f]{64}", page.text).group(), Webhook.objects.get()
    assert secret not in developer.get(url_of(webhook)).html
    assert "answered 200" in developer.post(url_of(webhook, "send_test"))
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
