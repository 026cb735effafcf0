"""Adding turns and then facts locks a Learning before its store, where a worker locks it after."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from memory import stores
from memory.learning import queue
from memory.models import Learning, StoreFact
from reliant.lib import sql
from tests.faults.model import echo
from tests.support.locks import wait_until_we_block_someone

pytestmark = pytest.mark.skipif(not sql.POSTGRESQL, reason="SQLite has no locks on rows")


def test_a_worker_that_starts_during_an_add_waits_for_it(api, provider, monkeypatch):
    def add(text, **fields):
        messages = [{"role": "user", "content": text}]
        return api.post("/memory/add", json={"end_user_id": "ana", "messages": messages, **fields})

    def work():
        try:
            queue.learn_next_passage.run("store", store)
        finally:
            sql.release_connection()

    def once_a_worker_waits(*arguments):
        workers.append(pool.submit(work))
        wait_until_we_block_someone()
        return store_of(*arguments)

    provider.respond_with(echo)
    add("I ski")
    Learning.objects.update(state="pending")
    store, store_of, workers = Learning.objects.get().store_id, stores.store_of, []
    monkeypatch.setattr(stores, "store_of", once_a_worker_waits)

    with ThreadPoolExecutor() as pool:
        assert add("I skate", facts=["Is vegan"]).status_code == 200

    assert [each.result() for each in workers] == [None]
    assert {each.text for each in StoreFact.objects.all()} == {"I ski", "I skate", "Is vegan"}
