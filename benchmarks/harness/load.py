"""A load generator: each caller sends its next call as soon as its last one is answered."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import aiohttp
import uvloop

from benchmarks.harness.processes import BenchmarkError

# Makes one request, and raises BenchmarkError if the reply is wrong.
Call = Callable[[aiohttp.ClientSession], Awaitable[None]]


@dataclass
class Load:
    latencies: list[float] = field(default_factory=list)  # Seconds, of the calls that succeeded.
    errors: Counter[str] = field(default_factory=Counter)
    seconds: float = 0

    def percentile(self, percent: float) -> float:
        if not self.latencies:
            return math.nan
        return sorted(self.latencies)[math.ceil(len(self.latencies) * percent / 100) - 1]

    def require_success(self) -> None:
        if self.errors:
            commonest = self.errors.most_common(1)[0][0]
            raise BenchmarkError(f"{self.errors.total()} calls failed, most with {commonest}")


def run_load(call: Call, *, calls: int, callers: int, spread: float = 0) -> Load:
    """Share `calls` among `callers`, who start at even intervals over `spread` seconds."""
    load = Load()

    async def caller(session: aiohttp.ClientSession, number: int) -> None:
        await asyncio.sleep(spread * number / callers)
        for _ in range(number, calls, callers):
            started = time.perf_counter()
            try:
                await call(session)
            except (BenchmarkError, aiohttp.ClientError, TimeoutError) as error:
                load.errors[f"{type(error).__name__}: {error}"] += 1
            else:
                load.latencies.append(time.perf_counter() - started)

    async def all_callers() -> None:
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            started = time.perf_counter()
            await asyncio.gather(*(caller(session, number) for number in range(callers)))
            load.seconds = time.perf_counter() - started

    uvloop.run(all_callers())
    return load
