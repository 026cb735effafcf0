import os
import sys

import psutil
import pytest

from reliant.operations.one_core import better_core
from tests.support.server import wait_for


@pytest.mark.parametrize(
    ("current", "free", "choices"),
    [
        (None, {0: 1, 1: 0.95, 2: 0.2}, {0, 1}),
        (0, {0: 0.8, 1: 1}, {0}),
        (0, {0: 0.5, 1: 1, 2: 0.6}, {1}),
        (0, {0: 0, 1: 0}, {0}),
    ],
)
def test_a_process_moves_only_to_a_core_that_is_much_freer(current, free, choices):
    assert {better_core(current, free) for _ in range(100)} == choices


@pytest.mark.skipif(sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="one core")
def test_a_serving_process_keeps_to_one_core_and_its_children_do_not(api, start_server):
    server = start_server()
    children = psutil.Process(server.process.pid).children()
    serving = max(children, key=psutil.Process.num_threads)

    def cores():
        return set().union(*(os.sched_getaffinity(thread.id) for thread in serving.threads()))

    wait_for(lambda: len(cores()) == 1)
    api.at(server).create_schema()

    [checker] = serving.children()
    assert os.sched_getaffinity(checker.pid) == os.sched_getaffinity(0)
