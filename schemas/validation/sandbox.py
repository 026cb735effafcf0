"""Run work that has no bound of its own in a child process, under a CPU and a memory limit.

jsonschema-rs holds the GIL and cannot be interrupted, so a thread would not do. The limit is on
CPU time, so a busy machine does not change a verdict. Children start on first use, are reused,
and end when the server closes their input.

Every job first gets a short turn. One that needs more starts again in a queue of its own, so slow
jobs do not hold up quick ones, and no project takes all the places in either queue.
"""

import atexit
import math
import os
import pickle
import resource
import signal
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any, TypeVar, cast

QUICK_CPU_SECONDS = 0.1
MAX_MEMORY_BYTES = 512 * 1024 * 1024

# A child that worked this long may have grown, and is not kept.
_RETIRE_AFTER_SECONDS = 0.5
_RESULT, _RAISED, _DONE = range(3)

T = TypeVar("T")


class Overrun(Exception):
    """The job used up its time or memory. `results` is what it had yielded by then."""

    def __init__(self, results: list[Any]) -> None:
        self.results = results


class Late(Overrun):
    """The caller's deadline passed, while the job waited or ran."""


if sys.platform == "linux":
    # Read before a server confines itself to one core, which its children should not share.
    _CORES = os.sched_getaffinity(0)


def _send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


class _Child:
    def __init__(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C is for the server, which may still need its child.
        )
        if sys.platform == "linux":
            os.sched_setaffinity(self.process.pid, _CORES)
        self.input = cast(IO[bytes], self.process.stdin)
        self.output = cast(IO[bytes], self.process.stdout)

    def ask(self, request: object) -> tuple[list[Any], Exception | None]:
        results: list[Any] = []
        try:
            _send(self.input, request)
            while (message := pickle.load(self.output))[0] == _RESULT:
                results.append(message[1])
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            if (status := self.process.wait()) >= 0:
                raise RuntimeError(f"the validation process exited with status {status}") from None
            raise (Late if status == -signal.SIGALRM else Overrun)(results) from None
        return results, message[1]

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self.output.close()
        with suppress(BrokenPipeError):
            self.input.close()


class _Queue:
    def __init__(self, places: int, for_one_project: int) -> None:
        self._places = threading.Semaphore(places)
        self._shares: defaultdict[int | None, threading.Semaphore] = defaultdict(
            lambda: threading.Semaphore(for_one_project)
        )
        self._lock = threading.Lock()

    @contextmanager
    def place(self, project_id: int | None, deadline: float) -> Iterator[None]:
        with self._lock:
            share = self._shares[project_id]
        with ExitStack() as held:
            # The share comes first, so a project's backlog waits outside the common line.
            for semaphore in (share, self._places):
                left = deadline - time.monotonic()
                if left <= 0 or not semaphore.acquire(timeout=min(left, threading.TIMEOUT_MAX)):
                    raise Late([])
                held.callback(semaphore.release)
            yield


class _Pool:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.idle: list[_Child] = []
        self.quick = _Queue(places=3, for_one_project=2)
        self.slow = _Queue(places=2, for_one_project=1)

    def take(self) -> _Child:
        with suppress(IndexError):
            while (child := self.idle.pop()).process.poll() is not None:
                child.stop()
            return child
        return _Child()

    def close(self) -> None:
        while self.idle:
            self.idle.pop().stop()


_pool = _Pool()
atexit.register(_pool.close)
os.register_at_fork(after_in_child=_pool.reset)


def run(
    job: Callable[..., Iterator[T]],
    *arguments: str,
    cpu_seconds: float,
    project_id: int | None,
    deadline: float = math.inf,
) -> list[T]:
    """All that a module-level generator yields. What it raises is raised here."""
    try:
        with _pool.quick.place(project_id, deadline):
            return _ask_a_child((job, arguments, min(cpu_seconds, QUICK_CPU_SECONDS), deadline))
    except Overrun as overrun:
        if isinstance(overrun, Late) or cpu_seconds <= QUICK_CPU_SECONDS:
            raise
        so_far = overrun.results
    try:
        return run_slow(
            job, *arguments, cpu_seconds=cpu_seconds, project_id=project_id, deadline=deadline
        )
    except Overrun as overrun:
        overrun.results = max(overrun.results, so_far, key=len)
        raise


def run_slow(
    job: Callable[..., Iterator[T]],
    *arguments: str,
    cpu_seconds: float,
    project_id: int | None,
    deadline: float = math.inf,
) -> list[T]:
    """`run` without the short turn, for a job that is seldom done in one."""
    with _pool.slow.place(project_id, deadline):
        return _ask_a_child((job, arguments, cpu_seconds, deadline))


def _ask_a_child(request: object) -> list[Any]:
    child = _pool.take()
    started = time.monotonic()
    try:
        results, error = child.ask(request)
    except BaseException:
        child.stop()
        raise
    if time.monotonic() - started < _RETIRE_AFTER_SECONDS:
        _pool.idle.append(child)
    else:
        child.stop()
    if error:
        raise error
    return results


def _answer(job: Callable[..., Iterator[Any]], arguments: tuple[str, ...]) -> tuple[int, Any]:
    """Send the results, and return the message that ends them."""
    try:
        for result in job(*arguments):
            _send(sys.stdout.buffer, (_RESULT, result))
    except (MemoryError, RecursionError):
        os.abort()  # As Rust does when it runs out of either.
    except Exception as error:
        return _RAISED, error
    except BaseException:
        os.abort()  # A Rust panic, which is how a failed Python allocation surfaces there.
    return _DONE, None


def serve() -> None:
    """The child's main loop."""
    # A panic's message or a core dump could hold personal text.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":  # macOS does not enforce it.
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    for timer_signal in (signal.SIGPROF, signal.SIGALRM):
        signal.signal(timer_signal, signal.SIG_DFL)  # The kernel ends the process, GIL or not.
    with suppress(EOFError, BrokenPipeError):  # The server has gone.
        while True:
            job, arguments, cpu_seconds, deadline = pickle.load(sys.stdin.buffer)
            if deadline < math.inf:
                # Processes share the monotonic clock. A timer of zero would be no timer.
                signal.setitimer(signal.ITIMER_REAL, max(deadline - time.monotonic(), 1e-6))
            signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
            last = _answer(job, arguments)
            # Before the child is seen to be free, or a timer could end it in another's job.
            signal.setitimer(signal.ITIMER_PROF, 0)
            signal.setitimer(signal.ITIMER_REAL, 0)
            _send(sys.stdout.buffer, last)
