from django.utils import timezone

from reliant.idempotency.models import IdempotencyKey
from reliant.lib import jobs

BATCH = 1000


@jobs.sweep
def delete_expired_keys() -> None:
    """Also the lapsed claims of killed servers."""
    expired = IdempotencyKey.objects.filter(expires_at__lte=timezone.now())
    while batch := list(expired.values_list("pk", flat=True)[:BATCH]):
        expired.filter(pk__in=batch).delete()
