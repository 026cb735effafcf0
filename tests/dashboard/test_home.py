import shlex

from tests.support.api import JOAO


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
