"""Many prompts with the same settings, each a call of its own."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import replace
from queue import Empty, SimpleQueue

from django.db import connections

from memory.execute import Executed, Prepared, execute
from reliant.lib import sql
from reliant.projects.api import as_refusal
from reliant.projects.errors import Refusal

MAX_PROMPTS = 100
MAX_CONCURRENCY = 10
DEFAULT_CONCURRENCY = 3


def execute_batch(
    prepared: Prepared, prompts: Sequence[str], concurrency: int
) -> list[Executed | Refusal]:
    """In input order. With memory active they run one at a time, each seeing those before it."""
    waiting: SimpleQueue[int] = SimpleQueue()
    for index in range(len(prompts)):
        waiting.put(index)
    results: dict[int, Executed | Refusal] = {}

    def work() -> None:
        try:
            while True:
                try:
                    index = waiting.get_nowait()
                except Empty:
                    return
                try:
                    results[index] = execute(replace(prepared.call, prompt=prompts[index]))
                except Exception as error:
                    # The other items are paid for and stored, so the caller must still get them.
                    results[index] = as_refusal(error)
        finally:
            connections.close_all()

    lanes = 1 if prepared.remembers else min(concurrency, MAX_CONCURRENCY, len(prompts))
    sql.release_connection()
    with ThreadPoolExecutor(lanes, "batch") as pool:
        # The copied context carries the request's id into each thread's log lines.
        for lane in [pool.submit(copy_context().run, work) for _ in range(lanes)]:
            lane.result()
    return [results[index] for index in range(len(prompts))]
