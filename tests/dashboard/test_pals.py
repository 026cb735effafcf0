from django.contrib.admin.models import LogEntry

from memory.models import Learning, MemoryStore, PinnedMemory, StoreFact
from pals.models import Conversation, Pal
from reliant.dashboard.base import url_of
from tests.pals.stage import CHARLIE
from tests.support.jobs import run_jobs
from tests.support.statements import statements


def test_a_pal_is_made_under_an_old_id_edited_and_deleted(developer, api):
    developer.fill("/admin/pals/pal/add/", name="Ada", pal_id="p1", system_prompt="Be brief.")
    pal = Pal.objects.get()
    assert (
        "provider:model"
        in developer.fill(url_of(pal), model="nobody").response.context["form"].errors["model"][0]
    )
    developer.fill(url_of(pal), system_prompt="Be kind.")
    assert api.get("/v2/pals/p1").json()["system_prompt"] == "Be kind."
    developer.fill(url_of(pal, "delete"))
    assert not Pal.objects.get().is_active


def test_pins_are_added_edited_and_removed_and_no_history_holds_them(support, stage):
    stage.store("anna")
    store = MemoryStore.objects.get()
    assert "500 characters" in support.post(url_of(store, "add_pin"), memory="x" * 501)
    support.post(url_of(store, "add_pin"), memory="Likes tea")
    pin = PinnedMemory.objects.get()
    support.fill(url_of(store, "edit_pin", pin.pk), memory="Likes coffee")
    assert "Likes coffee" in stage.shown("anna")
    support.fill(url_of(store, "remove_pin", pin.pk))
    assert "Likes" not in stage.shown("anna")
    assert LogEntry.objects.count() == 3
    assert not any(word in str(list(LogEntry.objects.values())) for word in ("Likes", "anna"))


def test_a_pin_or_fact_is_reached_only_through_its_own_store(support, stage):
    stage.talk("anna", "I'm a nurse")
    stage.pin("anna", "Likes tea")
    stage.store("ben")
    bens = MemoryStore.objects.get(end_user__identifier="ben")
    pin, fact = PinnedMemory.objects.get().pk, StoreFact.objects.get().pk
    for page, pk in (("edit_pin", pin), ("pin_fact", fact), ("delete_fact", fact), ("fact", fact)):
        assert support.post(url_of(bens, page, pk), memory="Mine", post="yes").status == 404


def test_a_fact_shows_its_quotes_and_history_and_is_pinned_corrected_or_deleted(support, stage):
    stage.talk("anna", "I live in Ghent", "I'm a nurse")
    stage.talk("anna", "I moved to Tartu")
    store, fact = MemoryStore.objects.get(), StoreFact.objects.get(text="Lives in Tartu")
    assert "Lives in Ghent" not in support.get(url_of(store))
    assert "Lives in Ghent" in support.get(url_of(store), retired=1)
    page = support.get(url_of(store, "fact", fact.pk))
    assert "I moved to Tartu" in page
    assert "What it replaced Lives in Ghent" in page
    support.post(url_of(store, "pin_fact", fact.pk))
    assert PinnedMemory.objects.get().text == "Lives in Tartu"
    support.submit(support.submit(page, memory="Lives near Tartu"))
    assert stage.known("anna") == ["Is a nurse", "Lives near Tartu"]
    support.fill(url_of(store, "delete_fact", fact.pk))
    assert stage.known("anna") == ["Is a nurse"]


def test_a_longer_history_costs_a_facts_page_no_more_queries(viewer, stage):
    stage.talk("anna", "I'm a nurse")
    fact, costs = StoreFact.objects.get(), set()
    latest = fact
    for number in range(5):
        latest = StoreFact.objects.create(
            bucket=fact.bucket, text=f"Was {number}", replaced_by=latest, retired_at=fact.said_at
        )
        with statements() as seen:
            page = viewer.get(url_of(fact.bucket, "fact", fact.pk))
        costs.add(len(seen))
    assert [number for number in range(5) if f"Was {number}" not in page] == []
    assert len(costs) == 1


def test_a_store_is_searched(viewer, stage):
    stage.talk("anna", "I live in Ghent", "I'm a nurse")
    page = viewer.post(url_of(MemoryStore.objects.get(), "search"), q="nurses")
    assert "Is a nurse" in page
    assert "Ghent" not in page


def test_a_deleted_conversation_takes_what_only_it_taught(support, stage):
    stage.talk("anna", "I'm a nurse")
    conversation = Conversation.objects.get(pk=stage.talk("anna", "I live in Ghent"))
    assert "I live in Ghent I see." in support.get(url_of(conversation))
    support.fill(url_of(conversation, "delete"))
    assert stage.known("anna") == ["Is a nurse"]


def test_failed_learning_is_on_the_home_page_and_can_be_retried(support, stage):
    stage.talk("ben", "I live in Ghent")
    conversation = Conversation.objects.get(pk=stage.talk("anna", "I'm a nurse", learn=False))
    Learning.objects.filter(thread=conversation.pk).update(state="failed", error="No model")
    [stuck] = [link for link in support.get("/admin/").links if "stuck" in link]
    assert support.get(stuck).response.context["cl"].result_list == [conversation]
    assert "No model" in support.get(url_of(conversation))
    support.post(url_of(conversation, "retry"))
    run_jobs()
    assert stage.known("anna") == ["Is a nurse"]
    assert stuck not in support.get("/admin/").links


def test_a_pal_that_the_filter_has_no_room_for_is_reached_from_its_page(viewer, stage, monkeypatch):
    monkeypatch.setattr("reliant.dashboard.lists.MAX_OPTIONS", 1)
    stage.talk("anna", "Hello")
    Pal.objects.filter(public_id=CHARLIE).update(name="Zoe")
    url = "/admin/pals/conversation/"

    assert "Zoe</option>" not in viewer.get(url).html
    assert "disabled>For another, open its page</option>" in viewer.get(url, pal="").html
    page = viewer.get(url, pal=Pal.objects.get(name="Zoe").pk)
    assert "selected>Zoe</option>" in page.html and "anna" in page
