"""Threads with no schema and no PAL: what they are shown, and where they appear."""

from datetime import timedelta

import pytest
from django.db import IntegrityError
from django.utils import timezone

from memory import adding, chats
from memory.caching import CHANGING_ROOM, in_parts
from memory.facts import delete_fact
from memory.messages import PastExchange
from memory.models import ConversationThread, StoreFact, Turn
from memory.recorder import MAX_CHAT_CHARS
from reliant.dashboard.base import list_url, url_of
from reliant.lib.masking import Masker
from reliant.privacy.retention import count_older_memory
from reliant.projects.errors import Conflict
from reliant.projects.models import Project
from reliant.projects.people import ensure_person
from tests.pals.stage import ok
from tests.support.dashboard import Staff
from tests.support.jobs import run_sweeps
from tests.support.statements import statements


def project():
    return Project.objects.earliest("pk")


def tell(*lines, thread="", who="ana", facts=(), answer="Noted.", days_ago=0):
    at = timezone.now() - timedelta(days=days_ago)
    turns = [PastExchange(line, answer, at, hash(line)) for line in lines]
    person = ensure_person(project().pk, who)
    return adding.add(project().pk, person, Masker(""), thread, turns, facts)


def parts(said="Hello", held=(), thread="", who="ana"):
    return in_parts(chats.load_chat(chats.find_chat(project().pk, who, thread), said, held))


def test_a_turn_is_shown_at_once_and_as_a_stable_fact_once_learned(shop):
    tell("I live in Ghent")

    assert "I live in Ghent</user><assistant>Noted." in parts().changing
    elsewhere = parts(thread="other")
    assert "Ghent" in elsewhere.changing and "Noted" not in elsewhere.changing
    assert "Ghent" in shop.sent("orders")
    assert parts(who="bo")[:2] == ("", "")

    shop.go_idle()

    assert "Lives in Ghent</fact>" in parts().stable
    assert parts(thread="other").changing == ""


@pytest.mark.parametrize("thread", ["", "other"])
def test_what_the_caller_holds_is_left_out(shop, thread):
    long = "The locker story. " + "More. " * 9000
    tell("My locker is 4417", long)
    assert len(Turn.objects.latest("pk").input) == MAX_CHAT_CHARS
    assert "locker story" in parts("Which locker?", thread=thread).changing

    for _ in ("unlearned", "learned"):
        assert parts("Which locker?", ["My locker is 4417\n", long], thread).changing == ""
        shop.go_idle()
    assert ("4417" in parts("Which locker?", [long], thread).changing) == (thread == "")


def test_the_stable_part_does_not_follow_the_message_and_both_are_bounded(shop):
    tell(facts=["Keeps a tortoise", *(f"Owns stamp number {n} of the set" for n in range(200))])
    before = parts("What about my tortoise?")
    tell(*(f"Line {n} " + "filler " * 900 for n in range(30)))
    after = parts("Which stamp filler?")

    assert before.stable == after.stable and len(after.stable) < 2400
    assert "tortoise" in before.changing and "tortoise" not in before.stable
    assert "Line 29" in after.changing and len(after.changing) < CHANGING_ROOM + 250
    assert not [line for line in after.stable.split("\n")[2:-4] if line in after.changing]


def test_a_deleted_fact_is_not_shown_from_the_turn_that_said_it(shop):
    tell("My badge is 5521")
    shop.go_idle()
    tell("Print badge 5521 again")
    fact = shop.profile_facts()["Has badge 5521"]
    shop.api.delete(f"{shop.profile()}/facts/{fact['memory_id']}")
    tell("Which was it?", answer="Badge 5521.")
    tell("I like badminton")

    shown = "".join(parts("Which badge?")[:2])

    assert "5521" not in shown and "badminton" in shown


def test_a_fact_deleted_while_an_add_waits_is_not_shown_from_its_reply(shop, monkeypatch):
    tell("My badge is 5521")
    tell("Hello", thread="other")
    shop.go_idle()
    fact = shop.profile_facts()["Has badge 5521"]
    add = adding.add

    def after_a_deletion(*arguments):
        delete_fact(StoreFact.objects.get(public_id=fact["memory_id"]))
        return add(*arguments)

    monkeypatch.setattr(adding, "add", after_a_deletion)
    messages = [
        {"role": "user", "content": "Which badge was it?"},
        {"role": "assistant", "content": "Badge 5521."},
    ]
    body = {"end_user_id": "ana", "external_id": "other", "messages": messages}

    assert ok(shop.api.post("/memory/add", json=body))["turns_added"] == 1
    assert "5521" not in "".join(parts("Which badge?", thread="other")[:2])


def test_a_chat_is_found_in_one_statement_and_is_unique(shop):
    first = chats.open_chat(project_id := project().pk, "ana", "t")
    with statements() as seen:
        assert chats.open_chat(project_id, "ana", "t").thread == first.thread
    assert len(seen) == 1
    twin = ConversationThread.objects.get()
    twin.pk = "another"
    with pytest.raises(IntegrityError):
        twin.save(force_insert=True)


def test_repeats_add_nothing(shop):
    assert tell("One", "Two", facts=["Is tall"]).turns == 2
    again = tell("Two", "Three", facts=["is tall."])

    assert (again.turns, again.facts[0][1]) == (1, False)
    assert ConversationThread.objects.get().turn_count == Turn.objects.count() == 3


def test_the_thread_routes_list_search_and_delete_it(shop, api, other_api):
    thread = tell("I live in Ghent", facts=["Is tall"]).thread_id
    shop.go_idle()

    assert ok(api.get("/memory/threads"))["threads"] == []
    [listed] = ok(api.get("/memory/threads?kind=chat"))["threads"]
    assert (listed["conversation_id"], listed["schema_id"]) == (thread, None)
    assert ok(api.get(f"/memory/threads/{thread}/turns"))["turns"][0]["output"] == "Noted."
    search = {"end_user_id": "ana", "query": "Ghent"}
    assert len(ok(api.post("/memory/search", json=search))["results"]) == 1
    assert ok(other_api.post("/memory/search", json=search))["results"] == []
    assert other_api.delete(f"/memory/threads/{thread}").status_code == 404

    assert api.delete(f"/memory/threads/{thread}").status_code == 204
    assert list(shop.profile_facts()) == ["Is tall"]


def test_it_is_exported_expired_and_erased_with_its_counts(shop, api):
    tell("Long ago", days_ago=40)
    tell("I live in Ghent", facts=["Is tall"])
    assert count_older_memory(project(), timezone.now() - timedelta(days=30))["Turns"] == 1
    Project.objects.update(memory_retention_days=30)
    run_sweeps()
    shop.go_idle()
    person = chats.find_chat(project().pk, "ana").person

    [thread] = ok(api.post("/privacy/export", json={"end_user_id": "ana"}))["threads"]
    assert [turn["input"] for turn in thread["turns"]] == ["I live in Ghent"]
    for dry_run in (True, False):
        body = {"end_user_id": "ana", "dry_run": dry_run}
        counts = ok(api.post("/privacy/erase", json=body))["counts"]
        assert (counts["threads"], counts["turns"], counts["facts"]) == (1, 1, 2)

    assert not ConversationThread.objects.exists()
    with pytest.raises(Conflict):
        adding.add(project().pk, person, Masker(""), facts=["Is back"])


def test_the_dashboard_shows_it_as_text_and_deletes_it(shop):
    tell("I live in Ghent", answer="<b>Noted</b>")
    shop.go_idle()
    staff, thread = Staff("sam", superuser=True), ConversationThread.objects.get()

    for listing in (url_of(thread.end_user), list_url(ConversationThread)):
        assert url_of(thread) in staff.get(listing).links
    for url in (url_of(thread), url_of(Turn.objects.get()), list_url(Turn)):
        page = staff.get(url)
        assert "<b>Noted</b>" in page and "None" not in page
    assert "Lives in Ghent" in staff.get(url_of(thread.end_user.stores.get()))
    question = staff.get(url_of(thread, "delete"))
    assert "in a chat" in question

    staff.submit(question)
    assert not Turn.objects.exists()
