from reliant.lib import jobs
from reliant.privacy import erasure, retention, sqlite_files
from reliant.privacy.models import Action, Receipt

# Shorter than the time between sweeps, so that work never piles up on the housekeeping threads.
SLICE_SECONDS = jobs.SWEEP_SECONDS / 2


@jobs.sweep
def finish_erasures() -> None:
    """Those that outlasted their request, or whose process was killed."""
    unfinished = Receipt.objects.filter(action=Action.ERASE, completed_at=None, vacuum_owed=False)
    # In any order, so that one that keeps failing cannot hold up the others for good.
    erasure.finish_erasures(list(unfinished.order_by("?")[:100]), patience=SLICE_SECONDS)


@jobs.sweep
def vacuum_after_erasures() -> None:
    if sqlite_files.vacuum_is_due():
        sqlite_files.vacuum()


@jobs.sweep
def apply_retention() -> None:
    retention.apply_retention(SLICE_SECONDS)
