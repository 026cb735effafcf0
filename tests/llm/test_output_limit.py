"""A lowered output limit is remembered, and never cuts off a reply that had room."""

import time

import pytest

from reliant.llm import resolve_model, stream
from tests.llm.asking import ask
from tests.support.provider import Reply

LONG = "x" * 3000


@pytest.fixture
def limits(provider):
    """The limits sent to a model with a context of 4,096 tokens, of one character each.

    A prompt that is a number gets an answer of that many tokens.
    """
    sent = []

    def answer(request):
        size, limit = len(request.prompt), request.body["max_tokens"]
        sent.append(limit)
        if size + limit > 4096:
            said = (
                f"'max_tokens' is too large: {limit}. This model's maximum context length is "
                f"4096 tokens and your request has {size} input tokens."
            )
            return Reply(status=400, error=said)
        wanted = int(request.prompt) if request.prompt.isdigit() else 1
        finish = "truncated" if wanted > limit else "stop"
        return Reply("Text", finish=finish, output_tokens=min(wanted, limit))

    provider.respond_with(answer)
    return sent


def test_later_calls_to_that_model_start_with_the_lowered_limit(limits):
    for prompt in (LONG, LONG, "Hi"):
        ask("local:small", prompt)
    ask("local:small", "Hi", max_tokens=50)
    ask("local:small", "Hi")
    ask("local:other", "Hi")
    assert limits == [8192, 1096, 1096, 1096, 50, 1096, 8192, 4094]


def test_a_reply_cut_off_by_another_prompts_limit_is_asked_for_again(limits):
    ask("local:small", LONG)
    reply = ask("local:small", "2000")
    assert (reply.finish, reply.output_tokens) == ("stop", 1096 + 2000)
    assert limits[2:] == [1096, 8192, 4092]


def test_a_reply_that_has_no_more_room_is_not_paid_for_twice(limits):
    ask("local:small", "1000")
    reply = ask("local:small", "9000")
    assert (reply.finish, reply.output_tokens) == ("truncated", 4092)
    assert limits[2:] == [4092, 8192]


def test_a_stream_gets_all_the_room_that_its_prompt_leaves(limits):
    ask("local:small", LONG)
    *_, reply = stream(
        model=resolve_model("local:small"),
        messages=[{"role": "user", "content": "2000"}],
        system="",
        deadline=time.monotonic() + 60,
    )
    assert (reply.finish, limits[2:]) == ("stop", [8192, 4092])
