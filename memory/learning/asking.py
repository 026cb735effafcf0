"""Puts learning's two questions to a model. It reads and writes no memory."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from django.utils import timezone

from memory.cutting import cut
from memory.learning import checking, extraction
from memory.learning.evidence import Claim, quoted_claims
from memory.learning.extraction import Question
from reliant import llm
from reliant.lib.text import storable
from schemas.attempts import Options, Result, generate
from schemas.causes import cause_of
from schemas.task import Task

# Each has the whole time limit of a call.
CALLS_A_PASSAGE = 2


class NoAnswer(Exception):
    """Its message quotes neither the thread nor the model."""


class Lesson(NamedTuple):
    question: Question
    # Those that passed the check.
    claims: list[Claim]
    summary: str = ""
    rejected: int = 0


def ask(
    question: Callable[[int], Question],
    model: llm.ModelRef,
    after_call: Callable[[Result, datetime], None],
) -> Lesson:
    """`after_call` gets each call's result, good or bad, and when it began."""
    small_model = model.provider == "embedded"

    def call(task: Task, render: llm.Render, name: str = "") -> tuple[Any, int]:
        began_at = timezone.now()
        result = generate(task, render, [str(model)], Options())
        after_call(result, began_at)
        if not result.answer:
            raise NoAnswer(name + cause_of(result.attempts[-1]))
        return result.answer.value, result.level

    render = partial(extraction.messages, question)
    answer, level = call(extraction.task(small_model=small_model), render)
    asked = question(level)
    claims, rejected = quoted_claims(asked, answer["facts"])
    if claims:
        task = checking.task(len(claims), small_model=small_model)
        checked, _ = call(task, llm.without_memory(checking.text(asked, claims)), "In the check, ")
        kept = checking.supported(asked, claims, checked["verdicts"])
        if kept is None:
            raise NoAnswer(f"In the check, {model} did not give each claim one verdict.")
        claims, rejected = kept, rejected + len(claims) - len(kept)
    # The same answer's summary is likely to say what was rejected.
    summary = "" if rejected else storable(answer["summary"]).strip()
    return Lesson(asked, claims, cut(summary, extraction.MAX_SUMMARY_CHARS), rejected)
