"""A command that works through batches never deadlocks with a request."""

import io
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import pytest

from pals.legacy.importing import import_tags
from pals.legacy.plan_run import apply_plan, read_plan
from reliant.lib import sql
from tests.legacy.world import ANNAS, CHARLIE
from tests.support.locks import wait_until_we_block_someone

pytestmark = pytest.mark.skipif(not sql.POSTGRESQL, reason="SQLite has one writer at a time.")

BENS = f"ben-{CHARLIE}"


@pytest.fixture(autouse=True)
def _one_to_a_batch(monkeypatch):
    monkeypatch.setattr("reliant.lib.rows.BATCH", 1)


@contextmanager
def after_the_first_batch(request):
    """Gives the command's `on_progress`, which returns once the request has to wait."""
    sent = []
    with ThreadPoolExecutor() as pool:

        def on_progress(_):
            if not sent:
                sent.append(pool.submit(request))
                wait_until_we_block_someone()

        yield on_progress
    assert sent[0].result().is_success


def starting_after_the_first_batch(api, names):
    body = {"pal_id": CHARLIE, "memory_stores": names}
    return after_the_first_batch(lambda: api.post("/v2/conversations", json=body))


@pytest.fixture(
    params=[["choir", "class"], ["class", "choir"], ["class", ANNAS], [ANNAS, BENS], [BENS, ANNAS]],
    ids=" ".join,
)
def names(request):
    return request.param


def test_a_plan_and_a_conversation_on_two_of_its_tags_both_succeed(world, api, names):
    for name in names:
        world.add(name, "Room 4")
    rows = [{**row, "action": "context", "pal": CHARLIE} for row in world.plan()]
    world.apply(rows, "--dry-run")
    with read_plan(world.path) as plan, starting_after_the_first_batch(api, names) as on_progress:
        assert apply_plan(world.project_id, plan, on_progress=on_progress).tags == 2


@pytest.mark.parametrize("existing", [0, 1, 2])
def test_an_import_and_a_conversation_on_two_of_its_tags_both_succeed(world, api, names, existing):
    for name in names[:existing]:
        world.add(name, "Room 4")
    lines = "\n".join(json.dumps({"tag": name, "memory": "Exams are in May"}) for name in names)
    with starting_after_the_first_batch(api, names) as on_progress:
        file = io.BytesIO(lines.encode())
        assert import_tags(world.project_id, file, on_progress=on_progress).memories == 2


def test_a_conversation_deleted_during_a_plan_takes_the_copy_of_its_fact(world, api):
    conversation = world.learn("class", "The trip is on Friday", by="ben").sources.get().thread_id
    rows = [{**world.plan()[0], "action": "learned", "participant": "anna", "reassign": "yes"}]
    world.apply(rows, "--dry-run")
    delete = partial(api.delete, f"/v2/conversations/{conversation}?hard=true")
    with read_plan(world.path) as plan, after_the_first_batch(delete) as on_progress:
        assert apply_plan(world.project_id, plan, on_progress=on_progress).learned == 1
    assert not world.store().facts.exists() and world.store().revision > 0


def test_a_long_import_shows_the_planner_its_uncommitted_rows(world):
    lines = "\n".join(json.dumps({"tag": f"class-{n}", "memory": "Room 4"}) for n in range(17))
    rows, seen = "SELECT reltuples FROM pg_class WHERE relname = 'memory_tagmemory'", []
    file = io.BytesIO(lines.encode())
    import_tags(world.project_id, file, on_progress=lambda _: seen.extend(sql.fetch(rows, {})))
    assert (seen[3], seen[15]) == ((3,), (15,))
