"""The attempt loop: ask, check, feed the errors back, move to the next model; one deadline."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from time import monotonic, sleep
from typing import Any

from django.conf import settings

from reliant import llm
from reliant.lib import sql
from schemas import judge, outages
from schemas.task import Quality, Task
from schemas.validation import UnreadableReply, parse_reply

VALID = "valid"
OUTAGES = ("unavailable", "timeout", "rate_limited", "bad_reply")
# Outcomes that the model can put right when it is told what was wrong.
REPAIRABLE = ("unreadable", "invalid", "truncated", "low_quality")

DEFAULT_ATTEMPTS = 3
MAX_KEPT_REPLY_CHARS = 8000
# While other models wait their turn, one may use this share of the time left, and pause this long.
SHARE_OF_TIME = 2 / 3
MAX_PAUSE_BEFORE_FALLBACK = 5


class Prompt:
    """The user message. One that carries memory overrides `shorten`."""

    def __init__(self, text: str) -> None:
        self.text = text

    def shorten(self) -> bool:
        """Drop part of the memory from `text`. False when there is none left to drop."""
        return False


@dataclass(slots=True)
class Options:
    attempts_per_model: int = DEFAULT_ATTEMPTS
    temperature: float | None = None
    max_tokens: int | None = None


@dataclass(slots=True)
class Attempt:
    provider: str
    model: str
    # VALID, one of REPAIRABLE, "refused", "unjudged", or the kind of a provider's error.
    outcome: str = VALID
    errors: list[str] = field(default_factory=list)
    reply: str = ""
    value: Any = None
    quality_score: float | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    latency_ms: int = 0
    provider_error: llm.ProviderError | None = None

    def fail(self, outcome: str, *errors: str) -> None:
        self.outcome, self.errors, self.value = outcome, list(errors), None


@dataclass(slots=True)
class Result:
    attempts: list[Attempt] = field(default_factory=list)
    # Why each model that came before the answer gave none.
    reasons: list[str] = field(default_factory=list)
    answer: Attempt | None = None
    used_fallback: bool = False

    @property
    def reason(self) -> str:
        return " ".join(self.reasons)


def generate(task: Task, prompt: Prompt, models: Sequence[str], options: Options) -> Result:
    """Get a valid output from the first model (`provider` or `provider:model`) that gives one."""
    sql.release_connection()
    deadline = monotonic() + settings.CALL_TIMEOUT_SECONDS
    result = Result()
    chain = list(dict.fromkeys(models))
    down = [spec for spec in chain[:-1] if outages.is_down(spec)]
    if down:
        chain = [spec for spec in chain if spec not in down] + down
        result.reasons += [f"{spec} has been failing, so it was put last." for spec in down]
    for spec in chain:
        is_last = spec == chain[-1]
        now = monotonic()
        until = deadline if is_last else now + (deadline - now) * SHARE_OF_TIME
        attempts = _try_model(task, prompt, spec, options, until, is_last=is_last)
        result.attempts += attempts
        last = attempts[-1]
        if len(chain) > 1:
            outages.record(spec, answered=last.outcome not in OUTAGES)
        if last.outcome == VALID:
            result.answer, result.used_fallback = last, spec != models[0]
            break
        count = f"{len(attempts)} attempt{'s' if len(attempts) > 1 else ''}"
        errors = "; ".join(last.errors).rstrip(".")
        result.reasons.append(f"{spec} gave no valid output in {count} ({last.outcome}): {errors}.")
    return result


def _try_model(
    task: Task, prompt: Prompt, spec: str, options: Options, deadline: float, *, is_last: bool
) -> list[Attempt]:
    try:
        model = llm.resolve_model(spec)
    except llm.ProviderError as error:
        return [Attempt(*llm.parse_model(spec), outcome=error.kind, errors=[str(error)])]
    attempts: list[Attempt] = []
    rejected: Attempt | None = None
    left = options.attempts_per_model
    longest = math.inf if is_last else MAX_PAUSE_BEFORE_FALLBACK
    while True:
        attempt = _attempt(task, prompt.text, rejected, model, options, deadline)
        attempts.append(attempt)
        if attempt.outcome == "context_too_long" and prompt.shorten():
            attempt.errors.append("Trying again with less history.")
            continue
        left -= 1
        if attempt.outcome == VALID or not left or monotonic() >= deadline:
            return attempts
        if attempt.outcome in REPAIRABLE:
            rejected = attempt
            continue
        failure = attempt.provider_error
        if failure is None:
            return attempts
        pause = llm.pause_before_retry(failure, len(attempts), deadline, longest)
        if pause is None:
            return attempts
        sleep(pause)


def _messages(task: Task, prompt: str, rejected: Attempt | None) -> list[llm.Message]:
    messages: list[llm.Message] = [*task.examples, {"role": "user", "content": prompt}]
    if rejected:
        errors = "".join(f"\n- {error}" for error in rejected.errors)
        feedback = f"That reply was rejected:{errors}\nAnswer again, with the corrected JSON only."
        # Providers refuse an empty message, and some insist that roles alternate.
        messages.append({"role": "assistant", "content": rejected.reply.strip() or "(no reply)"})
        messages.append({"role": "user", "content": feedback})
    return messages


def _attempt(
    task: Task,
    prompt: str,
    rejected: Attempt | None,
    model: llm.ModelRef,
    options: Options,
    deadline: float,
) -> Attempt:
    started = monotonic()
    attempt = Attempt(model.provider, model.name)
    try:
        completion = llm.complete(
            model=model,
            system=task.system,
            messages=_messages(task, prompt, rejected),
            deadline=deadline,
            schema=task.schema,
            max_tokens=options.max_tokens,
            temperature=options.temperature,
        )
    except llm.ProviderError as error:
        attempt.provider_error = error
        attempt.fail(error.kind, str(error))
    else:
        _check(attempt, completion, task)
    if attempt.outcome == VALID and task.quality:
        _judge(attempt, task.quality, prompt, model, options, deadline)
    attempt.latency_ms = round((monotonic() - started) * 1000)
    return attempt


def _check(attempt: Attempt, completion: llm.Completion, task: Task) -> None:
    attempt.input_tokens, attempt.output_tokens = completion.input_tokens, completion.output_tokens
    attempt.reply = completion.text[:MAX_KEPT_REPLY_CHARS]
    if completion.finish == "truncated":
        attempt.fail("truncated", "The reply was truncated at the token limit; it must be shorter.")
    elif completion.finish == "refused":
        attempt.fail("refused", "The model refused to answer.")
    else:
        try:
            attempt.value = parse_reply(completion.text)
        except UnreadableReply as error:
            attempt.fail("unreadable", str(error))
        else:
            if errors := task.validator.errors(attempt.value):
                attempt.fail("invalid", *errors)


def _judge(
    attempt: Attempt,
    quality: Quality,
    prompt: str,
    model: llm.ModelRef,
    options: Options,
    deadline: float,
) -> None:
    question = Prompt(judge.question(prompt, attempt.value, quality.criteria))
    verdicts = _try_model(
        judge.JUDGE,
        question,
        str(model),
        Options(options.attempts_per_model),
        deadline,
        is_last=True,
    )
    attempt.input_tokens += sum(verdict.input_tokens for verdict in verdicts)
    attempt.output_tokens += sum(verdict.output_tokens for verdict in verdicts)
    verdict = verdicts[-1]
    if verdict.outcome != VALID:
        # A judge with no room for the history sends the answer, too, back for less of it.
        outcome = verdict.outcome if verdict.outcome == "context_too_long" else "unjudged"
        attempt.fail(outcome, "The output's quality could not be judged.", *verdict.errors)
        return
    score = attempt.quality_score = float(verdict.value["score"])
    if score < quality.threshold:
        critique = verdict.value["critique"][:MAX_KEPT_REPLY_CHARS]
        attempt.fail("low_quality", f"Quality {score:g} is under {quality.threshold:g}: {critique}")
