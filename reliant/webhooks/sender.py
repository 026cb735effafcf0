"""Sends what is owed, at least once.

One thread per process claims deliveries and records outcomes; the requests wait on other threads.
Each endpoint gets only a few of those, so one that hangs delays nobody else.
"""

import logging
import threading
import time
from collections import Counter
from collections.abc import Collection
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from reliant.lib import sql
from reliant.webhooks import backlog, http
from reliant.webhooks.models import Delivery

MAX_AT_ONCE = 128
MAX_AT_ONCE_PER_ENDPOINT = 8
POLL_SECONDS = 0.25
# Outcomes that come this close together share a transaction.
GATHER_SECONDS = 0.01

logger = logging.getLogger(__name__)

_wanted = threading.Event()
_sending = threading.Lock()


def _next_to_start(running: Collection[Delivery]) -> list[str]:
    """Their ids. An endpoint with fewer running comes before one with more."""
    room = MAX_AT_ONCE - len(running)
    busy = Counter(each.endpoint for each in running)
    # A conversation's events go one after another.
    talking = {each.conversation_id for each in running}
    places = []
    for endpoint in sorted(backlog.due_endpoints(), key=busy.__getitem__)[:room]:
        for due in backlog.due_at(endpoint, 4 * MAX_AT_ONCE_PER_ENDPOINT):
            if busy[endpoint] == MAX_AT_ONCE_PER_ENDPOINT:
                break
            if due.conversation_id is None or due.conversation_id not in talking:
                places.append((busy[endpoint], due.id))
                talking.add(due.conversation_id)
                busy[endpoint] += 1
    return [pk for _, pk in sorted(places, key=lambda place: place[0])[:room]]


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
