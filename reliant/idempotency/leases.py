"""One thread per process renews the claims of running requests. A killed server's claims lapse."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from django.conf import settings
from django.db import DatabaseError, connections
from django.db.models import QuerySet
from django.utils import timezone

from reliant.idempotency.models import IdempotencyKey
from reliant.lib import sql

logger = logging.getLogger(__name__)

_lock = threading.Lock()
_held: set[str] = set()
_renewer: threading.Thread | None = None


def running() -> QuerySet[IdempotencyKey]:
    return IdempotencyKey.objects.filter(status=None, fingerprint__isnull=False)


def lease_end() -> datetime:
    return timezone.now() + timedelta(seconds=settings.IDEMPOTENCY_LEASE_SECONDS)


def _renew_while_any_are_held() -> None:
    global _renewer
    while True:
        time.sleep(settings.IDEMPOTENCY_LEASE_SECONDS / 4)
        with _lock:
            if not _held:
                _renewer = None
                return
            claims = list(_held)
        try:
            with sql.atomic():
                # Waiting for one while holding others could deadlock with a deletion.
                free = running().filter(pk__in=claims).select_for_update(skip_locked=True)
                running().filter(pk__in=free.values("pk")).update(expires_at=lease_end())
        except DatabaseError:
            logger.exception("claims not renewed")
        finally:
            connections.close_all()


@contextmanager
def held(claim_id: str) -> Iterator[None]:
    global _renewer
    with _lock:
        _held.add(claim_id)
        if _renewer is None or not _renewer.is_alive():
            _renewer = threading.Thread(
                target=_renew_while_any_are_held, name="leases", daemon=True
            )
            _renewer.start()
    try:
        yield
    finally:
        with _lock:
            _held.discard(claim_id)
