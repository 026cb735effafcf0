import pytest

from tests.pals.stage import CHARLIE, GLORIA, Stage, ok
from tests.support.server import manage, wait_for

pytestmark = pytest.mark.slow

ANNAS = f"anna-{CHARLIE}"


def test_anna_is_migrated_while_the_classroom_carries_on(api, provider, start_server):
    stage = Stage(http := api.at(start_server()), provider)
    stage.extracts("I live in Ghent", "Lives in Ghent")
    stage.extracts("I moved to Tartu", "Lives in Tartu", replaces="Lives in Ghent")
    stage.extracts("I moved to Porto", "Lives in Porto", replaces="Lives in Tartu")
    stage.extracts("I play the oboe", "Plays the oboe")

    def finish(conversation):
        stage.end(conversation)
        wait_for(lambda: stage.learning(conversation)["state"] == "done")

    def tell(who, text, **fields):
        stage.say(conversation := stage.start(who, **fields), text)
        finish(conversation)

    tell(None, "I live in Ghent", tags=[ANNAS])
    tell(None, "I moved to Tartu", tags=[ANNAS])
    stage.add(ANNAS, "Allergic to nuts")
    assert "Lives in Tartu" in stage.shown(tags=[ANNAS])
    assert "Tartu" not in stage.shown(tags=[f"anna-{GLORIA}"], pal=GLORIA)
    stage.add("classroom-1", "Exams are in May")
    lesson = stage.start("ben", tags=["classroom-1"])

    target = ["--project", "shop", "--pal", CHARLIE, "--participant", "anna", "--no-input"]
    assert manage("migrate_legacy_tag", "classroom-1", *target).returncode == 1
    assert manage("migrate_legacy_tag", ANNAS, *target).returncode == 0

    prompt = stage.shown("anna")
    assert "Lives in Tartu" in prompt and "Allergic to nuts" in prompt
    assert "Ghent" not in prompt and "Exams" not in prompt
    assert stage.shown("anna", pal=GLORIA) == "Hello"
    assert "Lives in Tartu" in stage.shown(tags=[ANNAS])
    tell("anna", "I moved to Porto")
    assert stage.known("anna") == ["Lives in Porto"]

    assert "Exams are in May" in stage.say(lesson, "I play the oboe").prompt
    finish(lesson)
    assert "Plays the oboe" in stage.shown("cleo", tags=["classroom-1"], pal=GLORIA)

    # A tag that does not name her is erased with her once all of it has gone to her.
    memory = stage.add("session-7", "Likes chess")["memory_id"]
    assert manage("migrate_legacy_tag", "session-7", *target, "--pin", memory).returncode == 0
    ok(http.post("/privacy/erase", json={"end_user_id": "anna"}))
    assert stage.owners() == {"classroom-1": None}
    assert stage.in_tag("classroom-1") == ["Exams are in May", "Plays the oboe"]
    assert ok(http.get("/v2/memory-stores"))["data"] == []
