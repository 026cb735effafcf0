"""Waiting for the background work that a fault interrupted."""

from tests.support.server import wait_for

_LONG_AGO = "'2001-01-01 00:00:00'"


def wait_for_webhooks(installation, load, receiver):
    # As if the leases of interrupted deliveries, and the pauses before retries, had run out.
    installation.query(
        f"UPDATE webhooks_delivery SET next_attempt_at = {_LONG_AGO} WHERE state = 'pending'"
    )
    unsent = "SELECT 1 FROM webhooks_delivery WHERE state != 'delivered' LIMIT 1"
    wait_for(lambda: not installation.query(unsent), seconds=120)
    delivered = {each.json["execution_id"] for each in receiver.received}
    logged = {row[0] for row in installation.query("SELECT id FROM schemas_execution")}
    assert load.announced
    assert load.announced <= delivered <= logged
