from datetime import timedelta

from django.utils import timezone

from memory.models import ConversationThread, Turn
from reliant.dashboard.base import url_of
from reliant.dashboard.threads import ThreadAdmin, TurnAdmin
from schemas.models import Execution
from tests.support.api import JOAO
from tests.support.dashboard import Staff

THREADS = "/admin/memory/conversationthread/"
TURNS = "/admin/memory/turn/"


def thread_of(reply):
    return ConversationThread.objects.get(pk=reply["conversation_id"])


def test_a_thread_reads_as_a_chat_and_opens_at_its_latest_turns(viewer, say):
    for number in range(27):
        thread = thread_of(say(f"Line {number}."))
    page = viewer.get(url_of(thread))
    assert page.text.index("Line 25.") < page.text.index("Line 26.")
    assert '{ "name": "João Silva", "email": null' in page
    assert "Line 0." not in page
    assert "Line 0." in viewer.get(url_of(thread), page=1)


def test_threads_filter_by_schema_and_activity(viewer, api, say):
    api.create_schema("order", memory_enabled=True)
    old = thread_of(say("Hello", "ana"))
    other = thread_of(say("Hello", "ben", schema_id="order"))
    long_ago = timezone.now() - timedelta(days=40)
    ConversationThread.objects.filter(pk=old.pk).update(last_active_at=long_ago)

    def listed(**query):
        return viewer.get(THREADS, **query).response.context["cl"].result_list

    assert listed() == [other, old]
    assert listed(schema=old.schema_id) == listed(activity="-30") == listed(q="ana") == [old]
    assert listed(activity="7") == [other]
    assert listed(schema="nonsense") == listed(person="9" * 30) == listed(q="Ana") == []


def test_lists_page_through_several_projects_in_order(root, other_api, provider, say, monkeypatch):
    other_api.create_schema(memory_enabled=True)
    for number in range(7):
        say("Hello", f"u{number % 5}")
        if number % 2:
            provider.reply(JOAO)
            other_api.execute(end_user_id=f"u{number}")
    for url, subject, model in (
        (THREADS, ThreadAdmin, ConversationThread),
        (TURNS, TurnAdmin, Turn),
    ):
        monkeypatch.setattr(subject, "list_per_page", 2)
        pages = [root.get(url, p=number).response.context["cl"] for number in range(1, 7)]
        listed = [row for page in pages for row in page.result_list]
        assert listed == list(model.objects.order_by(*subject.ordering))


def test_a_turn_is_deleted_with_its_logged_content_only_after_a_yes(support, api, say):
    say("Keep this")
    reply = say("Drop this")
    question = support.get(url_of(Turn.objects.latest("pk"), "delete"))
    assert "Delete 1 turn?" in question
    assert Turn.objects.count() == 2
    assert "Deleted 1 turn" in support.submit(question)
    assert [turn["input"] for turn in api.turns(reply["conversation_id"])] == ["Keep this"]
    assert thread_of(reply).turn_count == 1
    assert Execution.objects.get(pk=reply["metadata"]["execution_id"]).content is None


def test_turns_of_several_threads_are_deleted_together(support, say):
    for person in ("ana", "ben"):
        say("Keep", person)
        say("Drop", person)
    support.submit(support.select(TURNS, Turn.objects.filter(input="Drop")))
    assert [turn.input for turn in Turn.objects.all()] == ["Keep", "Keep"]
    assert [thread.turn_count for thread in ConversationThread.objects.all()] == [1, 1]


def test_all_that_match_a_filter_are_counted_and_deleted(support, say):
    kept = thread_of(say("Hello", "ben"))
    picked = [thread_of(say("Hello", "ana", external_id=ticket)) for ticket in "aab"]
    url = f"{THREADS}?person={picked[0].end_user_id}"
    question = support.select(url, picked[:1], select_across=1)
    assert "Delete 2 threads?" in question
    assert "Turns 3" in question
    support.submit(question)
    assert list(ConversationThread.objects.all()) == [kept]


def test_rows_that_match_only_after_the_question_are_asked_about_again(support, say):
    question = support.select(THREADS, [thread_of(say("Hello", "ana"))], select_across=1)
    say("Hello", "ben")
    assert "Delete 2 threads?" in support.submit(question)
    assert ConversationThread.objects.count() == 2


def test_too_many_at_once_are_refused_whole(support, say, monkeypatch):
    monkeypatch.setattr(ThreadAdmin, "bulk_limit", 1)
    threads = [thread_of(say("Hello", person)) for person in ("ana", "ben")]
    assert "more than 1 thread" in support.select(THREADS, threads, post="yes")
    assert ConversationThread.objects.count() == 2


def test_an_execution_shows_every_attempt_and_the_memory_it_was_given(support, provider, say):
    say("I am allergic to walnuts")
    say("This is deleted later")
    provider.reply("Sorry, no JSON today", {"name": 7, "email": None, "phone": None})
    execution = Execution.objects.get(pk=say("And lunch?")["metadata"]["execution_id"])
    support.fill(url_of(Turn.objects.get(input="This is deleted later"), "delete"))
    page = support.get(url_of(execution))
    for shown in ("Attempt 3", "Sorry, no JSON today", "/name", "walnuts", "1 of them has since"):
        assert shown in page
    assert "deleted later" not in page


def test_an_execution_shows_no_turns_to_someone_who_may_not_read_threads(api, say):
    say("I am allergic to walnuts")
    execution = Execution.objects.get(pk=say("And lunch?")["metadata"]["execution_id"])
    reader = Staff("log", permissions=["schemas.view_execution"], projects=[api.project])
    page = reader.get(url_of(execution))
    assert "And lunch?" in page
    assert "walnuts" not in page


def test_a_thread_is_searched_and_an_execution_marks_what_was_recalled(viewer, api, say):
    api.put("/schemas/contact", json={"memory_window": 1, "memory_recall": True})
    for line in ("Moro em São Gonçalo", "The weather is fine", "So is the sea"):
        thread = thread_of(say(line))
    page = viewer.post(url_of(thread, "search"), q="sao goncalo")
    assert page.response.context["turns"][0].input == "Moro em São Gonçalo"
    execution = Execution.objects.get(pk=say("Gonçalo?")["metadata"]["execution_id"])
    assert "Recalled" in viewer.get(url_of(execution))


def test_a_schema_that_the_filter_has_no_room_for_leads_to_its_turns(viewer, api, say, monkeypatch):
    monkeypatch.setattr("reliant.dashboard.lists.MAX_OPTIONS", 0)
    schema = thread_of(say("Call me Jo")).schema

    link = f"{TURNS}?schema={schema.pk}"

    assert link in viewer.get(url_of(schema)).links
    assert "Call me Jo" in viewer.get(link)


def test_choosing_a_project_makes_room_for_its_schemas(root, api, other_api, monkeypatch):
    monkeypatch.setattr("reliant.dashboard.lists.MAX_OPTIONS", 2)
    for each in (api, other_api):
        each.create_schema(slug="first"), each.create_schema(slug="second")

    for project in (api.project, other_api.project):
        page = root.get(THREADS, project=project.pk)
        assert f"{project.name} / second</option>" in page.html
        assert "For another" not in page
