import shlex

import pytest

from reliant.llm import embedding
from reliant.llm.downloads import DownloadFailed
from schemas.models import Execution
from tests.pals.stage import ok
from tests.support.api import JOAO
from tests.support.provider import Reply


def test_with_no_calls_the_home_page_gives_one_that_works(developer, api, provider):
    api.create_schema()
    curl = shlex.split(developer.get("/admin/").response.context["first_call"]["curl"])
    provider.reply(JOAO)
    response = api.post(curl[1], content=curl[-1], headers={"Content-Type": "application/json"})
    assert response.json()["metadata"]["memory"]["stored"]
    assert "Make your first call" not in developer.get("/admin/")


def test_the_home_page_charts_calls_and_points_to_a_failing_schema(viewer, api, provider, say):
    for _ in range(3):
        say("Hello")
    assert "Nothing needs attention" in viewer.get("/admin/")
    provider.reply("Not JSON")
    api.execute(options={"max_retries": 1})
    page = viewer.get("/admin/", days=7)
    for shown in (
        "Calls 4",
        "Succeeded 75%",
        "Success 3, Fallback 0, Failed 1",
        "Input 40, Output 20",
        "Turns, by schema contact 3",
        "contact: 1 of 4 calls",
    ):
        assert shown in page
    calls = page.response.context["charts"][0]
    succeeded, failed = calls.columns[-1].blocks
    assert (len(calls.columns), succeeded.height) == (7, 3 * failed.height)
    [failing] = [link for link in page.links if "FAILED" in link]
    assert viewer.get(failing).response.context["cl"].result_count == 1


def test_a_project_with_only_pals_is_shown_a_conversation_and_then_its_replies(
    developer, api, stage
):
    curl = shlex.split(developer.get("/admin/").response.context["first_call"]["curl"])
    started = ok(api.post(curl[1], content=curl[-1]))
    stage.say(started["conversation_id"], "I'm a nurse")
    stage.talk("anna", "I row")

    page = developer.get("/admin/")
    for shown in ("Calls 2", "Succeeded 100%", "Tokens 45", "Success 2, Fallback 0", "Learning 1"):
        assert shown in page
    assert "Make your first call" not in page and "Nothing needs attention" in page
    assert "Calls 1" in developer.get("/admin/", kind="learning")
    # As after an upgrade from a version that logged no replies.
    Execution.objects.all().delete()
    assert "Make your first call" not in developer.get("/admin/")


def test_the_home_page_points_to_failing_replies(viewer, stage, provider):
    conversation = stage.start("anna")
    stage.say(conversation)
    provider.reply(Reply(status=401))
    stage.respond(conversation)

    page = viewer.get("/admin/")

    assert "A PAL's reply: 1 of 2 calls since yesterday did not succeed" in page
    [failing] = [link for link in page.links if "FAILED" in link]
    assert viewer.get(failing).response.context["cl"].result_count == 1


def test_the_home_page_says_why_recall_goes_by_words(viewer, settings, tmp_path):
    assert "RELIANT_EMBEDDING_MODEL is none" in viewer.get("/admin/")
    settings.EMBEDDING_MODEL = str(tmp_path / "absent")
    with pytest.raises(DownloadFailed):
        embedding.download()
    assert "it is not a folder that holds a model" in viewer.get("/admin/")
    settings.EMBEDDING_MODEL = "openai:test-embedding"
    assert "by words alone" not in viewer.get("/admin/")
