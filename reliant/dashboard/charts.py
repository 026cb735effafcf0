"""The geometry of the home page's charts. Across is in per cent, so they fit any width."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

TOP, BASE = 8, 164
MOST_DATES = 5


class Series(NamedTuple):
    name: str
    colour: str
    values: Sequence[float]


class Block(NamedTuple):
    colour: str
    y: float
    height: float


class Column(NamedTuple):
    x: float
    blocks: list[Block]
    tooltip: str
    # Only some columns have their date under them.
    date: str


@dataclass
class Chart:
    title: str
    series: Sequence[Series]
    columns: list[Column]
    gridlines: list[tuple[int, str]]
    slot: float


def _step(highest: float) -> float:
    """A round, whole distance between gridlines, four of which reach the highest value."""
    rough = max(highest / 4, 1)
    power: int = 10 ** math.floor(math.log10(rough))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)


def stacked_columns(
    title: str, days: Sequence[date], series: Sequence[Series], spell: Callable[[float], str]
) -> Chart:
    stacks = list(zip(*(each.values for each in series), strict=True))
    highest = max(map(sum, stacks))
    step = _step(highest)
    steps = max(math.ceil(highest / step), 1)
    scale, slot = (BASE - TOP) / (steps * step), 100 / len(days)
    dated_every = math.ceil(len(days) / MOST_DATES)
    columns = []
    for index, (day, stack) in enumerate(zip(days, stacks, strict=True)):
        blocks, y, label = [], float(BASE), f"{day.day} {day:%b}"
        for each, value in zip(series, stack, strict=True):
            if value:
                y -= value * scale
                blocks.append(Block(each.colour, round(y, 1), max(round(value * scale, 1), 1)))
        values = ", ".join(f"{each.name} {spell(n)}" for each, n in zip(series, stack, strict=True))
        dated = (len(days) - 1 - index) % dated_every == 0
        columns.append(Column(index * slot, blocks, f"{label}: {values}", label if dated else ""))
    gridlines = [(round(BASE - n * step * scale), spell(n * step)) for n in range(steps + 1)]
    return Chart(title, series, columns, gridlines, slot)


def bars(counts: Sequence[tuple[str, int]]) -> list[tuple[str, int, float]]:
    """Each name and count, with its length in per cent of the longest."""
    longest = max((count for _, count in counts), default=0) or 1
    return [(name, count, max(100 * count / longest, 0.5)) for name, count in counts]
