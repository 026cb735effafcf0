"""Conversations with labelled questions, and the measure of recall."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from benchmarks.harness.processes import BenchmarkError

Turn = dict[str, Any]


@dataclass(frozen=True)
class Conversation:
    name: str
    turns: list[Turn]
    questions: list[dict[str, Any]]


def read_conversations(name: str, folder: Path) -> list[Conversation]:
    files = [json.loads(path.read_bytes()) for path in sorted(folder.glob("*.json"))]
    if not files:
        raise BenchmarkError(f"{folder} has no .json files. docs/recall.md gives their format.")
    return [
        Conversation(f"{name}_{number}", file["turns"], file["questions"])
        for number, file in enumerate(files)
    ]


def share_found(
    turns: Sequence[Turn], ranking: Iterable[int], evidence: Sequence[int], room: int
) -> float:
    """The share of the evidence among the best turns, taken while their text fits the room."""
    taken = set()
    for position in ranking:
        room -= len(turns[position]["input"]) + len(turns[position]["output"]["reply"])
        if room < 0:
            break
        taken.add(position)
    return len(taken.intersection(evidence)) / len(set(evidence))


def thread_of(conversations: Sequence[Conversation], length: int) -> list[Turn]:
    """The conversations end to end, over and over, as a sitting of ten turns every six hours."""
    turns = cycle(turn for conversation in conversations for turn in conversation.turns)
    # Far enough back for no turn to lie in the future, which an import refuses.
    start = datetime.fromisoformat("2025-01-01T00:00Z") - timedelta(hours=6 * (length // 10))
    return [
        {**turn, "created_at": (start + timedelta(hours=6 * (number // 10))).isoformat()}
        for number, turn in enumerate(islice(turns, length))
    ]
