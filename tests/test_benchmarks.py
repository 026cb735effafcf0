"""A benchmark's figures are only as good as its checks."""

import json
import os
import subprocess
import sys

import pytest

from benchmarks.__main__ import BENCHMARKS
from benchmarks.harness.load import Load, run_load
from benchmarks.harness.processes import CHECKOUT, BenchmarkError, run
from benchmarks.harness.usage import cpu_seconds
from benchmarks.relay.billing import (
    ANTHROPIC,
    OPENAI,
    Bill,
    Part,
    bill,
    marked_automatically,
    parts_of,
)
from benchmarks.workload import PROMPT, REPLY, check_history


def request_with(history, *, user=7, turn=12, reply=REPLY):
    earlier = [text for mark in history for text in (PROMPT % mark, reply)]
    return json.dumps([*earlier, PROMPT % (user, turn)])


LAST_TEN = [(7, turn) for turn in range(2, 12)]


@pytest.mark.parametrize(
    "body",
    [
        pytest.param("{}", id="no prompt"),
        pytest.param(request_with([]), id="no history"),
        pytest.param(request_with(LAST_TEN[1:]), id="too little"),
        pytest.param(request_with([(7, 1), *LAST_TEN]), id="too much"),
        pytest.param(request_with(LAST_TEN[::-1]), id="out of order"),
        pytest.param(request_with(LAST_TEN, user=8), id="another user's"),
        pytest.param(request_with(LAST_TEN, reply=""), id="no outputs"),
    ],
)
def test_only_the_users_last_ten_turns_pass_as_history(body):
    check_history([request_with(LAST_TEN)])
    with pytest.raises(BenchmarkError):
        check_history([request_with(LAST_TEN), body])


def test_failed_calls_are_counted_and_give_no_latency():
    outcomes = iter([True, False] * 5)

    async def call(session):
        if not next(outcomes):
            raise BenchmarkError("refused")

    load = run_load(call, calls=10, callers=3)

    assert len(load.latencies) == 5
    with pytest.raises(BenchmarkError, match=r"5 calls failed.*refused"):
        load.require_success()


def test_percentiles_are_by_nearest_rank():
    load = Load(latencies=list(range(200, 0, -1)))

    assert (load.percentile(50), load.percentile(99)) == (100, 198)


def test_cpu_time_includes_children_that_have_exited():
    before = cpu_seconds(os.getpid())
    burn = "import time\nwhile time.process_time() < 0.2: pass"
    subprocess.run([sys.executable, "-c", burn], check=True)

    assert cpu_seconds(os.getpid()) - before >= 0.15


def part(role, tokens, letter="x", marked=False):
    return Part(role, letter * 4 * tokens, marked)


def conversation(system=1000, marks=1):
    """Three calls, each with its last `marks` questions marked and then 500 changing tokens."""
    for turn in range(3):
        parts = [part("system", system)]
        for number in range(turn + 1):
            parts += [part("user", 50, marked=turn - number < marks), part("assistant", 250)]
        yield [*parts[:-1], part("user", 500, str(turn))]


def automatic(letters):
    for letter, parts in zip(letters, conversation(marks=0), strict=True):
        yield marked_automatically([part("system", 1000, letter), *parts[1:-1]])


@pytest.mark.parametrize(
    ("requests", "rules", "minutes", "expected"),
    [
        pytest.param(conversation(), ANTHROPIC, 1, Bill(2400, 1650, 1500), id="looks back"),
        pytest.param(conversation(), OPENAI, 1, Bill(0, 4050, 1500), id="looks only at marks"),
        pytest.param(conversation(marks=2), OPENAI, 10, Bill(2400, 1650, 1500), id="marked again"),
        pytest.param(conversation(), ANTHROPIC, 10, Bill(0, 4050, 1500), id="expired"),
        pytest.param(conversation(100, 2), OPENAI, 1, Bill(0, 0, 2850), id="too short"),
        pytest.param(automatic("aaa"), OPENAI, 1, Bill(2400, 1650, 0), id="the same system prompt"),
        pytest.param(automatic("abc"), ANTHROPIC, 1, Bill(0, 4050, 0), id="another each time"),
    ],
)
def test_a_bill_follows_the_providers_rules(requests, rules, minutes, expected):
    assert bill(requests, rules, minutes) == expected


def test_only_openai_marks_the_newest_message_unasked():
    body = {"messages": [{"role": "user", "content": "Hi"}]}
    explicit = body | {"prompt_cache_options": {"mode": "explicit"}}

    assert parts_of(body, OPENAI) == [Part("user", "Hi", marked=True)]
    assert parts_of(explicit, OPENAI) == parts_of(body, ANTHROPIC) == [Part("user", "Hi")]


def test_openai_takes_no_mark_on_a_reply():
    content = [{"text": "Hi", "prompt_cache_breakpoint": {"mode": "explicit"}}]
    body = {"messages": [{"role": "assistant", "content": content}]}
    body["prompt_cache_options"] = {"mode": "explicit"}

    assert parts_of(body, OPENAI) == [Part("assistant", "Hi")]


def benchmarks(*arguments):
    return run([sys.executable, "-m", "benchmarks", *arguments], cwd=CHECKOUT)


def test_the_command_alone_lists_the_benchmarks():
    assert set(BENCHMARKS) <= set(benchmarks().split())


# Recall is left out, because it needs conversations from elsewhere.
SMALLEST = {
    "execute": ("--peers sqlite --rounds 1 --calls 20 --callers 2 --users 2", "Reliant on SQLite"),
    "respond": ("--rounds 1 --calls 40 --callers 4", "respond, tag of 10,000"),
    "batch": ("--rounds 1", "Over the provider alone"),
    "scale": (
        "--rounds 1 --calls 20 --callers 2 --in-flight 4 --delay 1 --calls-each 1 "
        "--few-turns 40 --many-turns 80 --thread-turns 40",
        "Pool of 5",
    ),
    "relay": (
        "--rounds 1 --calls 2 --callers 2 --chunks 20 --turns 100 --streams 4 --words-only "
        "--without-litellm",
        "Reliant, 100 turns",
    ),
    "cost": ("--turns 21 --past 5", "PAL on Anthropic"),
    "masking": ("--codes 100 --chars 1000", "Tracking codes"),
    "lists": ("--size 10", "`/memory/threads`, last page"),
    "v2": ("--size 400 --only sqlite", "Learn: large store"),
    "doors": ("--size 100 --only sqlite", "Import that export"),
    "dashboard": ("--size 100 --only sqlite", "Finding an unknown id"),
    "privacy": ("--people 20 --turns 200 --their-turns 20", "Erase, s"),
    "migration": ("--tags 20", "Apply it again"),
    "backups": ("--turns 100", "Restore"),
}


@pytest.mark.benchmarks
@pytest.mark.parametrize("name", [name for name in BENCHMARKS if name != "recall"])
def test_a_benchmark_passes_its_own_checks_at_a_small_size(name):
    options, label = SMALLEST[name]

    assert label in benchmarks(name, *options.split())
