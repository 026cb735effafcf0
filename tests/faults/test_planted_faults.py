"""The mixed calls' audit fires for a fault in any door."""

import pytest

from tests.faults import doors
from tests.faults.crowd import IDS, Crowd
from tests.faults.planted import FAULTS
from tests.support.api import Api

pytestmark = [pytest.mark.faults, pytest.mark.usefixtures("servers_embed")]

# A run ends at its first finding. What is left after an erasure is found only at the end.
MOST_REQUESTS = {"left after erasure": 60}


def test_each_planted_fault_is_found(provider, start_server, subtests):
    server = start_server(DJANGO_SETTINGS_MODULE="tests.faults.planted_settings")
    for number, (name, fault) in enumerate(FAULTS.items()):
        with subtests.test(name):
            api = Api.for_new_project(f"project-{number}")
            api.at(server).get("/plant", params={"fault": name}).raise_for_status()
            crowd = Crowd([api], [server], provider, first_person=number * len(IDS))
            weights = {fault.door: 8, "erase": 1}
            if fault.door in doors.READING:
                weights |= {"add": 3, "import": 3}
            elif fault.door == "consent":
                weights = {"consent": 1, "relay chat": 8}

            crowd.run(MOST_REQUESTS.get(fault.finding, 1500), callers=2, weights=weights)

            assert fault.finding in {each.what for each in crowd.findings}, crowd.summary()
