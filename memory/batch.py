"""Many prompts with the same settings, each a call of its own."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from queue import Empty, SimpleQueue

from django.db import connections

from memory.execute import Executed, Prepared, execute_admitted
from reliant.idempotency.claims import TakenOver
from reliant.lib import sql
from reliant.projects import limits
from reliant.projects.api import as_refusal
from reliant.projects.errors import Refusal

MAX_PROMPTS = 100
MAX_CONCURRENCY = 10
DEFAULT_CONCURRENCY = 3


def execute_batch(
    prepared: Prepared,
    prompts: Mapping[int, str],
    concurrency: int,
    on_record: Callable[[int, Executed], object] | None = None,
) -> dict[int, Executed | Refusal]:
    """By index. With memory active they run one at a time, each seeing those before it.

    What `on_record` writes is committed with its item.
    """
    waiting: SimpleQueue[int] = SimpleQueue()
    for index in prompts:
        waiting.put(index)
    results: dict[int, Executed | Refusal] = {}

    def run(index: int) -> Executed | Refusal:
        call = replace(prepared.call, prompt=prompts[index])
        try:
            return execute_admitted(call, places, partial(on_record, index) if on_record else None)
        except TakenOver:
            raise
        except Exception as error:
            # The other items are paid for and stored, so the caller must still get them.
            return as_refusal(error)

    def work() -> None:
        try:
            with suppress(Empty):
                while True:
                    index = waiting.get_nowait()
                    results[index] = run(index)
        finally:
            connections.close_all()

    lanes = min(1 if prepared.remembers else concurrency, MAX_CONCURRENCY, len(prompts))
    sql.release_connection()
    # All at the start, so that a busy server refuses the batch, and not some of its items.
    size = sum(map(len, prompts.values()))
    places = limits.model_calls(prepared.call.project_id, prepared.call.model, size, lanes)
    with places, ThreadPoolExecutor(MAX_CONCURRENCY, "batch") as pool:
        # The copied context carries the request's id into each thread's log lines.
        for lane in [pool.submit(copy_context().run, work) for _ in range(lanes)]:
            lane.result()
    return results
