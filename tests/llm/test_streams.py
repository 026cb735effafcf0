"""A reply in pieces, in both wire formats."""

import asyncio
import itertools
import json
import threading
import time

import pytest

from reliant import llm
from reliant.llm import Completion, ProviderError, loop, remote
from reliant.llm.sse import EventReader
from tests.support.provider import HTTP_PROVIDERS, Reply

both_formats = pytest.mark.parametrize("name", ["anthropic", "openai"])
TOO_LONG = Reply(status=400, error={"code": "context_length_exceeded", "message": "Too long"})


def stream(name="openai", seconds=30):
    return llm.stream(
        model=llm.resolve_model(name),
        system="Be brief.",
        messages=[{"role": "user", "content": "Hello"}],
        deadline=time.monotonic() + seconds,
    )


def events(*values):
    raw = "".join(f"data: {v if isinstance(v, str) else json.dumps(v)}\n\n" for v in values)
    return Reply(raw=raw, headers={"Content-Type": "text/event-stream"})


def delta(reason=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": reason}]}


@pytest.mark.parametrize("name", HTTP_PROVIDERS)
def test_the_pieces_come_and_then_the_whole_completion(provider, name):
    provider.reply(Reply("Olá, João 😀", cache_read_tokens=6, cache_write_tokens=3))
    *pieces, completion = filter(None, stream(name))
    assert pieces == ["Olá, ", "João ", "😀"]
    assert completion == Completion("Olá, João 😀", 10, 5, "stop", 6, 3)
    asks_for_usage = "stream_options" in provider.requests[0].body
    assert asks_for_usage == (name not in ("anthropic", "mistral"))


@both_formats
@pytest.mark.parametrize("finish", ["truncated", "refused"])
def test_why_the_model_stopped_is_reported(provider, name, finish):
    provider.reply(Reply("Well", finish=finish))
    assert list(stream(name))[-1].finish == finish


def test_a_refusals_words_and_a_models_reasoning_are_not_pieces(provider):
    provider.reply(
        events(delta(refusal="No"), delta("stop", refusal="."), "[DONE]"),
        Reply(pieces=["<thi", "nk>Maybe 41</th", "ink>\n\n4", "2"]),
    )
    assert list(filter(None, stream())) == [Completion("No.", 0, 0, "refused")]
    *pieces, completion = stream("local")
    assert "".join(pieces) == completion.text == "42"


@both_formats
def test_silence_gives_empty_pieces_and_closing_cancels_the_call(provider, name):
    provider.reply(Reply(pieces=["Hi", threading.Event(), "never"]))
    pieces = stream(name)
    assert next(filter(None, pieces)) == "Hi"
    assert next(pieces) == ""
    assert not provider.requests[0].hung_up.is_set()
    pieces.close()
    assert provider.requests[0].hung_up.wait(5)


def test_events_with_no_text_count_as_silence(provider):
    provider.reply(Reply(pieces=[""] * 40 + ["Hi"], trickle=0.01))
    assert next(stream()) == ""


def test_a_stream_that_was_never_read_can_be_closed(provider):
    provider.reply(Reply(pieces=[threading.Event()]))
    retry().stream(system="").close()
    assert provider.requests[0].hung_up.wait(5)


@both_formats
@pytest.mark.parametrize(
    ("breaks", "kind"), [("error", "unavailable"), ("end", "bad_reply"), ("drop", "unavailable")]
)
def test_a_stream_that_fails_or_ends_early_raises(provider, name, breaks, kind):
    go_on = threading.Event()
    provider.reply(Reply(pieces=["Half", go_on], breaks=breaks))
    pieces = stream(name)
    assert next(filter(None, pieces)) == "Half"
    go_on.set()
    with pytest.raises(ProviderError) as caught:
        list(pieces)
    assert caught.value.kind == kind


@pytest.mark.parametrize("ending", ["[DONE]", "{cut", delta("error")])
def test_no_ending_but_a_finish_reason_makes_a_completion(provider, ending):
    provider.reply(events(delta(content="Half"), ending))
    with pytest.raises(ProviderError):
        list(stream())


@both_formats
@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (Reply(status=429), "rate_limited"),
        (TOO_LONG, "context_too_long"),
        (Reply(status=307, headers={"Location": "/elsewhere"}), "rejected"),
        (Reply(raw="<html>Sign in</html>", headers={"Content-Type": "text/html"}), "bad_reply"),
        (events({"type": "error", "error": {"message": "Overloaded"}}), "unavailable"),
    ],
)
def test_a_call_that_never_began_raises_before_any_piece(provider, name, reply, kind):
    provider.reply(reply)
    with pytest.raises(ProviderError) as caught:
        stream(name)
    assert (caught.value.kind, len(provider.requests)) == (kind, 1)


def test_a_server_that_cannot_stream_gives_one_piece(provider):
    provider.reply(Reply(raw={"choices": [{"message": {"content": "All of it"}}]}))
    assert list(stream("local")) == ["All of it", Completion("All of it", 0, 0, "stop")]


@both_formats
def test_the_deadline_ends_a_stream(provider, name):
    provider.reply("warm", Reply(pieces=["Hi", threading.Event()]))
    list(stream(name))
    with pytest.raises(ProviderError) as caught:
        list(stream(name, seconds=0.4))
    assert caught.value.kind == "timeout"
    assert provider.requests[1].hung_up.wait(5)


def test_a_stream_has_a_size_limit(provider, monkeypatch):
    monkeypatch.setattr(remote, "MAX_STREAM_BYTES", 2**20)
    provider.reply(Reply(pieces=["x" * 100_000] * 11))
    with pytest.raises(ProviderError, match="over 1 MB"):
        list(stream())


def retry():
    def render(level):
        return [{"role": "user", "content": f"level {level}"}] if level < 2 else None

    return llm.Retry(llm.resolve_model("openai"), render, time.monotonic() + 30)


def test_opening_a_stream_follows_the_retry_rule_and_every_try_is_reported(provider):
    provider.reply(TOO_LONG, Reply(status=503, headers={"retry-after-ms": "1"}), "Hi")
    rule = retry()
    *_, completion = rule.stream(system="")
    assert [request.prompt for request in provider.requests] == ["level 0", "level 1", "level 1"]
    assert [
        (each.level, each.error and each.error.kind, each.completion) for each in rule.tries
    ] == [
        (0, "context_too_long", None),
        (1, "unavailable", None),
        (1, None, completion),
    ]


def test_a_stream_that_has_begun_is_not_tried_again(provider):
    provider.reply(Reply("Half", breaks="error"), "Again")
    rule = retry()
    with pytest.raises(ProviderError, match="Overloaded") as caught:
        list(rule.stream(system=""))
    assert [each.error for each in rule.tries] == [caught.value]


@pytest.mark.parametrize("status", [200, 418])
def test_raw_bytes_pass_through_unchanged(provider, status):
    raw = b": hello\r\n\r\ndata: \xff\n\n"
    provider.reply(*[Reply(raw=raw, status=status, headers={"X-Id": "7"})] * 2)
    call = ("anthropic", "/v1/messages", b'{"new": 1}', time.monotonic() + 30, {"X-Beta": "on"})
    head, chunks = remote.open_stream(*call)
    assert (head.status, head.headers["x-id"]) == (status, "7")
    assert b"".join(filter(None, chunks)) == remote.post(*call)[1] == raw
    assert [(each.body, each.headers["x-beta"]) for each in provider.requests] == [
        ({"new": 1}, "on")
    ] * 2


def test_a_source_waits_for_a_slow_reader_until_the_deadline():
    made, closed = itertools.count(), threading.Event()

    async def endless():
        try:
            while True:
                yield next(made)
                await asyncio.sleep(0)
        finally:
            closed.set()

    items = loop.Stream(endless(), time.monotonic() + 0.3, LookupError())
    assert closed.wait(5)
    assert 0 < next(made) <= loop.MAX_QUEUED
    with pytest.raises(LookupError):
        list(items)


def test_events_are_the_same_wherever_the_bytes_are_cut():
    raw = (
        ": ping\n\nevent: a\r\ndata: é\r\n\r\ndata:1\ndata: 2\n\ndata:\n\ndata: unfinished".encode()
    )
    for size in range(1, len(raw) + 1):
        reader = EventReader()
        found = [e for i in range(0, len(raw), size) for e in reader.feed(raw[i : i + size])]
        assert found == ["é".encode(), b"1\n2"]
