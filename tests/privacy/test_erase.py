import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connections

from memory.models import Turn
from memory.search import cache
from reliant.privacy import erasure
from reliant.privacy.models import Receipt
from reliant.privacy.receipts import Actor
from reliant.projects.keys import create_key
from reliant.projects.models import EndUser
from tests.privacy.scene import PAL, Scene, counted, database_rows, ok, tables_holding
from tests.support.api import Api
from tests.support.jobs import run_sweeps

SAM = Actor.staff("sam")


def test_a_dry_run_counts_by_schema_and_pal_and_changes_nothing(scene):
    scene.api.create_schema("ticket", memory_enabled=True)
    scene.call("anna"), scene.call("anna", external_id="other"), scene.call("bo")
    scene.call("anna", schema_id="ticket", options={"memory": False})
    scene.api.delete("/schemas/ticket")
    scene.converse("I sing", "I swim", participant_tags=["anna"])
    before = database_rows()

    preview = scene.erase("anna", dry_run=True)

    assert database_rows() == before
    assert preview["dry_run"] is True
    assert [
        (each["schema_slug"], each["is_active"], each["threads"], each["turns"], each["executions"])
        for each in preview["schemas"]
    ] == [("contact", True, 2, 2, 2), ("ticket", False, 0, 0, 1)]
    assert preview["pals"] == [
        {"pal_id": PAL, "pal_name": "Charlie"}
        | {"conversations": 1, "messages": 4, "stores": 1, "pins": 0, "facts": 2}
    ]


def test_dry_run_export_and_erase_agree_on_every_count(scene, word, receiver, small_batches):
    person = scene.plant(word, receiver)

    counts = scene.erase(person, dry_run=True)["counts"]
    exported = Receipt.objects.get(pk=scene.export(person)["receipt_id"])

    assert counted(counts) == counts
    assert exported.counts == counts
    assert scene.erase(person)["counts"] == counts
    assert tables_holding(word) == set()


def test_erasing_one_changes_nobody_with_a_similar_id_or_in_another_project(scene, other_api):
    rival = Scene(other_api, scene.provider)
    others = [(scene, "ines-k"), (scene, "Ines_k"), (scene, "ines_k "), (rival, "ines_k")]
    for number, (where, person) in enumerate([(scene, "ines_k"), *others]):
        where.call(person, f"Locker {number}")
        where.converse(f"Locker {number}", participant_tags=[person])
        where.converse(f"Locker {number}", memory_stores=[f"{person}-{PAL}"])

    def everything():
        parts = ("threads", "executions", "conversations", "stores", "tags")
        return [[where.export(person)[part] for part in parts] for where, person in others]

    before = everything()
    scene.erase("ines_k")

    assert everything() == before
    assert tables_holding("Locker 0") == set()


@pytest.mark.parametrize("body", [{}, {"dry_run": True}])
def test_an_unknown_id_is_not_found_and_leaves_no_receipt(scene, other_api, body):
    scene.call("anna")

    for client, person in [(scene.api, "Anna"), (scene.api, "%"), (other_api, "anna")]:
        response = client.post("/privacy/erase", json={"end_user_id": person, **body})
        assert (response.status_code, response.json()["error"]) == (404, "Person not found")
    assert not Receipt.objects.exists()
    assert EndUser.objects.count() == 1


@pytest.mark.parametrize(
    ("query", "body"),
    [
        ("", {}),
        ("", {"end_user_id": ""}),
        ("", {"end_user_id": ["anna"]}),
        ("", {"end_user_id": "anna\0"}),
        ("", {"end_user_id": "anna", "dry_run": "true"}),
        ("", {"end_user_id": "anna", "dry_run": None}),
        ("", {"end_user_id": "anna", "dryRun": True}),
        ("?dry_run=true", {"end_user_id": "anna"}),
    ],
)
def test_a_request_that_is_unclear_erases_nobody(scene, query, body):
    scene.call("anna")

    assert scene.api.post(f"/privacy/erase{query}", json=body).status_code == 400
    assert Turn.objects.count() == 1


def test_privacy_routes_need_a_managing_key(scene):
    scene.call("anna")
    client = Api(scene.project, create_key(scene.project)[1])

    for route in ("erase", "export", "receipts/lookup"):
        assert client.post(f"/privacy/{route}", json={"end_user_id": "anna"}).status_code == 403
    for route in ("receipts", "receipts/export", "receipts/r1"):
        assert client.get(f"/privacy/{route}").status_code == 403


def test_a_person_is_unreachable_as_soon_as_the_erasure_begins(scene, word, receiver):
    person = scene.plant(word, receiver)
    before = scene.export(person)
    scene.converse("Who is here?", memory_stores=["class"], end=False)

    erasure.begin_erasure(scene.project.pk, person, SAM)

    assert tables_holding(word)
    listings = ("/memory/threads", "/executions", "/v2/conversations", "/v2/memory-stores")
    for path in (*listings, "/v2/memories", "/v2/memories/class"):
        assert word not in json.dumps(ok(scene.api.get(path))), path
    for path in (
        f"/memory/threads/{before['threads'][0]['conversation_id']}/turns",
        f"/executions/{before['executions'][0]['id']}",
        f"/v2/conversations/{before['conversations'][0]['conversation_id']}",
        f"/v2/memory-stores/{before['stores'][0]['store_id']}",
    ):
        assert scene.api.get(path).status_code in (400, 404), path
    assert scene.repeat_planted_call(word).status_code == 410
    scene.provider.requests.clear()
    scene.call(person)
    scene.converse("Hi", memory_stores=["class", f"{person}-{PAL}"], end=False)
    assert word not in "".join(request.text for request in scene.provider.requests)


def test_someone_who_returns_during_their_erasure_keeps_what_is_new(scene):
    scene.call("anna", "Before")
    scene.post(f"/v2/memories/anna-{PAL}", memory="Before")
    erasure.begin_erasure(scene.project.pk, "anna", SAM)
    scene.call("anna", "After")
    scene.post(f"/v2/memories/anna-{PAL}", memory="After")

    run_sweeps()

    assert tables_holding("Before") == set()
    assert Turn.objects.get().input == "After"
    assert scene.memories(f"anna-{PAL}") == {"After"}


def test_an_erasure_can_be_cut_off_after_any_step(scene, word, receiver, small_batches):
    person = scene.plant(word, receiver)
    counts = scene.erase(person, dry_run=True)["counts"]

    receipt, steps = erasure.begin_erasure(scene.project.pk, person, SAM), 0
    while (receipt := erasure.finish_erasure(receipt, patience=0)).status == "in_progress":
        assert EndUser.objects.get().identifier == ""
        steps += 1

    assert steps > 20
    assert receipt.counts == counts
    assert tables_holding(word) == set()


def test_an_erasure_that_outlasts_the_request_is_a_202_until_the_sweep_ends_it(
    scene, small_batches, monkeypatch
):
    monkeypatch.setitem(erasure.erase_person.__kwdefaults__, "patience", 0)
    scene.import_turns("anna", *[None] * 20)

    response = scene.api.post("/privacy/erase", json={"end_user_id": "anna"})

    receipt = response.json()
    assert (response.status_code, receipt["status"]) == (202, "in_progress")
    assert (receipt["completed_at"], receipt["counts"]["turns"]) == (None, 8)
    run_sweeps()
    receipt = ok(scene.api.get(f"/privacy/receipts/{receipt['receipt_id']}"))
    assert (receipt["status"], receipt["counts"]["turns"]) == ("complete", 20)


def at_once(*functions):
    def run(function):
        try:
            return function()
        finally:
            connections.close_all()

    with ThreadPoolExecutor(len(functions)) as pool:
        return list(pool.map(run, functions))


def test_of_several_erasures_at_once_one_finds_the_person(scene):
    scene.call("anna")

    def erase():
        return scene.api.post("/privacy/erase", json={"end_user_id": "anna"}).status_code

    assert sorted(at_once(*[erase] * 4)) == [200, 404, 404, 404]
    assert Receipt.objects.count() == 1


def test_workers_that_finish_one_erasure_together_count_each_row_once(
    scene, word, receiver, small_batches
):
    person = scene.plant(word, receiver)
    counts = scene.erase(person, dry_run=True)["counts"]
    receipt = erasure.begin_erasure(scene.project.pk, person, SAM)

    at_once(*[lambda: erasure.finish_erasure(receipt, patience=60)] * 3)

    assert Receipt.objects.get().counts == counts
    assert tables_holding(word) == set()


def test_this_process_drops_its_search_indexes_of_the_person(scene):
    thread = scene.import_turns("anna", None)["conversation_id"]
    scene.post("/memory/search", schema_id="contact", end_user_id="anna", query="long ago")
    scene.converse("I sing", participant_tags=["anna"])
    keys = [thread, scene.export("anna")["stores"][0]["store_id"]]
    assert all(key in cache.indexes for key in keys)

    scene.erase("anna")

    assert not any(key in cache.indexes for key in keys)
