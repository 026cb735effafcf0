from reliant.lib import jobs
from schemas.metrics import rollups


@jobs.sweep
def keep_rollups_current() -> None:
    rollups.roll_up()
    rollups.audit_if_due()
