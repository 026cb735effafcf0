from datetime import timedelta

from django.utils import timezone

from reliant.lib import jobs
from reliant.webhooks import backlog, sender
from reliant.webhooks.models import Delivery, State

# Counted from when a delivery's retries would have ended, a day after it was made.
KEPT_FOR = timedelta(days=6)
BATCH = 5000


@jobs.job(jobs.webhooks)
def send_deliveries() -> None:
    sender.send_due()


@jobs.sweep
def sweep_deliveries() -> None:
    """Give up on the expired, prune the old, and wake the sender for retries and lapsed leases."""
    now = timezone.now()
    if expired := list(
        backlog.owed().filter(expires_at__lt=now).values_list("pk", flat=True)[:BATCH]
    ):
        backlog.close(backlog.owed().filter(pk__in=expired, expires_at__lt=now), State.FAILED)
    old = Delivery.objects.filter(expires_at__lt=now - KEPT_FOR)
    if pruned := list(old.values_list("pk", flat=True)[:BATCH]):
        old.filter(pk__in=pruned).delete()
    # One waiting job serves every delivery, so a stalled queue does not grow.
    if backlog.due_endpoints() and not jobs.webhooks.pending(1):
        send_deliveries.enqueue()
