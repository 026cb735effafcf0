from datetime import timedelta

from django.utils import timezone

from reliant.dashboard.models import Submission, outdated_pages
from reliant.lib import jobs

# A form that is sent again within this time does nothing more.
REMEMBERED_FOR = timedelta(days=1)


@jobs.sweep
def forget_submissions() -> None:
    # Asked first, since on SQLite even a write that changes nothing waits for its turn.
    if (outdated := outdated_pages()).exists():
        outdated.update(page=None)
    if (old := Submission.objects.filter(created_at__lt=timezone.now() - REMEMBERED_FOR)).exists():
        old.delete()
