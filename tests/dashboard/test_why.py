"""Show why gives exactly what the model then receives."""

import html
import re

import pytest

from memory.models import MemoryStore, StoreFact, Turn
from pals.models import Pal
from reliant.dashboard.base import url_of
from reliant.projects.models import EndUser
from tests.dashboard.test_every_page import everything_stored
from tests.pals.stage import CHARLIE, ok
from tests.profile.shop import Shop
from tests.support.api import JOAO
from tests.support.dashboard import Staff

ASKED = "Where is the <b>piano</b>?\nThanks"


@pytest.fixture
def shop(api, provider, settings):
    """Ana has a pin, facts, summaries, turns to recall, and a turn that is not learned yet."""
    shop = Shop(api, provider, settings)
    examples = [{"input": "I am João", "output": JOAO}]
    shop.set_schema("orders", memory_recall=True, memory_window=1, examples=examples)
    shop.set_pal(memory_recall=True, greeting="Welcome back!", context="It is winter.")
    for line in ("The piano is upstairs", "I live in Ghent", "Thank you"):
        shop.thread = shop.call("orders", line)
    shop.talk("ana", "I'm a nurse and I tune my piano")
    shop.go_idle()
    ok(api.post(f"{shop.profile()}/pinned", json={"memory": "Prefers email"}))
    shop.call("returns", "My badge is 5521")
    return shop


def ask(staff, door, message=ASKED):
    return staff.post(
        url_of(EndUser.objects.get(identifier="ana"), "why"), door=door, message=message
    )


def messages_on(page):
    found = re.findall(
        r'>(\w+)</span></div><pre class="json" dir="auto">\n(.*?)</pre>', page.html, re.S
    )
    return [(role.lower(), html.unescape(text)) for role, text in found]


def received(request):
    sent = [each for each in request.messages if each["role"] != "system"]
    return [("system", request.system), *((each["role"], each["content"]) for each in sent)]


@pytest.mark.parametrize("door", ["thread", "new thread", "conversation", "new conversation"])
def test_it_shows_what_the_model_then_receives_and_changes_nothing(shop, viewer, provider, door):
    if door == "conversation":
        conversation = key = shop.start("ana")
        shop.say(conversation, "Good morning")
    else:
        schema = Turn.objects.earliest("pk").thread.schema_id
        pal = Pal.objects.get(public_id=CHARLIE).pk
        keys = {"thread": shop.thread, "new thread": f"schema-{schema}"}
        key = keys.get(door, f"pal-{pal}")
    calls, before = len(provider.requests), everything_stored()

    page = ask(viewer, key, ASKED.replace("\n", "\r\n"))

    assert (len(provider.requests), everything_stored()) == (calls, before)
    if "thread" in door:
        shop.call("orders", ASKED, **({"external_id": "new"} if "new" in door else {}))
    else:
        shop.say(shop.start("ana") if "new" in door else conversation, ASKED)
    assert "5521" in provider.requests[-1].prompt
    assert messages_on(page) == received(provider.requests[-1])


def test_it_shows_the_memory_that_is_moved_ahead_for_the_providers_cache(shop, viewer, provider):
    shop.settings.DEFAULT_MODEL = "anthropic:test-model"
    conversation = shop.start("ana")
    shop.say(conversation, "blah " * 900)

    page = ask(viewer, conversation)

    sent = shop.say(conversation, ASKED)
    assert "Lives in Ghent" in sent.messages[0]["content"]
    assert messages_on(page) == received(sent)
    items = re.findall(r'<li><p class="text" dir="auto">(.*?)<', page.html)
    for text in ("Prefers email", "Lives in Ghent", "Is a nurse", "They wrote 3 times."):
        assert items.count(text) == 1


def test_each_item_has_its_source_and_its_score_or_reason(shop, viewer):
    page = ask(viewer, shop.thread)

    profile = MemoryStore.objects.get(pal=None)
    fact = StoreFact.objects.get(text="Lives in Ghent")
    turns = {turn.input: url_of(turn) for turn in Turn.objects.all()}
    rows = re.findall(
        r'<li><p class="text" dir="auto">(.*?)[\n<].*?href="(.*?)".*?"end">(.*?)<', page.html, re.S
    )
    shown = {text: (link, why) for text, link, why in rows}
    assert shown["Prefers email"] == (url_of(profile), "Always shown")
    assert shown["Lives in Ghent"][0] == url_of(profile, "fact", fact.pk)
    assert shown["They wrote 3 times."][0] == url_of(profile)
    assert shown["My badge is 5521"] == (turns["My badge is 5521"], "Said lately in another thread")
    assert shown["Thank you"] == (turns["Thank you"], "Among the latest turns")
    link, why = shown["The piano is upstairs"]
    assert link == turns["The piano is upstairs"]
    assert float(re.fullmatch(r"Score (\S+): words \S+, meaning \S+", why)[1]) > 0


def test_the_profile_alone(shop, viewer):
    [(_, text)] = messages_on(ask(viewer, "profile"))

    assert "Lives in Ghent" in text and "5521" in text and "upstairs" not in text


def test_a_door_needs_permission_to_view_all_that_it_can_show(shop, api):
    survey = shop.call("surveys", "I like tea")
    bos = shop.call("surveys", "I like coffee", who="bo")
    needs = ["projects.view_enduser", "memory.view_conversationthread"]
    reader = Staff("reader", permissions=needs, projects=[api.project])

    page = ask(reader, survey)
    assert "I like tea" in page and "Answer the user" not in page
    for door in (shop.thread, "profile", f"pal-{Pal.objects.first().pk}", bos):
        page = ask(reader, door)
        assert "Select a valid choice" in page and not messages_on(page)
    assert ask(Staff("few", permissions=needs[:1], projects=[api.project]), survey).status == 403
