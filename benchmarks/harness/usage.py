"""CPU time and memory of a process together with all its descendants."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import psutil


def cpu_seconds(pid: int) -> float:
    """User and system time so far, including that of descendants which have exited."""
    return sum(_of_tree(pid, _cpu_with_exited_children))


def own_cpu_seconds(pid: int) -> float:
    """Without its descendants."""
    times = psutil.Process(pid).cpu_times()
    return times.user + times.system


def resident_bytes(pid: int) -> float:
    """Pages that two processes share count twice, so this never understates."""
    return sum(_of_tree(pid, lambda process: process.memory_info().rss))


def largest_resident_bytes(pid: int) -> float:
    return max(_of_tree(pid, lambda process: process.memory_info().rss))


@contextmanager
def sampling(read: Callable[[], float], interval: float = 0.25) -> Iterator[list[float]]:
    """Collect readings in the background for as long as the block runs."""
    samples = [read()]
    finished = threading.Event()

    def sample() -> None:
        while not finished.wait(interval):
            samples.append(read())

    with ThreadPoolExecutor(1) as pool:
        sampler = pool.submit(sample)
        try:
            yield samples
        finally:
            finished.set()
        sampler.result()


def _cpu_with_exited_children(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system + times.children_user + times.children_system


def _of_tree(pid: int, read: Callable[[psutil.Process], float]) -> list[float]:
    while True:
        root = psutil.Process(pid)
        # An exiting child hands its time to its parent. Parents are read first and the walk
        # restarts if a child has gone, so that time is counted exactly once.
        with suppress(psutil.NoSuchProcess):
            return list(map(read, [root, *root.children(recursive=True)]))
