"""A deleted or corrected fact stays out of a profile's threads, and out of recall."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from memory import locks
from memory.learning.ongoing import GROWN_TURNS
from memory.models import MemoryStore, StoreFact, Turn
from memory.wording import fingerprint
from reliant.lib import sql
from tests.pals.stage import CHARLIE, GLORIA, ok
from tests.support.api import JOAO
from tests.support.jobs import run_jobs, run_sweeps
from tests.support.locks import wait_until_we_block_someone

BADGE, ASKED = "Has badge 5521", "Which badge is mine?"


@pytest.fixture(params=["delete", "correct"])
def change(request, shop):
    def change(store):
        [fact] = [f for f in ok(shop.api.get(f"{store}/facts"))["data"] if f["memory"] == BADGE]
        path = f"{store}/facts/{fact['memory_id']}"
        if request.param == "delete":
            assert shop.api.delete(path).status_code == 204
        else:
            ok(shop.api.patch(path, json={"memory": "Has badge 9034"}))

    return change


def test_a_reply_that_repeated_it_is_not_recalled_and_other_turns_are(shop, change):
    shop.set_pal(memory_profile=False, memory_recall=True)
    shop.extracts("The tag on my lanyard", "Wears a lanyard tag", repeats=BADGE)
    shop.talk("ana", "My badge is 5521")
    shop.answer = "Show 5521 at the door."
    shop.talk("ana", "How do I get in at the door?")
    shop.answer = "I see."
    shop.talk("ana", "The tag on my lanyard opens the door", "The door is green", learn=False)
    assert "Show 5521" in shop.shown("ana", "The door?")

    change(shop.store("ana"))

    assert "door" not in shop.shown("ana", "The door?").removesuffix("The door?")
    run_jobs()
    shown = shop.shown("ana", "The door?")
    assert "The door is green" in shown and "5521" not in shown and "lanyard" not in shown


@pytest.mark.parametrize("where", ["profile", "store"])
@pytest.mark.parametrize("wording", [BADGE, "Badge number is 5521"])
def test_a_pal_that_learned_it_twice_loses_both(shop, change, where, wording):
    shop.talk("ana", "My badge is 5521. I'm a nurse")
    changed, other = shop.profile(), shop.store("ana")
    if where == "store":
        changed, other = other, changed
    twin = StoreFact.objects.get(bucket=other.rpartition("/")[2], text=BADGE)
    twin.text, twin.fingerprint = wording, fingerprint(wording)
    twin.save()
    ok(shop.api.post(f"{other}/facts/{twin.public_id}/pin"))

    change(changed)

    for prompt in (*(shop.shown("ana", pal=pal) for pal in (CHARLIE, GLORIA)), shop.sent("orders")):
        assert "Is a nurse" in prompt and "5521" not in prompt


def test_a_pal_does_not_learn_afterwards_what_was_deleted_from_the_profile(shop, change):
    conversation = shop.start("ana")
    shop.say(conversation, "My badge is 5521. I'm a nurse")
    for _ in range(GROWN_TURNS):
        shop.say(conversation, "Thanks")
    run_sweeps()

    change(shop.profile())
    shop.end(conversation)
    run_jobs()

    assert shop.known("ana") == ["Is a nurse"] and "5521" not in shop.shown("ana")


def test_a_schemas_thread_keeps_it_in_its_window_and_does_not_recall_it(shop, change):
    shop.set_schema("orders", memory_window=2, memory_recall=True)
    for said in ("My badge is 5521", "My locker is blue", "Thanks", "Thanks"):
        shop.call("orders", said)
    shop.call("returns", "My badge is 5521")
    shop.call("surveys", "My badge is 5521")
    shop.go_idle()
    assert "My badge is 5521" in shop.sent("orders", ASKED)

    change(shop.profile())

    assert "5521" not in shop.sent("orders", ASKED)
    assert "5521" in shop.sent("returns") and "5521" in shop.sent("surveys")
    assert "My locker is blue" in shop.sent("orders", "Which locker?")
    shop.call("returns", "My badge is 5521")
    assert "5521" in shop.sent("orders")


def test_what_a_thread_has_not_taught_yet_is_withheld_until_it_has(shop, change):
    shop.call("orders", "My badge is 5521")
    shop.go_idle()
    shop.call("orders", "I'm a nurse")

    change(shop.profile())
    shop.call("orders", "I live in Ghent")

    shown = shop.sent("returns")
    assert "Ghent" in shown and "nurse" not in shown
    shop.go_idle()
    assert "Is a nurse" in shop.sent("returns")
    assert [turn.input for turn in Turn.objects.exclude(withheld=0)] == ["My badge is 5521"]


@pytest.mark.parametrize("wording", [BADGE, "Badge number is 5521"])
def test_a_change_in_one_pals_store_reaches_the_other_that_shares_the_profile(
    shop, change, wording
):
    for pal in (CHARLIE, GLORIA):
        shop.talk("ana", "My badge is 5521. I'm a nurse", pal=pal)
    hers = StoreFact.objects.filter(bucket__pal__public_id=GLORIA, text=BADGE)
    hers.update(text=wording, fingerprint=fingerprint(wording))

    change(shop.store("ana"))

    shown = shop.shown("ana", pal=GLORIA)
    assert "Is a nurse" in shown and "5521" not in shown


def test_a_turn_is_not_recalled_while_its_correction_is_withheld(shop, change):
    shop.set_schema("orders", memory_window=1, memory_recall=True)
    for said in ("My badge is 5521", "My locker is blue", "Thanks", "Thanks"):
        shop.call("orders", said)
    shop.go_idle()
    for said in ("I changed to the green one", "Thanks"):
        shop.call("orders", said)

    change(shop.profile())

    assert "blue" not in shop.sent("orders", "Which locker?")
    shop.go_idle()
    shown = shop.sent("orders", "Which locker?")
    assert "blue" in shown and "green" in shown


def test_a_turn_that_is_withheld_for_good_keeps_out_only_what_it_is_known_to_correct(shop, change):
    shop.set_schema("orders", memory_window=1, memory_recall=True)
    for said, phone in (
        ("My locker is blue", None),
        ("Ring my mobile", "111"),
        ("My badge is 5521, and I changed my number", "222"),
    ):
        shop.provider.reply(JOAO | {"phone": phone})
        shop.call("orders", said)
    shop.call("orders", "Thanks")
    shop.go_idle()

    change(shop.profile())

    shown = shop.sent("orders", "Which locker? Which mobile?")
    assert "blue" in shown and "111" not in shown


@pytest.mark.skipif(not sql.POSTGRESQL, reason="SQLite has one writer at a time")
def test_it_does_not_deadlock_with_a_worker_that_takes_up_the_other_stores_learning(shop, change):
    shop.talk("ana", "My badge is 5521")
    profile, store = MemoryStore.objects.get(pal=None), shop.store("ana")

    with ThreadPoolExecutor(1) as pool:
        with sql.atomic():
            locks.lock_bucket(profile)
            changing = pool.submit(change, store)
            wait_until_we_block_someone()
            profile.learnings.update(tries=0)
        changing.result()

    assert BADGE not in shop.profile_facts()
