import pytest

from memory.models import ConversationThread, MemoryStore, StoreFact
from reliant.dashboard.base import list_url, url_of
from reliant.projects.models import EndUser
from tests.profile.shop import Shop
from tests.support.dashboard import Staff
from tests.support.jobs import run_jobs
from tests.support.provider import Reply


@pytest.fixture
def shop(api, provider, settings):
    return Shop(api, provider, settings)


def test_the_persons_page_shows_the_profile_and_leads_to_its_pages(shop, support):
    thread = shop.call("orders", "I live in Ghent")
    shop.go_idle()
    profile, fact = MemoryStore.objects.get(), StoreFact.objects.get()

    page = support.get(url_of(EndUser.objects.get()))

    assert "Lives in Ghent" in page and "With None" not in page
    assert {url_of(profile), url_of(profile, "fact", fact.pk)} <= set(page.links)
    its_thread = url_of(ConversationThread(pk=thread))
    for url in (url_of(profile), url_of(profile, "fact", fact.pk)):
        page = support.get(url)
        assert "I live in Ghent" in page and "None" not in page and its_thread in page.links
    assert url_of(profile) not in support.get(list_url(MemoryStore)).links
    deleted = support.fill(url_of(profile, "delete"))
    assert deleted.path == url_of(EndUser.objects.get()) and "They have none yet" in deleted


def test_a_fact_from_a_chat_leads_to_its_thread(shop, support, api):
    said = [{"role": "user", "content": "I live in Ghent"}]
    api.post("/memory/add", json={"end_user_id": "ana", "messages": said})
    shop.go_idle()

    page = support.get(url_of(MemoryStore.objects.get(), "fact", StoreFact.objects.get().pk))

    assert url_of(ConversationThread.objects.get()) in page.links


def test_deleting_every_listed_store_leaves_the_profiles(shop, support, api):
    api.post("/memory/add", json={"end_user_id": "ana", "facts": ["Likes tea"]})
    profile = MemoryStore.objects.get()
    listed = MemoryStore.objects.create(
        project=api.project, end_user=profile.end_user, pal=api.project.pals.first()
    )

    support.submit(support.select(list_url(MemoryStore), [listed], select_across=1))

    assert list(MemoryStore.objects.all()) == [profile]


def test_a_first_pin_makes_the_profile(shop, support, viewer, api):
    shop.call("surveys")
    person = EndUser.objects.get()
    assert viewer.post(url_of(person, "pin"), memory="Likes tea").status == 403
    assert "Give 1 to 500 characters" in support.post(url_of(person, "pin"), memory="x" * 501)
    assert shop.profile() is None

    assert "Likes tea" in support.post(url_of(person, "pin"), memory="Likes tea")

    assert "Likes tea</pinned>" in shop.sent("orders")
    few = Staff("few", permissions=["projects.view_enduser"], projects=[api.project])
    assert "Likes tea" not in few.get(url_of(person))


def test_the_forms_turn_sharing_on(shop, developer, api):
    schema = api.project.schema_set.get(slug="surveys")
    developer.fill(url_of(schema), memory_profile="on")
    pal = api.project.pals.first()
    developer.fill(url_of(pal), memory_profile=None, memory_recall="on")

    assert api.get("/schemas/surveys").json()["memory_profile"] is True
    assert schema.versions.count() == 1
    saved = api.get(f"/v2/pals/{pal.public_id}").json()
    assert (saved["memory_profile"], saved["memory_recall"]) == (False, True)


def test_failing_learning_shows_on_home_and_its_thread_where_it_is_retried(shop, support, provider):
    thread = ConversationThread(pk=shop.call("orders", "I live in Ghent"))
    provider.respond_with(lambda request: Reply(status=400, error="No"))
    shop.go_idle()

    home = support.get("/admin/")
    assert "Learning has failed or is overdue for 1 thread" in home
    [stuck] = [link for link in home.links if "learning=stuck" in link]
    assert url_of(thread) in [link.partition("?")[0] for link in support.get(stuck).links]
    assert "The provider refused the request." in support.get(url_of(thread))
    provider.respond_with(shop.model)
    support.post(url_of(thread, "retry"))
    run_jobs()

    assert list(shop.profile_facts()) == ["Lives in Ghent"]
