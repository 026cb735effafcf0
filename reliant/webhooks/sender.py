"""Sends what is owed, at least once.

One thread per process claims deliveries and records outcomes; the requests wait on other threads.
Each endpoint gets only a few of those and no project all, so what hangs delays nobody else.
"""

import logging
import threading
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import TypeVar

from reliant.lib import sql
from reliant.webhooks import backlog, http
from reliant.webhooks.models import Delivery

MAX_AT_ONCE = 128
MAX_AT_ONCE_PER_ENDPOINT = 8
# Once this many are running, a project gets no more than one endpoint would.
CROWDED = 96
POLL_SECONDS = 0.25
# Outcomes that come this close together share a transaction.
GATHER_SECONDS = 0.01

logger = logging.getLogger(__name__)

_wanted = threading.Event()
_sending = threading.Lock()


_Waiting = TypeVar("_Waiting", backlog.Endpoint, backlog.Due)


def _that_fit(waiting: Iterable[_Waiting], running: Collection[Delivery]) -> Iterator[_Waiting]:
    """Those for which there is room, if each starts one delivery."""
    total, by_project = len(running), Counter(each.project_id for each in running)
    for each in waiting:
        has_little = by_project[each.project_id] < MAX_AT_ONCE_PER_ENDPOINT
        if total < MAX_AT_ONCE and (total < CROWDED or has_little):
            total += 1
            by_project[each.project_id] += 1
            yield each


def _next_to_start(running: Collection[Delivery]) -> list[str]:
    """Their ids. An endpoint with fewer running comes before one with more."""
    busy = Counter(each.endpoint for each in running)
    # A conversation's events go one after another.
    talking = {each.conversation_id for each in running}
    places = []
    endpoints = sorted(backlog.due_endpoints(), key=lambda endpoint: busy[endpoint.name])
    for endpoint, _ in _that_fit(endpoints, running):
        for due in backlog.due_at(endpoint, 4 * MAX_AT_ONCE_PER_ENDPOINT):
            if busy[endpoint] == MAX_AT_ONCE_PER_ENDPOINT:
                break
            if due.conversation_id is None or due.conversation_id not in talking:
                places.append((busy[endpoint], due))
                talking.add(due.conversation_id)
                busy[endpoint] += 1
    places.sort(key=lambda place: place[0])
    return [due.id for due in _that_fit((due for _, due in places), running)]


def _send(delivery: Delivery) -> http.Outcome:
    webhook = delivery.webhook
    try:
        outcome = http.post(
            webhook.url if webhook else delivery.url,
            delivery.payload,
            secret=webhook.secret if webhook else delivery.project.callback_secret,
            event=delivery.event,
            delivery_id=delivery.pk,
        )
    except Exception:
        # Raised, it would lose the outcomes of the deliveries that run beside this one.
        logger.exception("delivery not sent", extra={"fields": {"delivery": delivery.pk}})
        return http.Outcome(error="The server could not send it. Its log has the cause.")
    if outcome.error:
        fields = {"delivery": delivery.pk, "attempt": delivery.attempts, "error": outcome.error}
        logger.warning("delivery failed", extra={"fields": fields})
    return outcome


def _drain() -> None:
    running: dict[Future[http.Outcome], Delivery] = {}
    with ThreadPoolExecutor(MAX_AT_ONCE, "delivery") as pool:
        while (starting := _next_to_start(running.values())) or running:
            for delivery in backlog.claim(starting) if starting else []:
                running[pool.submit(_send, delivery)] = delivery
            sql.release_connection()
            if not running:
                # Dropped, or locked by someone else for a moment.
                time.sleep(GATHER_SECONDS)
            elif wait(running, POLL_SECONDS, FIRST_COMPLETED).done:
                finished = wait(running, GATHER_SECONDS).done
                backlog.record({running.pop(each): each.result() for each in finished})


def send_due() -> None:
    """Send until nothing is due. Returns at once if another thread is already doing so."""
    _wanted.set()
    while _wanted.is_set() and _sending.acquire(blocking=False):
        try:
            _wanted.clear()
            _drain()
        finally:
            _sending.release()
