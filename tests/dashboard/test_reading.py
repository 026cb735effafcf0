"""Pages say what they are about, so that the right row is picked."""

import pytest

from memory.models import ConversationThread, MemoryStore, MemoryTag, Turn
from pals.models import Conversation
from reliant.dashboard.base import list_url, url_of
from reliant.projects.models import EndUser
from reliant.webhooks.models import Delivery, Webhook
from schemas.models import Execution, Schema
from tests.support.dashboard import Staff

LONG = "x" * 200
ALIKE = [
    *("anna", "anna ", " anna", "an na", "an  na", "an\u00a0na", "an\tna"),
    *("an\u200bna", "anna\ufe0f", "anna\u3164", "\u202eanna", "\u0430nna", "Jose\u0301"),
    *(f"{LONG}1", f"{LONG}2", f"{LONG}1{LONG}", f"{LONG}2{LONG}"),
]


def as_read(page):
    """Each id on a page, as its plain ASCII and its marks: what a reader can be sure of."""
    ids = [part.partition("</bdi>")[0] for part in page.html.split('<bdi class="ident">')[1:]]
    return {" ".join(each.encode("ascii", "ignore").decode().split()) for each in ids}


@pytest.mark.parametrize("model", [EndUser, ConversationThread, Turn, Execution])
def test_ids_that_are_nearly_the_same_look_different_in_lists(root, say, model):
    for person in ALIKE:
        say("Hello", person)
    page = root.get(list_url(model))
    assert len(as_read(page)) == len(ALIKE)
    assert "anna␣" in page and "anU+200Bna" in page and "xxx2#" in page


@pytest.mark.parametrize(
    "model", [EndUser, ConversationThread, Turn, MemoryStore, MemoryTag, Conversation]
)
def test_the_question_before_deleting_tells_them_apart_too(root, say, stage, model):
    people = ("anna", "anna ", f"{LONG}1", f"{LONG}2")
    for person in people:
        stage.start(person, tags=[person])
        stage.start(person)
    for person in people if model in (ConversationThread, Turn) else ():
        say("Hello", person)
    rows = model.objects.filter(**{"tags": None} if model is Conversation else {})
    page = root.select(list_url(model), rows)
    assert len(as_read(page)) == len(people)


def test_executions_and_homes_warnings_name_their_project(root, api, other_api, provider):
    api.create_schema()
    provider.reply("Not JSON")
    api.execute("Hello", options={"max_retries": 1})
    assert "Failed contact v1 Hello - shop" in root.get(list_url(Execution))
    assert "failed or fell back.shop" in root.get("/admin/")


def test_a_delivery_links_to_what_the_user_may_see_of_its_subjects(root, api, say, receiver):
    hook = {"name": "Alerts", "url": receiver.url, "events": ["execution.success"]}
    assert api.post("/webhooks", json=hook).is_success
    say("Hello")
    url, links = (
        url_of(Delivery.objects.get()),
        {url_of(m.objects.get()) for m in (Webhook, Execution)},
    )
    assert links <= set(root.get(url).links)
    narrow = Staff("nat", permissions=["webhooks.view_delivery"], projects=[api.project])
    page = narrow.get(url)
    assert page.status == 200 and links.isdisjoint(page.links)


def test_a_callback_links_to_its_conversation_and_person(root, stage, receiver):
    stage.talk("anna", "Hello", callback_url=receiver.url)
    links = root.get(url_of(Delivery.objects.first())).links
    assert {url_of(Conversation.objects.get()), url_of(EndUser.objects.get())} <= set(links)


def test_revoking_names_the_key(root, api):
    api.project.keys.update(name="Checkout")
    key = api.project.keys.first()
    assert f"Checkout ({key.prefix}…) in shop" in root.get(url_of(key, "delete"))


def test_restoring_shows_its_difference_from_the_current_version(developer, api):
    api.create_schema()
    for name in ("Lead", "Customer"):
        api.put("/schemas/contact", json={"name": name})
    url = url_of(Schema.objects.get(), "one_version", 1)
    page = developer.get(url)
    assert "would change in version 3 Name -Customer+Contact" in page
    api.put("/schemas/contact", json={"name": "Buyer"})
    page = developer.submit(page)
    assert "Not restored" in page and "-Buyer+Contact" in page
    developer.submit(page)
    assert "Version 5, the current one, has the same content" in developer.get(url)


def test_the_menu_links_to_the_api_reference(viewer):
    assert "/docs" in viewer.get(list_url(Schema)).links
    assert viewer.get("/docs").status == 200


def test_retention_says_that_facts_stay(root, api):
    page = root.get(url_of(api.project))
    assert "Keep turns, transcripts and quotes for" in page
    assert "Learned facts, pins and legacy tags' memories stay" in page


def test_deleting_a_turn_warns_that_later_answers_may_repeat_it(support, say):
    say("My locker is 4417")
    assert "Later answers in the same thread" in support.get(url_of(Turn.objects.get(), "delete"))
