"""Answers a text-only chat completion with the embedded model, as a provider would."""

import time
from collections.abc import Generator
from contextlib import closing
from typing import Any

from memory.message_text import objects, text_of
from reliant import llm
from reliant.lib import jsontext
from reliant.lib.ids import new_id
from reliant.llm.sse import event
from reliant.projects.errors import Invalid
from reliant.relay.dialect import Json

_TEXT_ONLY = "The embedded model only chats in text. Leave this out, or name another model."
_FINISH = {"stop": "stop", "truncated": "length", "refused": "content_filter"}


def check(body: Json) -> None:
    usual: Json = {"response_format": {"type": "text"}, "n": 1, "modalities": ["text"]}
    for name in ("tools", "functions", "audio", "stop", *usual):
        if body.get(name) and body[name] != usual.get(name):
            raise Invalid(name, _TEXT_ONLY)
    for at, message in enumerate(body["messages"]):
        parts = objects(message.get("content"))
        known = message.get("role") in ("system", "developer", "user", "assistant")
        if not known or any(part.get("type") != "text" for part in parts):
            raise Invalid(f"messages[{at}]", _TEXT_ONLY)
    for name in ("max_tokens", "max_completion_tokens"):
        if (limit := body.get(name)) is not None and not (type(limit) is int and 0 < limit < 2**31):
            raise Invalid(name, "Must be a whole number above 0.")
    heat = body.get("temperature") or 0
    if not (isinstance(heat, int | float) and 0 <= heat <= 2):
        raise Invalid("temperature", "Must be a number from 0 to 2.")


def answer(body: Json, model: llm.ModelRef, deadline: float) -> Generator[bytes]:
    """The reply's body: events if the request asks for a stream."""
    said = [
        {"role": each["role"], "content": text_of(each.get("content"))} for each in body["messages"]
    ]
    turns = [each for each in said if each["role"] in ("user", "assistant")]
    options: dict[str, Any] = {
        "model": model,
        "system": "\n\n".join(each["content"] for each in said if each not in turns),
        "messages": turns,
        "max_tokens": body.get("max_completion_tokens") or body.get("max_tokens"),
        "temperature": body.get("temperature"),
        "deadline": deadline,
    }
    reply: Json = {"id": new_id("chatcmpl-"), "created": int(time.time()), "model": str(model)}
    if body.get("stream"):
        return _events(reply | {"object": "chat.completion.chunk"}, llm.stream(**options))
    completion = llm.complete(**options)
    message = {"role": "assistant", "content": completion.text}
    choice = {"index": 0, "message": message, "finish_reason": _FINISH[completion.finish]}
    reply |= {"object": "chat.completion", "choices": [choice], "usage": _usage(completion)}
    return (part for part in [jsontext.dumps(reply).encode()])


def _events(reply: Json, pieces: llm.Pieces) -> Generator[bytes]:
    def chunk(delta: Json, reason: str | None = None) -> bytes:
        return event(reply | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]})

    with closing(pieces):
        yield chunk({"role": "assistant", "content": ""})
        for piece in pieces:
            if isinstance(piece, str):
                yield chunk({"content": piece}) if piece else b""
            else:
                yield chunk({}, _FINISH[piece.finish])
                yield event(reply | {"choices": [], "usage": _usage(piece)})
    yield b"data: [DONE]\n\n"


def _usage(completion: llm.Completion) -> Json:
    asked, written = completion.input_tokens, completion.output_tokens
    return {"prompt_tokens": asked, "completion_tokens": written, "total_tokens": asked + written}
