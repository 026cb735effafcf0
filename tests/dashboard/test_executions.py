from reliant.dashboard.base import url_of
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
