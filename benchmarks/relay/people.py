"""Gives a person a past, and lets the server learn from it."""

import json

from benchmarks.harness.product import Reliant

NEWS = "I have started rowing on Sundays."
LEARNED = "Has started rowing on Sundays."
_FACT = {"message": 1, "quote": NEWS, "text": LEARNED, "topic": "other"}
_SUMMARY = "They weighed up several plans, and asked what to do first and what each would cost."
# The scripted provider's answers to learning's two questions, each under words of its request.
LEARNING = {
    "You keep notes on a participant": json.dumps(
        {"facts": [_FACT | {"repeats": None, "replaces": []}], "summary": _SUMMARY}
    ),
    "You check notes about a participant": json.dumps(
        {"verdicts": [{"number": 1, "supported": True}]}
    ),
}
_EXCHANGES_AT_ONCE = 250
# What the server's next sweep would do, without the wait for it.
_LEARN = """
import time
from memory.learning.queue import start_due_learning
from memory.models import Learning
start_due_learning()
while Learning.objects.filter(state__in=["pending", "running"]).exists():
    time.sleep(0.1)
assert not Learning.objects.filter(state="failed").exists(), "Learning failed"
"""


def messages(exchanges: list[tuple[str, str]]) -> list[dict[str, str]]:
    return [
        {"role": role, "content": text}
        for exchange in exchanges
        for role, text in zip(("user", "assistant"), exchange, strict=True)
    ]


def add(server: Reliant, person: str, past: list[tuple[str, str]], facts: list[str]) -> None:
    for start in range(0, len(past), _EXCHANGES_AT_ONCE):
        said = messages(past[start : start + _EXCHANGES_AT_ONCE])
        server.request("POST", "/memory/add", {"end_user_id": person, "messages": said})
    server.request("POST", "/memory/add", {"end_user_id": person, "facts": facts})


def learn_what_is_due(server: Reliant) -> None:
    server.manage("shell", "--no-imports", "-c", _LEARN)
