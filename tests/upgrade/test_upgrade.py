"""Today's server, started on what a release stored. The tests share it, and run in this order."""

import json
from types import SimpleNamespace

import pytest

from tests.privacy.scene import ok
from tests.support.learning import is_extraction
from tests.support.server import wait_for
from tests.upgrade.conftest import new_site
from tests.upgrade.releases import TODAY
from tests.upgrade.sites import differences, rows_of
from tests.upgrade.story import (
    ANNA,
    ERASED,
    HALF_ERASED,
    LONG_AGO,
    PAL,
    PEOPLE,
    SECRETS,
    Browser,
    said_in,
)

pytestmark = pytest.mark.upgrade


@pytest.fixture(scope="module")
def now(story, tmp_path_factory):
    folder = tmp_path_factory.mktemp("upgraded")
    story.model.healthy = True
    with new_site(folder, like=story.site) as site, TODAY.serving(site, folder / "log") as server:
        shop, brief, backlog = story.clients(server)
        yield SimpleNamespace(site=site, server=server, shop=shop, brief=brief, backlog=backlog)


def message_ids(client, conversation):
    return [int(each["message_id"]) for each in client.conversation(conversation)["transcript"]]


def counts(client, who, conversation):
    """Of the messages that it ever had, and of those that it has."""
    exported = {each["conversation_id"]: each for each in client.export(who)["conversations"]}
    return exported[conversation]["message_count"], len(exported[conversation]["messages"])


def shown_with(story, prompt):
    return next(each.text for each in story.provider.requests if each.prompt.endswith(prompt))


def test_the_api_shows_what_it_showed(story, now):
    assert differences(story.shown, [now.shop.everything(), now.brief.everything()]) == []

    assert counts(now.brief, "gil", story.cleared) == (5, 0)
    assert counts(now.brief, "gil", story.half_cleared) == (5, 2)
    assert now.shop.get(f"/v2/conversations/{story.hidden}").status_code == 400
    [retired, *_] = now.shop.read(f"{now.shop.store(ANNA)}/facts", status="retired")["data"]
    assert retired["replaced_by"] and retired["sources"][0]["message_id"]


def test_receipts_and_exports_are_the_same(story, now):
    assert differences(story.receipts, now.shop.read("/privacy/receipts")) == []
    assert differences(story.exports, [now.shop.export(who) for who in PEOPLE]) == []
    assert "I smoke cigars." in str(now.shop.export("bo")["deleted_memories"])


def test_a_receipts_file_erases_again(story, now, tmp_path):
    now.shop.write("/v2/memory-stores", pal_id=PAL, participant_tag=ERASED)
    # As in a backup from before the erasure.
    now.site.query("DELETE FROM privacy_receipt WHERE action = 'erase' AND project_id = 1")
    now.site.query(
        f"UPDATE projects_enduser SET created_at = {LONG_AGO} WHERE identifier = '{ERASED}'"
    )

    TODAY.manage(now.site, "replay_receipts", story.receipts_file)

    assert now.shop.post("/privacy/export", json={"end_user_id": ERASED}).status_code == 404


def test_repeated_requests_get_their_first_replies(story, now):
    for request, reply in story.replies:
        assert ok(now.shop.post(**request)) == reply
    assert sum("Only once" in each.prompt for each in story.provider.requests) == 1
    assert now.shop.write("/memory/import", **story.imported)["imported"] == 0


def test_staff_keep_their_permissions_and_history(story, now):
    store = f"/admin/memory/memorystore/{story.store_id}"
    pages = ["/admin/memory/memorystore/", "/admin/memory/memorytag/", f"{store}/delete/"]
    staff = {name: Browser(now.server, name) for name in ("sam", "tia", "uma")}

    assert {name: [one.get(page).status_code for page in pages] for name, one in staff.items()} == {
        "sam": [200, 200, 200],
        "tia": [403, 200, 403],
        "uma": [200, 403, 403],
    }
    [(message,)] = story.site.query("SELECT change_message FROM django_admin_log")
    assert message in staff["sam"].get(f"{store}/history/").text


def test_a_plan_that_was_already_written_applies(story, now):
    TODAY.manage(now.site, "migrate_legacy_tags", "--apply", story.plan, "--project", "shop")

    store = now.shop.store("cy")
    assert "cy pays monthly" in str(now.shop.read(f"{store}/pinned"))
    [fact] = now.shop.read(f"{store}/facts")["data"]
    assert fact["memory"] == "I live in cyford." and "cyford" in fact["sources"][0]["quote"]


def test_a_thread_goes_on_and_no_id_is_given_twice(story, now):
    thread = ok(now.shop.execute("Who am I?", end_user_id="bo"))["metadata"]["conversation_id"]

    assert "Call me bo" in shown_with(story, "Who am I?")
    assert max(int(turn["turn_id"]) for turn in now.shop.turns(thread)) > story.last_turn


def test_an_open_conversation_goes_on_and_its_deleted_fact_stays_deleted(story, now):
    before = message_ids(now.shop, story.open)

    now.shop.write(f"/v2/conversations/{story.open}/respond", text="I dance.")

    sent = shown_with(story, "I dance.")
    assert "Welcome" in sent and "You said: Only once" in sent
    *earlier, said, answered = message_ids(now.shop, story.open)
    assert earlier == before and story.last_message < said < answered
    assert counts(now.shop, "bo", story.open) == (9, 9)
    now.shop.end(story.open)
    assert {"I sing.", "I dance.", "I smoke cigars."} & set(now.shop.facts("bo")) == {
        "I sing.",
        "I dance.",
    }


def test_learning_resumes_where_it_stopped(story, now):
    asked = len(story.provider.requests)
    now.site.query(f"UPDATE memory_learning SET due_at = {LONG_AGO} WHERE state = 'running'")
    now.shop.write(f"/v2/conversations/{story.given_up}/retry-learning")

    owed = (story.mid_message, story.between_messages, story.given_up)
    wait_for(lambda: {now.shop.learning(each) for each in owed} == {"done"})

    assert set(now.shop.facts("di")) == {"I keep bees.", "I play chess.", "I row boats."}
    assert set(now.shop.facts("ed")) == {"I knit.", "I sew.", "I weave."}
    assert "I bake." in now.shop.facts("cy")
    extractions = filter(is_extraction, story.provider.requests[asked:])
    read = [line for each in extractions for _, line in said_in(each)]
    for stalled in story.model.stalled:
        assert any(line.startswith(said_in(stalled)[0][1][:100]) for line in read)
    assert not any(old in line for old in ("bees", "chess", "knit") for line in read)


def test_what_was_queued_is_learned(story, now):
    wait_for(lambda: {now.backlog.learning(each) for each in story.queued} == {"done"})

    assert list(now.backlog.facts("guest-3")) == ["I have 3 dogs."]


def test_pending_deliveries_are_sent(story, now):
    owed = "FROM webhooks_delivery WHERE state = 'pending'"
    assert len(now.site.query(f"SELECT id {owed}")) >= 3
    story.receiver.received.clear()
    story.receiver.status = 200

    def all_sent():
        now.site.query(
            f"UPDATE webhooks_delivery SET next_attempt_at = {LONG_AGO} WHERE state = 'pending'"
        )
        return not now.site.query(f"SELECT id {owed}")

    wait_for(all_sent)
    assert any(f"{ANNA}ville" in str(each.json) for each in story.receiver.at("/callback"))
    assert b"execution.failed" in story.receiver.at("/")[0].body


def test_deleting_a_conversation_brings_back_what_it_retired(story, now):
    homes = {f"I live in {ANNA}ville.", f"I live in {ANNA}burg."}
    assert homes & set(now.shop.facts(ANNA)) == {f"I live in {ANNA}burg."}

    ok(now.shop.delete(f"/v2/conversations/{story.moved}", params={"hard": "true"}))

    assert homes & set(now.shop.facts(ANNA)) == {f"I live in {ANNA}ville."}


def test_erasure_leaves_no_planted_word(story, now):
    assert HALF_ERASED in str(rows_of(story.site)) and ANNA in str(rows_of(now.site))

    now.shop.write("/privacy/erase", end_user_id=ANNA)

    wait_for(lambda: not now.site.query("SELECT 1 FROM privacy_receipt WHERE completed_at IS NULL"))
    tables = rows_of(now.site)
    for word in (ANNA, HALF_ERASED, ERASED):
        assert [name for name, rows in tables.items() if word in str(rows)] == []
        files = [path for path in now.site.data_dir.rglob("*") if path.is_file()]
        assert [path.name for path in files if word.encode() in path.read_bytes()] == []
    assert "I live in boford." in str(now.shop.read("/v2/memories/class"))


def test_stored_secrets_stay_until_they_are_masked(story, now):
    def holding(text):
        return {name for name, rows in rows_of(now.site).items() if text in str(rows)}

    assert list(now.shop.facts("gus")) == [SECRETS]
    assert {"memory_turn", "schemas_execution", "memory_storesource"} <= holding("hunter2")
    assert holding("[redacted:") == set()

    assert "card=1, password=1" in TODAY.manage(now.site, "mask_secrets", "--project", "shop")

    assert holding("hunter2") == holding("4111 1111") == set()
    [fact] = now.shop.facts("gus")
    assert fact == "I use [redacted:card] and my password is [redacted:password]."


def test_the_log_shows_progress_and_no_error(now):
    text = [line for line in now.server.log.splitlines() if "Reliant is serving" not in line]
    lines = list(map(json.loads, text))

    steps = [line for line in lines if line["message"] == "upgrading the database"]
    assert "memory.0005_one_memory" in [step["migration"] for step in steps]
    assert steps[-1]["number"] == steps[-1]["of"]
    assert "upgraded the database" in [line["message"] for line in lines]
    assert [line for line in lines if line["level"] == "ERROR"] == []
