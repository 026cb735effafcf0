"""Two servers on one database, with mixed calls through every door among erasures and opt-outs.

MIXED_CALLS in the environment sets how many requests are sent. Run it with -s to see the counts.
"""

import os
import time

import pytest

from tests.faults import doors
from tests.faults.audit import check_counts, logged_errors
from tests.faults.crowd import Crowd
from tests.faults.spending import cpu_seconds

pytestmark = [pytest.mark.faults, pytest.mark.usefixtures("servers_embed")]

CALLS = int(os.environ.get("MIXED_CALLS", 2000))
PROGRESS_EVERY = 2000
# A run must have met all of this, so that each had its chance to go wrong.
MET = [
    *((door, "shown memory") for door in (*doors.ASKING, *doors.READING)),
    *((door, "texts looked for") for door in doors.WRITING),
    *(("prompts with memory", f"of a {kind}") for kind in ("thread", "store", "tag", "profile")),
    *(("erase", what) for what in ("erasures", "calls cut short", "keys tried afterwards")),
    *(("learning", what) for what in ("for a profile", "for others")),
    ("execute", "turns recalled"),
    ("execute", "opted out"),
    ("search", "found by meaning alone"),
    ("at the end", "marks still stored"),
]


def test_nothing_leaks_is_lost_or_doubled_and_nothing_erased_returns(
    api, other_api, provider, two_servers, installation
):
    crowd = Crowd([api, other_api], two_servers, provider)
    began, before = time.monotonic(), cpu_seconds(two_servers, installation)

    def show_progress():
        if crowd.requests % PROGRESS_EVERY == 0:
            print(f"{crowd.requests:,} requests in {time.monotonic() - began:.0f} s", flush=True)

    try:
        crowd.run(CALLS, on_progress=show_progress)
    finally:
        print(f"{crowd.summary()}\nCPU seconds for 1,000 of the {crowd.requests:,} requests:")
        for who, spent in cpu_seconds(two_servers, installation).items():
            print(f"  {who}: {(spent - before[who]) * 1000 / max(crowd.requests, 1):.1f}")

    assert crowd.findings == []
    assert logged_errors(*two_servers) == []
    assert [(name, what) for name, what in MET if not crowd.seen[name][what]] == []
    for manner in (doors.RETRIED, doors.WITH_TOOLS):
        assert any(crowd.seen[door][manner] for door in doors.RELAY)
    check_counts(installation)
