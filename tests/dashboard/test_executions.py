from pals.models import Conversation
from reliant.dashboard.base import list_url, url_of
from schemas.models import Execution


def test_support_deletes_an_executions_content_after_confirming(say, support, viewer):
    say("My card is 4242")
    execution = Execution.objects.get()
    here, button = url_of(execution), url_of(execution, "delete_content")
    assert button in support.get(here).links and button not in viewer.get(here).links
    assert viewer.post(button, post="yes").status == 403

    question = support.get(button)
    assert "Its turn stays" in question and Execution.objects.get().content

    page = support.submit(question)
    assert "Deleted the content" in page and "4242" not in page and button not in page.links
    assert Execution.objects.get().content is None


def kinds(page):
    return [each.kind for each in page.response.context["cl"].result_list]


def test_other_kinds_are_listed_when_asked_for(viewer, stage, say):
    say("Hello")
    stage.talk("anna", "I row")
    url = list_url(Execution)
    assert kinds(viewer.get(url)) == kinds(viewer.get(url, kind="execute")) == ["execute"]
    assert kinds(viewer.get(url, kind="reply")) == ["reply"]
    assert kinds(viewer.get(url, kind="all")) == ["learning", "reply", "execute"]
    assert kinds(viewer.get(url, kind="replies")) == []


def test_a_conversation_and_its_calls_lead_to_each_other(viewer, stage):
    stage.talk("bo", "I ski")
    conversation = Conversation.objects.get(pk=stage.talk("anna", "I row", "I sing"))

    page = viewer.get(url_of(conversation))
    assert "A PAL's reply 2 calls, 30 tokens" in page and "Learning 1 call, 15 tokens" in page
    listed = viewer.get(next(link for link in page.links if "kind=reply" in link))
    assert kinds(listed) == ["reply", "reply"]
    call = url_of(listed.response.context["cl"].result_list[0])
    page = viewer.get(call)
    assert url_of(conversation) in page.links and "Only counts are logged" in page

    gone = url_of(conversation)
    stage.delete(conversation.pk)
    page = viewer.get(call)
    assert "10 in, 5 out" in page and gone not in page.links
