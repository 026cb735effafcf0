"""Forms that are stale, sent twice or confirmed too late."""

import re
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from datetime import timedelta
from threading import Barrier

import pytest
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import Group, User
from django.db import connection
from django.test import Client
from django.utils import timezone

from memory.models import MemoryStore, PinnedMemory, Turn
from pals.models import Pal
from reliant.dashboard.base import list_url, url_of
from reliant.dashboard.models import Submission
from reliant.lib.ids import digest
from reliant.privacy.models import Receipt
from reliant.projects.models import ApiKey, EndUser, Project
from schemas.models import Schema
from tests.privacy.scene import tables_holding
from tests.support.dashboard import Page, Staff
from tests.support.jobs import run_sweeps

NEW_KEY, PEOPLE, FIND = "/admin/projects/apikey/add/", "/admin/projects/enduser/", "/admin/find/"


def again(staff, page):
    """Reload, or Back to it."""
    return staff.get(f"{page.path}?{page.query}")


def history():
    return [entry.get_change_message() for entry in LogEntry.objects.order_by("pk")]


def at_once(*sends):
    """Each is (staff, page, changes), sent from a thread of its own."""
    barrier = Barrier(len(sends))

    def send(staff, page, changes):
        twin = object.__new__(Staff)
        twin.client = Client(headers={"host": "localhost"})
        twin.client.cookies = deepcopy(staff.client.cookies)
        barrier.wait()
        try:
            return twin.submit(page, **changes)
        finally:
            connection.close()

    with ThreadPoolExecutor(len(sends)) as pool:
        return list(pool.map(send, *zip(*sends, strict=True)))


def key_on(page):
    return re.search(r"rel_[0-9a-f]{32}", page.text).group()


def test_a_stale_form_does_not_switch_memory_back_on(developer, api, say):
    stale = developer.get(url_of(Schema.objects.get()))
    api.put("/schemas/contact", json={"memory_enabled": False})
    developer.submit(stale, description="Mine")
    saved = api.get("/schemas/contact").json()
    assert (saved["memory_enabled"], saved["description"]) == (False, "Mine")


def test_a_validation_error_does_not_disarm_the_check(developer, api, say):
    editor = developer.get(url_of(Schema.objects.get()))
    api.put("/schemas/contact", json={"name": "Theirs"})
    refused = developer.submit(editor, memory_window=0, system_prompt="Mine")
    assert refused.forms[-1][1]["name"] == ["Theirs"]
    api.put("/schemas/contact", json={"system_prompt": "Theirs"})
    assert "Someone else changed this" in developer.submit(refused, memory_window=5)
    assert api.get("/schemas/contact").json()["system_prompt"] == "Theirs"


def test_the_same_change_by_both_is_no_clash(root, api):
    one, other = (root.get(url_of(ApiKey.objects.get())) for _ in range(2))
    root.submit(one, rate_limit=5)
    assert "There was nothing to change" in root.submit(other, rate_limit=5)
    assert history() == ["Saved the key. Rate limit: empty → 5."]


def test_of_two_edits_of_one_field_at_once_one_is_told(root, developer, api):
    url = url_of(ApiKey.objects.get())
    pages = at_once(*((each, each.get(url), {"name": each.user}) for each in (root, developer)))
    assert sorted("Someone else changed this" in page for page in pages) == [False, True]


def test_history_has_the_values_of_settings_and_no_long_text(root, viewer, stage):
    root.fill(url_of(Pal.objects.earliest("pk")), context="Anna is ill", model="openai:big")
    root.fill(url_of(viewer.user), projects=None)
    root.fill(url_of(Project.objects.get()), execution_retention_days=60)
    assert [line.partition(". ")[2] or line for line in history()] == [
        "Active conversations use it at once. Context changed. Model: empty → openai:big.",
        "Projects: shop → none.",
        "Keep execution content for (days): 30 → 60.",
    ]


@pytest.mark.parametrize("box", ["is_superuser", "is_active", "is_staff"])
def test_the_last_active_superuser_stays_one(root, box):
    User.objects.create_superuser("gone", is_active=False)
    assert "the last active superuser" in root.fill(url_of(root.user), **{box: None})
    assert root.post(url_of(root.user, "delete"), post="yes").status == 403
    assert getattr(User.objects.get(username="root"), box)
    User.objects.update(is_active=True)
    root.fill(url_of(root.user), **{box: None})
    assert not getattr(User.objects.get(username="root"), box)


def test_two_superusers_cannot_each_demote_the_other(root):
    other = Staff("other", superuser=True)
    pairs = (root, other), (other, root)
    at_once(*((one, one.get(url_of(two.user)), {"is_superuser": None}) for one, two in pairs))
    assert User.objects.filter(is_superuser=True).count() == 1


def test_racing_requests_make_one_key_which_all_show_and_no_table_holds(developer):
    form = developer.get(NEW_KEY)
    [secret] = {key_on(page) for page in at_once(*[(developer, form, {"name": "Website"})] * 4)}
    assert ApiKey.objects.filter(name="Website").count() == 1
    assert tables_holding(secret) == set()
    assert key_on(developer.fill(NEW_KEY, name="Website")) != secret


def test_a_kept_page_opens_only_in_its_own_browser_and_only_for_a_time(developer, root):
    page = developer.fill(NEW_KEY, name="Website")
    assert key_on(again(developer, page)) == key_on(page)
    assert "no-store" in page.response["Cache-Control"]
    assert "no longer kept" in again(root, page)
    signed_out = Client(headers={"host": "localhost"})
    signed_out.cookies["csrftoken"] = developer.client.cookies["csrftoken"].value
    assert "Sign in" in Page(signed_out.get(f"{page.path}?{page.query}", follow=True))

    Submission.objects.update(answered_at=timezone.now() - timedelta(minutes=31))
    assert "no longer kept" in again(developer, page)
    run_sweeps()
    assert Submission.objects.get().page is None
    Submission.objects.update(created_at=timezone.now() - timedelta(days=2))
    run_sweeps()
    assert not Submission.objects.exists()


def test_a_search_is_in_no_address_or_table_and_does_not_outlast_an_erasure(support, api, say):
    say("Hello", "wendeline")
    page = support.fill(FIND, q="Wende-Line")
    assert "wendeline" in again(support, page)
    assert "ende" not in page.query
    assert tables_holding("Wende-Line") == set()
    api.post("/privacy/erase", json={"end_user_id": "wendeline"})
    assert "wende" not in again(support, page).text.lower()
    run_sweeps()
    assert Submission.objects.get().page is None


def test_back_does_not_show_a_turn_that_was_deleted(support, say):
    say("My locker is 4417")
    turn = Turn.objects.get()
    token = support.get(FIND).forms[-1][1]["csrfmiddlewaretoken"]
    found = support.post(url_of(turn.thread, "search"), q="locker", csrfmiddlewaretoken=token)
    assert "4417" in again(support, found)
    support.fill(url_of(turn, "delete"))
    assert "4417" not in again(support, found)


def test_a_form_that_a_stopped_server_left_unanswered_is_not_done_again(developer, settings):
    form = developer.get(NEW_KEY)
    developer.submit(form, name="Website")
    Submission.objects.update(answered_at=None, redirect=None, page=None)
    settings.CALL_TIMEOUT_SECONDS = 0.1
    assert "is not done twice" in developer.submit(form, name="Website")
    assert ApiKey.objects.filter(name="Website").count() == 1


def test_an_edit_that_a_stopped_server_left_does_not_block_the_row(root, api):
    url = url_of(ApiKey.objects.get())
    long_ago = timezone.now() - timedelta(minutes=2)
    Submission.objects.create(id="left", editing=digest(url), created_at=long_ago)
    assert "Saved the key" in root.fill(url, name="Shop")


def test_erasing_twice_shows_the_receipt_twice(support, say):
    say("Hello")
    question = support.get(url_of(EndUser.objects.get(), "delete"))
    paths = [support.submit(question).path for _ in range(2)]
    assert paths == [url_of(Receipt.objects.get())] * 2


def test_an_export_that_is_asked_for_twice_has_one_receipt(support, say):
    say("My locker is 4417")

    def export_form():
        page = support.get(url_of(EndUser.objects.get()))
        page.forms = [form for form in page.forms if form[0].get("action", "").endswith("export/")]
        return page

    page = export_form()
    for _ in range(2):
        assert b"4417" in support.submit(page).response.getvalue()
    assert Receipt.objects.count() == 1
    support.submit(export_form()).response.getvalue()
    assert Receipt.objects.count() == 2


def test_an_address_that_only_takes_forms_leads_to_a_page(root, api, say):
    say("Hello")
    person = EndUser.objects.get()
    assert root.get(url_of(person, "export")).path == url_of(person)
    assert root.get(f"{PEOPLE}by-id/{api.project.pk}/").path == FIND
    assert root.get(f"{list_url(Schema)}add/check/").path == f"{list_url(Schema)}add/"
    assert not Receipt.objects.exists()


def test_a_person_who_takes_anothers_place_after_the_question_is_not_erased(support, api, say):
    for who in ("ana", "ben"):
        say("Hello", who)
    question = support.select(PEOPLE, EndUser.objects.all()[:1], select_across=1)
    api.post("/privacy/erase", json={"end_user_id": "ben"})
    say("Hello", "chi")
    asked_again = support.submit(question, any_counts="on")
    assert "what this covers has changed" in asked_again
    assert EndUser.objects.count() == 2
    assert "Erased 2 people" in support.submit(asked_again)


def test_counts_that_changed_are_shown_again_and_can_be_waived(support, say):
    say("Hello")
    question = support.get(url_of(EndUser.objects.get(), "delete"))
    for turns in (2, 3):
        say("And more")
        question = support.submit(question)
        assert "the counts have changed" in question
        assert f"Turns {turns}" in question
    say("And more")
    assert "Receipt of an erasure" in support.submit(question, any_counts="on")


def test_erasing_several_people_counts_all_that_erasing_one_does(support, stage):
    for who in ("ana", "ben"):
        stage.talk(who, "I'm a nurse")
        stage.pin(who, "Likes tea")
    one = support.get(url_of(EndUser.objects.first(), "delete")).response.context["counts"]
    both = support.select(PEOPLE, EndUser.objects.all()).response.context["counts"]
    assert both == {label: 2 * count for label, count in one.items()}
    assert {"Messages", "Pinned memories", "Learned facts"} <= set(both)


def test_a_pin_that_was_reworded_after_the_question_is_not_removed(support, stage):
    stage.pin("ana", "Likes tea")
    question = support.get(
        url_of(MemoryStore.objects.get(), "remove_pin", PinnedMemory.objects.get().pk)
    )
    PinnedMemory.objects.update(text="Is allergic to tea")
    assert "Is allergic to tea" in support.submit(question)
    assert PinnedMemory.objects.exists()


def test_deleting_a_group_counts_its_members(root, viewer):
    group = Group.objects.create(name="Night shift")
    question = root.get(url_of(group, "delete"))
    viewer.user.groups.add(group)
    asked_again = root.submit(question)
    root.submit(asked_again)
    assert "Members 1" in asked_again
    assert not Group.objects.filter(pk=group.pk).exists()


def test_shortening_retention_asks_first_with_what_would_go(root, api, say):
    for line in ("Old", "Older", "New"):
        say(line)
    Turn.objects.exclude(input="New").update(created_at=timezone.now() - timedelta(days=9))
    question = root.fill(url_of(api.project), memory_retention_days=7)
    assert "empty → 7" in question
    assert "Turns 2" in question
    run_sweeps()
    assert Turn.objects.count() == 3
    assert "Saved the project" in root.submit(question)
    run_sweeps()
    assert Turn.objects.count() == 1
    assert "empty → 7" in history()[0]
    assert "Saved the project" in root.fill(url_of(api.project), memory_retention_days=8)
    assert "prompts and outputs 1" in root.fill(url_of(api.project), execution_retention_days=0)
