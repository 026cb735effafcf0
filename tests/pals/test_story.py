from tests.pals.stage import CHARLIE, GLORIA, ok
from tests.support.server import wait_for


def test_anna_charlie_gloria_and_the_classroom(stage, api, start_server):
    stage.api = http = api.at(start_server())
    with_charlie, with_gloria = f"anna-{CHARLIE}", f"anna-{GLORIA}"

    def tell(who, text, **fields):
        conversation = stage.talk(who, text, learn=False, **fields)
        wait_for(lambda: stage.learning(conversation)["state"] == "done")

    tell(None, "I'm a nurse", tags=[with_charlie])
    assert "Is a nurse" in stage.shown(tags=[with_charlie])
    assert "nurse" not in stage.shown(tags=[with_gloria], pal=GLORIA)

    tell("ben", "I live in Ghent", tags=["classroom-1"])
    assert "Lives in Ghent" in stage.shown("cleo", tags=["classroom-1"], pal=GLORIA)

    # The four steps of moving Anna to a Memory Store.
    store = ok(http.post("/v2/memory-stores", json={"pal_id": CHARLIE, "participant_tag": "anna"}))
    assert store["pinned_memories"] == [] and "nurse" not in stage.shown("anna")
    for memory in stage.memories(with_charlie):
        stage.pin("anna", memory["memory"])
    tell("anna", "My badge is 5521")
    assert all(text in stage.shown("anna") for text in ("Is a nurse", "Has badge 5521"))
    assert stage.create("anna", memory_stores=[with_charlie]).status_code == 400
    assert stage.shown("anna", pal=GLORIA) == "Hello"

    tell("cleo", "I live in Tartu", tags=["classroom-1"], pal=GLORIA)
    assert stage.in_tag("classroom-1") == ["Lives in Ghent", "Lives in Tartu"]

    # A real server decodes %2F before the application sees the path.
    stage.add("class%2F7b", "Room 4")
    assert http.delete("/v2/memories/class%2F7b/").status_code == 400
    assert "Room 4" in stage.shown(tags=["class/7b"])
