"""What the scripted provider sends, in each wire format."""

import json
from typing import Any

Json = dict[str, Any]

_USAGE = {"prompt_tokens": 700, "completion_tokens": 30, "total_tokens": 730}


def _chat(asked: Json, kind: str, **fields: Any) -> Json:
    names = {"id": "chatcmpl-scripted", "object": kind}
    return {**names, "created": 1_700_000_000, "model": asked["model"], **fields}


def chat_completion(asked: Json, reply: str) -> Json:
    message: Json = {"role": "assistant", "content": reply}
    if tools := asked.get("tools"):
        function = {"name": tools[0]["function"]["name"], "arguments": reply}
        call = {"id": "call-scripted", "type": "function", "function": function}
        message |= {"content": None, "tool_calls": [call]}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    return _chat(asked, "chat.completion", choices=[choice], usage=_USAGE)


def _event(asked: Json, **fields: Any) -> bytes:
    chunk = _chat(asked, "chat.completion.chunk", **fields)
    return f"data: {json.dumps(chunk, separators=(',', ':'))}\n\n".encode()


def chunk(asked: Json, delta: Json, finish: str | None = None) -> bytes:
    return _event(asked, choices=[{"index": 0, "delta": delta, "finish_reason": finish}])


def last_chunks(asked: Json) -> bytes:
    counted = asked.get("stream_options", {}).get("include_usage")
    usage = _event(asked, choices=[], usage=_USAGE) if counted else b""
    return chunk(asked, {}, "stop") + usage + b"data: [DONE]\n\n"


def response(asked: Json, reply: str) -> Json:
    content = [{"type": "output_text", "text": reply, "annotations": []}]
    message = {"id": "msg_scripted", "type": "message", "role": "assistant", "content": content}
    return {
        "id": "resp_scripted",
        "object": "response",
        "model": asked["model"],
        "status": "completed",
        "output": [message | {"status": "completed"}],
        "usage": {"input_tokens": 700, "output_tokens": 30, "total_tokens": 730},
    }


def message(asked: Json, reply: str) -> Json:
    return {
        "id": "msg_scripted",
        "type": "message",
        "role": "assistant",
        "model": asked["model"],
        "content": [{"type": "text", "text": reply}],
        "stop_reason": "end_turn",
        "usage": {"input_tokens": 700, "output_tokens": 30},
    }


BY_PATH = {
    "/v1/chat/completions": chat_completion,
    "/v1/responses": response,
    "/v1/messages": message,
}
