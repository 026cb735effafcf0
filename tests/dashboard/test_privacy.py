import json
from collections import Counter
from types import SimpleNamespace

import pytest
from django.contrib.admin.models import LogEntry
from django.contrib.sessions.models import Session

from memory.models import MemoryTag, Turn
from pals.models import Conversation
from reliant.dashboard.base import url_of
from reliant.dashboard.receipts import labelled
from reliant.lib import sql
from reliant.privacy import erasure, sqlite_files
from reliant.privacy.models import Receipt
from reliant.privacy.receipts import Actor
from reliant.projects.models import EndUser
from schemas.models import Execution
from tests.pals.stage import CHARLIE
from tests.support.dashboard import Staff
from tests.support.jobs import run_sweeps
from tests.support.statements import statements
from tests.support.transcripts import messages

FIND = "/admin/find/"
PEOPLE = "/admin/projects/enduser/"


def person(identifier):
    return EndUser.objects.get(identifier=identifier)


def test_a_person_is_found_by_exact_id_and_shown_whole(support, stage, say):
    for who in ("ines_k", "Ines_k"):
        say(f"Hello from {who}", who, external_id=f"ticket-{who}")
    stage.talk("ines_k", "I'm a nurse")
    stage.talk("ines_k", "I live in Ghent", tags=["classroom-1"])
    page = support.post(FIND, q="ines_k")
    assert page.path == url_of(person("ines_k"))
    for shown in ("ticket-ines_k", "With Charlie", "1 learned", "classroom-1", "Hello from ines_k"):
        assert shown in page
    assert "Ines_k" not in page


def test_an_unknown_id_is_not_found_and_near_matches_are_offered(support, say):
    say("Hello", "ines_k")
    page = support.post(FIND, q="Ines-K ")
    assert "Nobody has the id" in page
    assert url_of(person("ines_k")) in page.links


def test_of_many_receipts_about_an_id_the_latest_are_shown(support, api, say, monkeypatch):
    monkeypatch.setattr("reliant.dashboard.receipts.MAX_FOUND", 2)
    say("Hello")
    for route in ("export", "export", "erase"):
        assert api.post(f"/privacy/{route}", json={"end_user_id": "cliente-123"}).is_success

    found = support.post(FIND, q="cliente-123").response.context["receipts"]

    assert [receipt.action for receipt in found] == ["erase", "export"]


def test_the_same_id_in_two_projects_is_a_choice(root, other_api, stage, say):
    say("Hello", "u1")
    EndUser.objects.create(project=other_api.project, identifier="u1", digest=person("u1").digest)
    page = root.post(FIND, q="u1")
    assert "The person in shop" in page
    assert "The person in rival" in page


def test_the_id_of_an_execution_leads_to_it(viewer, say):
    execution_id = say("Hello")["metadata"]["execution_id"]
    assert viewer.post(FIND, q=f" {execution_id}").path == url_of(Execution.objects.get())


def test_an_export_is_a_download_that_leaves_a_receipt(support, say):
    say("My locker is 4417")
    response = support.post(url_of(person("cliente-123"), "export")).response
    assert "4417" in json.dumps(json.loads(response.getvalue()))
    assert "cliente" not in response["Content-Disposition"]
    assert (Receipt.objects.get().action, Receipt.objects.get().actor) == ("export", "sam")


def test_only_someone_who_may_view_everything_exports(api, say):
    say("Hello")
    staff = Staff("x", permissions=["projects.view_enduser"], projects=[api.project])
    assert "Hello" not in staff.get(url_of(person("cliente-123")))
    assert staff.post(url_of(person("cliente-123"), "export")).status == 403


def test_erasing_shows_counts_first_and_a_receipt_after(support, stage, say):
    for who in ("wendeline", "wendeline", "ben"):
        say("Hello", who)
    stage.add("classroom-1", "Exams are in June")
    stage.talk("wendeline", "I'm a nurse", tags=["classroom-1"])
    question = support.get(url_of(person("wendeline"), "delete"))
    for shown in ("Erase wendeline?", "Turns 2", "contact 1 2 2", "Charlie 1", "classroom-1"):
        assert shown in question
    assert (Turn.objects.count(), len(messages())) == (4, 2)

    receipt = support.submit(question)
    assert receipt.path == url_of(Receipt.objects.get())
    for shown in ("Complete", "Staff user sam", "Turns 2", "For you to look at"):
        assert shown in receipt
    assert [each.identifier for each in EndUser.objects.all()] == ["ben"]
    sessions = [each.get_decoded() for each in Session.objects.all()]
    assert "wendeline" not in str([receipt.html, list(LogEntry.objects.values()), sessions])
    for url in (FIND, "/admin/privacy/receipt/lookup/"):
        assert receipt.path in support.post(url, q="wendeline").links
        assert receipt.path not in support.post(url, q="Wendeline").links


def test_several_people_are_erased_together_each_with_a_receipt(support, api, say):
    for who in ("ana", "ben", "chi"):
        say("Hello", who)
    question = support.select(PEOPLE, [person("ana"), person("ben")])
    assert "Erase 2 people?" in question
    assert "Turns 2" in question
    assert "Erased 2 people" in support.submit(question)
    assert [each.identifier for each in EndUser.objects.all()] == ["chi"]
    lines = support.get(f"/admin/privacy/receipt/export/{api.project.pk}/").response.getvalue()
    assert [json.loads(line)["action"] for line in lines.splitlines()] == ["erase", "erase"]


def test_the_question_about_many_people_counts_what_goes_in_as_many_statements(support, stage, say):
    def add(*names):
        for who in names:
            say("Hello", who)
            stage.talk(who, "I'm a nurse")
            stage.talk(who, "I'm a nurse", tags=["class", f"notes of {who}"])
            stage.talk(None, "I'm a nurse", tags=[f"{who}-{CHARLIE}"])
        # It is neither's, so it stays.
        stage.talk(None, "Hello", tags=[f"{who}-{CHARLIE}" for who in names])
        # Hers by its name alone.
        MemoryTag.objects.filter(name=f"ana-{CHARLIE}").update(owner=None)

    def ask():
        people = list(EndUser.objects.all())
        with statements() as seen:
            question = support.select(PEOPLE, people)
        return question, sum(each.startswith("SELECT") for each in seen)

    add("ana", "ben")
    add("chi", "dev")
    few = ask()[1]
    add("eva", "fay")
    question, many = ask()
    assert many <= few

    support.submit(question)
    erased = sum((Counter(each.counts) for each in Receipt.objects.all()), Counter())
    assert question.response.context["counts"] == labelled(erased)
    assert (erased["conversations"], Conversation.objects.count()) == (18, 3)


def test_when_marking_people_takes_all_the_time_the_background_deletes(support, say, monkeypatch):
    for who in ("ana", "ben", "chi"):
        say("Hello", who)
    clock = SimpleNamespace(monotonic=lambda: erasure.PATIENCE_SECONDS * Receipt.objects.count())
    monkeypatch.setattr("reliant.dashboard.privacy_actions.time", clock)

    page = support.select(PEOPLE, list(EndUser.objects.all()), post="yes")

    assert "3 of these erasures go on in the background" in page
    assert not EndUser.objects.filter(erased_at=None).exists()
    run_sweeps()
    assert not EndUser.objects.exists() and not Turn.objects.exists()


def test_erasing_several_people_says_when_something_could_not_be_attributed(support, stage):
    stage.add("classroom-1", "Exams are in June")
    stage.talk("ana", "I'm a nurse", tags=["classroom-1"])
    for who in ("ben", "chi"):
        stage.store(who)
    assert "attributed" not in support.select(PEOPLE, [person("chi")], post="yes")
    page = support.select(PEOPLE, [person("ana"), person("ben")], post="yes")
    assert "For 1 person, some memories could not be attributed" in page
    listed = support.get("/admin/privacy/receipt/", state="unattributed").response.context["cl"]
    [receipt] = listed.result_list
    assert "classroom-1" in support.get(url_of(receipt))


def test_someone_known_only_by_a_tags_name_can_be_erased(support, stage):
    stage.add(f"anna-{CHARLIE}", "Likes tea")
    MemoryTag.objects.update(owner=None)
    EndUser.objects.all().delete()
    question = support.submit(support.post(FIND, q="anna"))
    assert "Erase anna?" in question
    support.submit(question)
    assert not MemoryTag.objects.exists()


def test_a_person_is_on_no_page_once_their_erasure_has_begun(root, api, stage, say):
    say("Hello", "ana")
    stage.talk("ana", "I'm a nurse")
    stage.talk("ana", "I'm a nurse", tags=[f"ana-{CHARLIE}"])
    ana = person("ana")
    theirs = [ana, Turn.objects.get(output_is_text=False), *ana.threads.filter(kind="execute")]
    theirs += [Execution.objects.get(kind="execute")]
    theirs += [*ana.stores.all(), *ana.owned_tags.all(), *Conversation.objects.all()]
    assert {root.get(url_of(row)).status for row in theirs} == {200}
    erasure.begin_erasure(api.project.pk, "ana", Actor.staff("root"))
    assert {root.get(url_of(row)).status for row in theirs} == {404}


@pytest.mark.skipif(sql.POSTGRESQL, reason="about SQLite's files")
def test_an_erasure_is_not_called_done_before_a_large_file_is_rebuilt(support, say, monkeypatch):
    monkeypatch.setattr(sqlite_files, "QUICK_VACUUM_BYTES", 0)
    say("Hello", "ana")

    receipt = support.submit(support.get(url_of(person("ana"), "delete")))

    assert "in the background" in receipt and "Completed Not yet" in receipt
    assert "Erased." not in receipt


def test_an_exports_receipt_shows_what_was_left_out(root, stage):
    stage.add("anna", "Likes tea")
    conversation = stage.talk(None, "I ski", tags=[f"anna-{CHARLIE}", f"bo-{CHARLIE}"])

    document = json.loads(root.post(url_of(person("anna"), "export")).response.getvalue())

    assert [each["kind"] for each in document["unattributed"]] == ["tag_name", "conversation"]
    links = root.get(url_of(Receipt.objects.get())).links
    assert url_of(Conversation.objects.get(pk=conversation)) in links
    assert url_of(MemoryTag.objects.get(name="anna")) in links
