"""No page drops an action, or hides a failure, without saying so."""

from datetime import timedelta

import pytest
from django.utils import timezone

from memory.models import Learning, MemoryStore, Turn
from pals.models import Conversation
from reliant.dashboard.base import url_of
from reliant.privacy.models import Receipt
from reliant.projects.models import EndUser
from reliant.projects.people import ensure_person
from reliant.webhooks.models import Delivery, Webhook
from schemas.models import Execution, Schema
from tests.support.api import JOAO
from tests.support.dashboard import Staff
from tests.support.jobs import run_jobs, run_sweeps
from tests.support.provider import Reply

SAID = "I'm a nurse"
NOBODY = {"name": "Nobody", "email": None, "phone": None}
ONCE = {"max_retries": 1}


def rows_behind(staff, words, **query):
    """Follow the link on Home that has these words."""
    [url] = [
        concern.url
        for concern in staff.get("/admin/", **query).response.context["concerns"]
        if words in concern.text
    ]
    assert url in staff.get("/admin/", **query).links
    return staff.get(url).response.context["cl"].result_list


def refusal(status, message, **error):
    return Reply(status=status, error={"message": f"{message} ({SAID})", **error})


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (refusal(401, "Incorrect API key provided"), "refused the key. Check OPENAI_API_KEY"),
        (refusal(400, "API key not valid"), "refused the key. Check OPENAI_API_KEY"),
        (refusal(404, "The model does not exist", code="model_not_found"), "no such model"),
        (refusal(400, "Invalid model: x", type="invalid_model"), "no such model"),
        (refusal(429, "You exceeded your quota", code="insufficient_quota"), "no credit or quota"),
        (refusal(400, "Your credit balance is too low"), "no credit or quota"),
        (refusal(403, "Forbidden"), "does not let this key use this model"),
        (refusal(400, "Cannot process"), "refused the request. The HTTP status was 400."),
        (Reply(SAID), "could not be read as JSON"),
        ({"facts": SAID}, "not in the form that was asked for"),
        (Reply(SAID, finish="refused"), "The model refused"),
    ],
)
def test_failed_learning_gives_its_cause_and_quotes_nobody(
    support, stage, provider, caplog, reply, cause
):
    conversation = Conversation.objects.get(pk=stage.talk("anna", SAID, learn=False))
    provider.respond_with(lambda request: reply)
    run_jobs()
    assert cause in support.get(url_of(conversation))
    assert "nurse" not in Learning.objects.get().error + str([vars(r) for r in caplog.records])


def test_learning_that_waits_for_its_next_try_says_when_and_can_be_retried_now(
    support, stage, provider
):
    conversation = Conversation.objects.get(pk=stage.talk("anna", SAID, learn=False))
    assert "Retry learning" not in support.get(url_of(conversation))
    provider.reply(refusal(401, "No"))
    run_jobs()
    due = Learning.objects.get().due_at
    page = support.get(url_of(conversation))
    assert f"The next try is at {due.day} {due:%b %Y, %H:%M} UTC" in page
    assert rows_behind(support, "Learning") == [conversation] and "Retry learning" in page
    assert "queued again" in support.submit(page)
    run_jobs()
    assert stage.known("anna") == ["Is a nurse"]
    assert "refused the key" not in support.get(url_of(conversation))


def test_learning_says_when_it_is_overdue_or_given_up(support, stage, provider):
    conversation = Conversation.objects.get(pk=stage.talk("anna", SAID, learn=False))
    Learning.objects.update(due_at=timezone.now() - timedelta(hours=1), tries=4)
    assert "Overdue since" in support.get(url_of(conversation))
    provider.reply(refusal(401, "No"))
    run_sweeps()
    assert "not tried again by itself. Retry learning" in support.get(url_of(conversation))


def test_a_correction_to_a_fact_that_was_retired_meanwhile_is_given_back(support, stage):
    stage.talk("anna", "I live in Ghent")
    store = MemoryStore.objects.get()
    opened = support.get(url_of(store, "fact", store.facts.get().pk))
    stage.talk("anna", "I moved to Tartu")
    page = support.submit(opened, memory="Lives in Gent")
    assert "Your correction was not saved" in page and "You wrote: Lives in Gent" in page
    assert "See what replaced it" in page and stage.known("anna") == ["Lives in Tartu"]


def test_pinning_a_fact_that_was_retired_meanwhile_says_so(support, stage):
    stage.talk("anna", "I live in Ghent")
    store = MemoryStore.objects.get()
    pin = url_of(store, "pin_fact", store.facts.get().pk)
    assert "no longer current" not in support.post(pin)
    stage.talk("anna", "I moved to Tartu")
    assert "That fact is no longer current" in support.post(pin)


@pytest.fixture
def play(developer, api, provider):
    api.create_schema(memory_enabled=True, safe_fallback=NOBODY)
    provider.respond_with(lambda request: JOAO)
    url = url_of(Schema.objects.get(), "try_out")

    def play(staff=developer, **fields):
        return staff.fill(url, prompt="Hello", provider="openai", model="test-model", **fields)

    return play


def test_the_playground_says_why_it_used_no_memory(play, api):
    assert "used no memory: it names no end user" in play()
    assert "used no memory: memory is off for this run" in play(end_user_id="a", memory="off")
    editor = Staff(
        "ed", permissions=["schemas.view_schema", "schemas.change_schema"], projects=[api.project]
    )
    assert "needs permission to view threads" in play(editor)
    assert not Turn.objects.exists()
    assert "used no memory" not in play(end_user_id="a") and Turn.objects.count() == 1
    Schema.objects.update(memory_enabled=False)
    assert "used no memory: the schema has memory off" in play(end_user_id="a")


@pytest.mark.parametrize("asked", [{"memory": "on"}, {"external_id": "order-1"}])
def test_the_playground_refuses_memory_for_nobody(play, provider, asked):
    assert "Memory belongs to a person" in play(**asked) and not provider.requests


def test_a_safe_fallback_is_never_shown_as_the_models_answer(play, developer, provider):
    provider.respond_with(lambda request: "Not JSON")
    result = play(end_user_id="anna")
    assert "not remembered: only a success is" in result
    for page in (result, developer.get(url_of(Execution.objects.get()))):
        assert "The caller got the schema's safe fallback" in page and "Nobody" in page
        assert "Safe fallback" in page and "bubble model" not in page.html
    for url in ("/admin/schemas/execution/", url_of(EndUser.objects.get())):
        assert "Safe fallback" in developer.get(url)


def test_a_fallback_providers_answer_is_a_models_answer(viewer, api, provider):
    api.create_schema(safe_fallback=NOBODY, fallback_providers=["anthropic:other"])
    provider.reply("Not JSON", JOAO)
    assert api.execute(options=ONCE).json()["fallback_used"]
    page = viewer.get(url_of(Execution.objects.get()))
    assert "safe fallback" not in page.text.lower() and "bubble model" in page.html


@pytest.fixture
def webhook(api, receiver):
    hook = {"name": "Ops", "url": f"{receiver.url}/old", "events": ["execution.success"]}
    return Webhook.objects.get(pk=api.post("/webhooks", json=hook).json()["id"])


def test_home_points_to_deliveries_from_their_first_failure(viewer, webhook, receiver, say):
    say("Hello")
    assert "Nothing needs attention" in viewer.get("/admin/")
    Delivery.objects.update(next_attempt_at=timezone.now() - timedelta(hours=1))
    assert len(rows_behind(viewer, "failing or overdue for 1 delivery")) == 1
    run_jobs()
    assert "Nothing needs attention" in viewer.get("/admin/")
    receiver.status = 500
    say("Hello")
    run_jobs()
    assert "Nothing needs attention" not in viewer.get("/admin/")
    assert rows_behind(viewer, "1 delivery") == [Delivery.objects.get(state="pending")]


def test_home_links_to_exactly_the_calls_that_it_counted(viewer, api, provider):
    provider.respond_with(lambda request: "Not JSON")
    api.create_schema()
    api.execute(options=ONCE)
    Execution.objects.update(created_at=timezone.now() - timedelta(days=3))
    api.execute(options=ONCE)
    api.create_schema(safe_fallback=NOBODY)
    api.execute(options=ONCE)
    listed = rows_behind(viewer, "2 of 2 calls")
    assert [each.status for each in listed] == ["FALLBACK", "FAILED"]


def test_home_counts_the_failing_schemas_that_it_has_no_room_for(viewer, api, provider):
    provider.respond_with(lambda request: "Not JSON")
    for number in range(7):
        api.create_schema(f"s{number}")
        api.execute("Hello", f"s{number}", options=ONCE)
    assert len(rows_behind(viewer, "2 more schemas")) == 7


def test_home_keeps_each_warning_to_its_project(root, api, other_api, stage):
    now, long_ago = timezone.now(), timezone.now() - timedelta(days=3)
    for project, made in ((api.project, now), (api.project, long_ago), (other_api.project, now)):
        Delivery.objects.create(project=project, state="failed", expires_at=now, created_at=made)
    for each in (api, other_api):
        Receipt.objects.create(
            project=each.project, action="erase", created_at=now - timedelta(hours=1)
        )
    for words in ("Gave up on 1 delivery", "unfinished on 1 receipt"):
        assert root.get("/admin/").text.count(words) == 2
        [row] = rows_behind(root, words, project=api.project.pk)
        assert row.project == api.project
    assert f"two days.{other_api.project.name}" in root.get("/admin/")


def test_home_does_not_vouch_for_what_someone_may_not_view(api, say):
    say("Hello")
    staff = Staff("cal", permissions=["schemas.view_execution"], projects=[api.project])
    assert "Nothing that you may view needs attention" in staff.get("/admin/")


def test_a_paused_webhooks_delivery_is_not_sent_again(developer, webhook, receiver, say):
    say("Hello")
    run_jobs()
    opened = developer.get(url_of(Delivery.objects.get()))
    developer.fill(url_of(webhook), is_active=None)
    assert "Its webhook is paused, so nothing was sent" in developer.submit(opened)
    run_jobs()
    page = developer.get(url_of(Delivery.objects.get()))
    assert "Delivered" in page and "is paused" in page and "Send again" not in page
    assert len(receiver.received) == 1
    assert "gets no real events" in developer.fill(url_of(webhook), test="")


def test_a_test_goes_to_the_url_just_typed_and_saves_nothing(developer, webhook, receiver):
    page = developer.fill(url_of(webhook), url=f"{receiver.url}/new", test="")
    assert "answered 200" in page and "not saved yet" in page
    assert [each.path for each in receiver.received] == ["/new"]
    assert Webhook.objects.get().url == webhook.url
    developer.submit(page)
    assert Webhook.objects.get().url == f"{receiver.url}/new"
    refused = developer.fill(url_of(webhook), url="not an address", test="")
    assert "Give an http or https URL" in refused and len(receiver.received) == 1


def test_an_erased_id_that_returned_shows_its_receipts(support, api, say):
    say("Hello", person="anna")
    say("Hello", person="ben")
    support.fill(url_of(EndUser.objects.get(identifier="anna"), "delete"))
    say("Hello again", person="anna")
    page, receipt = support.post("/admin/find/", q="anna"), url_of(Receipt.objects.get())
    assert "has been used again since" in page and receipt in page.links
    assert receipt not in support.post("/admin/find/", q="ben").links
    blind = Staff("pat", permissions=["projects.view_enduser"], projects=[api.project])
    assert "erased" not in blind.post("/admin/find/", q="anna")


def test_a_search_shows_the_receipts_of_an_id_that_is_now_in_another_project(
    root, api, other_api, say
):
    say("Hello", person="anna")
    root.fill(url_of(EndUser.objects.get(), "delete"))
    person = EndUser.objects.get(pk=ensure_person(other_api.project.pk, "anna"))
    page = root.post("/admin/find/", q="anna")
    assert {url_of(Receipt.objects.get()), url_of(person)} <= set(page.links)
    assert "One has this id now" in page and "erased" not in root.get(url_of(person))
