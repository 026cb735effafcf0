"""The attempt loop: ask, check, feed the errors back, move to the next model; one deadline."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

from django.conf import settings

from reliant import llm
from reliant.lib import sql
from reliant.llm.types import OUTAGES
from schemas import judge, outages
from schemas.task import Quality, Task
from schemas.validation import Late, UnreadableReply

VALID = "valid"
# Outcomes that the model can put right when it is told what was wrong.
REPAIRABLE = ("unreadable", "invalid", "truncated", "low_quality")

DEFAULT_ATTEMPTS = 3
MAX_KEPT_REPLY_CHARS = 8000
# While other models wait their turn, one may use this share of the time left, and pause this long.
SHARE_OF_TIME = 2 / 3
MAX_PAUSE_BEFORE_FALLBACK = 5


@dataclass(slots=True)
class Options:
    attempts_per_model: int = DEFAULT_ATTEMPTS
    temperature: float | None = None
    max_tokens: int | None = None
    reasoning_effort: str | None = None


@dataclass(slots=True)
class Attempt:
    provider: str
    model: str
    # VALID, one of REPAIRABLE, "refused", "unchecked", "unjudged", or a provider error's kind.
    outcome: str = VALID
    errors: list[str] = field(default_factory=list)
    reply: str = ""
    value: Any = None
    quality_score: float | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    latency_ms: int = 0
    # How many times the prompt's memory had been halved.
    level: int = 0
    provider_error: llm.ProviderError | None = None

    def spend(self, spent: "llm.Completion | Attempt") -> None:
        self.input_tokens += spent.input_tokens
        self.output_tokens += spent.output_tokens
        self.cache_read_tokens += spent.cache_read_tokens
        self.cache_write_tokens += spent.cache_write_tokens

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

    @property
    def tokens(self) -> int:
        return sum(each.input_tokens + each.output_tokens for each in self.attempts)

    @property
    def level(self) -> int:
        """The level of the prompt that got the answer, or else of the last one sent."""
        return self.attempts[-1].level


def text_attempts(retry: llm.Retry) -> list[Attempt]:
    """The tries at a reply in plain text, which has no schema to fail."""
    attempts = []
    for each in retry.tries:
        attempt = Attempt(retry.model.provider, retry.model.name, latency_ms=each.latency_ms)
        if (completion := each.completion) is None:
            attempt.outcome = each.error.kind if each.error else "cancelled"
            attempt.provider_error = each.error
        else:
            attempt.spend(completion)
            if completion.finish == "refused":
                attempt.outcome = "refused"
            elif not completion.text.strip():
                attempt.outcome = "empty"
        attempts.append(attempt)
    return attempts


def generate(task: Task, render: llm.Render, models: Sequence[str], options: Options) -> Result:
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
        attempts = _try_model(task, render, spec, options, until, is_last=is_last)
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
    task: Task, render: llm.Render, spec: str, options: Options, deadline: float, *, is_last: bool
) -> list[Attempt]:
    try:
        model = llm.resolve_model(spec)
    except llm.ProviderError as error:
        return [Attempt(*llm.parse_model(spec), outcome=error.kind, errors=[str(error)])]
    attempts: list[Attempt] = []
    rejected: Attempt | None = None
    retry = llm.Retry(
        model,
        render,
        deadline,
        max_tries=options.attempts_per_model,
        max_pause=math.inf if is_last else MAX_PAUSE_BEFORE_FALLBACK,
    )
    while True:
        attempt = _attempt(task, retry, rejected, options)
        attempts.append(attempt)
        if attempt.outcome in REPAIRABLE:
            rejected = attempt
        elif attempt.provider_error is None:
            return attempts
        if not retry.again(attempt.provider_error):
            return attempts
        if retry.level > attempt.level:
            attempt.errors.append("Trying again with less history.")


def _messages(
    task: Task, prompt: Sequence[llm.Message], rejected: Attempt | None
) -> list[llm.Message]:
    messages = [*task.examples, *prompt]
    if rejected:
        errors = "".join(f"\n- {error}" for error in rejected.errors)
        feedback = f"That reply was rejected:{errors}\nAnswer again, with the corrected JSON only."
        # Providers refuse an empty message, and some insist that roles alternate.
        messages.append({"role": "assistant", "content": rejected.reply.strip() or "(no reply)"})
        messages.append({"role": "user", "content": feedback})
    return messages


def _attempt(task: Task, retry: llm.Retry, rejected: Attempt | None, options: Options) -> Attempt:
    started = monotonic()
    attempt = Attempt(retry.model.provider, retry.model.name, level=retry.level)
    try:
        completion = retry.complete_once(
            _messages(task, retry.messages, rejected),
            system=task.system,
            schema=task.schema,
            max_tokens=options.max_tokens,
            temperature=options.temperature,
            reasoning_effort=options.reasoning_effort,
        )
    except llm.ProviderError as error:
        attempt.provider_error = error
        attempt.fail(error.kind, str(error))
    else:
        _check(attempt, completion, task, retry.deadline)
    if attempt.outcome == VALID and task.quality:
        _judge(attempt, task.quality, retry, options)
    attempt.latency_ms = round((monotonic() - started) * 1000)
    return attempt


def _check(attempt: Attempt, completion: llm.Completion, task: Task, deadline: float) -> None:
    attempt.spend(completion)
    attempt.reply = completion.text[:MAX_KEPT_REPLY_CHARS]
    if completion.truncated_by_thinking:
        attempt.fail(
            "truncated",
            "The reply was truncated because thinking used up the token limit. It needs a lower "
            "options.reasoning_effort or a higher options.max_tokens.",
        )
    elif completion.finish == "truncated":
        attempt.fail("truncated", "The reply was truncated at the token limit; it must be shorter.")
    elif completion.finish == "refused":
        attempt.fail("refused", "The model refused to answer.")
    else:
        try:
            attempt.value, errors = task.read(completion.text, deadline)
        except UnreadableReply as error:
            attempt.fail("unreadable", str(error))
        except Late:
            # Not "timeout", which would count against the model.
            attempt.fail("unchecked", "The deadline passed before the output could be validated.")
        else:
            if errors:
                attempt.fail("invalid", *errors)


def _judge(attempt: Attempt, quality: Quality, retry: llm.Retry, options: Options) -> None:
    question = judge.question(retry.messages[-1]["content"], attempt.value, quality.criteria)
    verdicts = _try_model(
        judge.JUDGE,
        llm.without_memory(question),
        str(retry.model),
        Options(options.attempts_per_model, reasoning_effort=options.reasoning_effort),
        retry.deadline,
        is_last=True,
    )
    for verdict in verdicts:
        attempt.spend(verdict)
    verdict = verdicts[-1]
    if verdict.outcome != VALID:
        outcome = "unjudged"
        if verdict.outcome == "context_too_long":
            # A judge with no room for the history sends the answer, too, back for less of it.
            outcome, attempt.provider_error = verdict.outcome, verdict.provider_error
        attempt.fail(outcome, "The output's quality could not be judged.", *verdict.errors)
        return
    score = attempt.quality_score = float(verdict.value["score"])
    if score < quality.threshold:
        critique = verdict.value["critique"][:MAX_KEPT_REPLY_CHARS]
        attempt.fail("low_quality", f"Quality {score:g} is under {quality.threshold:g}: {critique}")
