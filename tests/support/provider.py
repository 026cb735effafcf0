"""A provider on loopback that answers as a test tells it to, in any of the wire formats."""

import json
import re
import select
import socket
import sys
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from django.db import connections

from tests.support import meanings

HTTP_PROVIDERS = ("anthropic", "openai", "gemini", "groq", "mistral", "local")

ANTHROPIC_FINISH = {"stop": "end_turn", "truncated": "max_tokens", "refused": "refusal"}
OPENAI_FINISH = {"truncated": "length", "refused": "content_filter"}


@dataclass
class Reply:
    text: str = ""
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    # "stop", "truncated" or "refused"; anything else goes on the wire as it is.
    finish: str = "stop"
    # Seconds before the answer.
    delay: float = 0
    # With an error status: the message, or the whole error object.
    error: str | dict | None = None
    # The whole body instead: bytes, text or a JSON value.
    raw: Any = None
    # Seconds between the bytes of the body, or between the events of a stream.
    trickle: float = 0
    # The answer waits until this is set.
    hold: threading.Event | None = None
    input_tokens: int = 10
    output_tokens: int = 5
    # Of the input tokens, and then of the output tokens.
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    # The pieces of a stream, if not the text's words. At an Event, it waits until that is set.
    pieces: list | None = None
    # How a stream fails after its pieces: "error" (an event), "end" (cleanly) or "drop".
    breaks: str | None = None
    # Tools to call after the text, as (name, arguments).
    calls: list = field(default_factory=list)
    # A signed thinking block comes first, in Anthropic's format.
    thinking: str = ""

    def streams_for(self, request):
        plain = self.raw is None and self.status < 300 and self.error is None
        return plain and bool(request.body.get("stream"))

    def events(self, request):
        """A stream's events as text, among the Events that it waits for."""
        anthropic = request.provider == "anthropic"
        named = anthropic or request.is_responses
        parts = self._response_events if request.is_responses else self._chunks
        opening, piece, closing = (self._anthropic_events if anthropic else parts)(request)
        pieces = re.findall(r"\S+\s*|\s+", self.text) if self.pieces is None else self.pieces
        if self.breaks:
            error = {
                "type": "error",
                "error": {"type": "overloaded_error", "message": "Overloaded"},
            }
            closing = [error] if self.breaks == "error" else []
        middle = [piece(each) if isinstance(each, str) else each for each in pieces]
        for event in (*opening, *middle, *closing):
            if isinstance(event, dict):
                name = f"event: {event['type']}\n" if named else ""
                event = f"{name}data: {json.dumps(event)}\n\n"
            yield event

    def _anthropic_events(self, request):
        whole = self._anthropic_message(request.model)
        usage = whole["usage"]
        message = whole | {
            "content": [],
            "stop_reason": None,
            "usage": usage | {"output_tokens": 1},
        }
        opening = [
            {"type": "message_start", "message": message},
            {
                "type": "content_block_start",
                "index": 0,
                "content_block": {"type": "text", "text": ""},
            },
            {"type": "ping"},
        ]
        others = []
        blocks = [block for block in whole["content"] if block["type"] != "text"]
        for index, block in enumerate(blocks, 1):
            others.append({"type": "content_block_start", "index": index, "content_block": block})
            if block["type"] == "tool_use":
                others[-1]["content_block"] = block | {"input": {}}
                delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
                others.append({"type": "content_block_delta", "index": index, "delta": delta})
            others.append({"type": "content_block_stop", "index": index})
        closing = [
            {"type": "content_block_stop", "index": 0},
            *others,
            {
                "type": "message_delta",
                "delta": {"stop_reason": whole["stop_reason"], "stop_sequence": None},
                "usage": {"input_tokens": None, "output_tokens": self.output_tokens},
            },
            {"type": "message_stop"},
        ]

        def piece(text):
            delta = {"type": "text_delta", "text": text}
            return {"type": "content_block_delta", "index": 0, "delta": delta}

        return opening, piece, closing

    def _chunks(self, request):
        whole = self._chat_completion(request.model) | {"object": "chat.completion.chunk"}

        def chunk(delta, reason=None):
            choice = {"index": 0, "delta": delta, "finish_reason": reason}
            return whole | {"choices": [choice], "usage": None}

        closing = [chunk({}, whole["choices"][0]["finish_reason"])]
        for index, call in enumerate(whole["choices"][0]["message"].get("tool_calls", ())):
            first = call | {"index": index, "function": call["function"] | {"arguments": ""}}
            rest = {"index": index, "function": {"arguments": call["function"]["arguments"]}}
            closing[-1:-1] = [chunk({"tool_calls": [first]}), chunk({"tool_calls": [rest]})]
        if request.provider == "mistral":
            closing[-1]["usage"] = whole["usage"]
        elif request.body.get("stream_options", {}).get("include_usage"):
            closing.append(whole | {"choices": []})
        opening = [chunk({"role": "assistant", "content": ""})]
        return opening, lambda text: chunk({"content": text}), [*closing, "data: [DONE]\n\n"]

    def _response_events(self, request):
        whole = self._response(request.model)
        message, *calls = whole["output"]
        where = {"item_id": message["id"], "output_index": 0, "content_index": 0}
        begun = whole | {"status": "in_progress", "output": [], "usage": None}
        empty = message["content"][0] | {"text": ""}

        def item(stage, index, value):
            return {"type": f"response.output_item.{stage}", "output_index": index, "item": value}

        opening = [
            {"type": "response.created", "response": begun},
            item("added", 0, message | {"content": []}),
            {"type": "response.content_part.added", **where, "part": empty},
        ]
        closing = [item("done", 0, message)]
        for index, call in enumerate(calls, 1):
            closing += [item("added", index, call), item("done", index, call)]
        closing.append({"type": f"response.{whole['status']}", "response": whole})
        delta = {"type": "response.output_text.delta", **where, "logprobs": []}
        return opening, lambda text: delta | {"delta": text}, closing

    def _response(self, model):
        text = {"type": "output_text", "text": self.text, "annotations": []}
        message = {"id": "msg_1", "type": "message", "role": "assistant", "content": [text]}
        calls = [
            {"type": "function_call", "id": f"fc_{n}", "call_id": f"call_{n}", **function}
            for n, function in enumerate(self._functions())
        ]
        reason = {"truncated": "max_output_tokens", "refused": "content_filter"}.get(self.finish)
        return {
            "id": "resp_1",
            "object": "response",
            "created_at": 0,
            "model": model,
            "status": "incomplete" if reason else "completed",
            "error": None,
            "incomplete_details": reason and {"reason": reason},
            "output": [each | {"status": "completed"} for each in (message, *calls)],
            "usage": {
                "input_tokens": self.input_tokens,
                "output_tokens": self.output_tokens,
                "total_tokens": self.input_tokens + self.output_tokens,
                "input_tokens_details": {
                    "cached_tokens": self.cache_read_tokens,
                    "cache_write_tokens": self.cache_write_tokens,
                },
                "output_tokens_details": {"reasoning_tokens": self.reasoning_tokens},
            },
        }

    def _functions(self):
        return [{"name": name, "arguments": json.dumps(given)} for name, given in self.calls]

    def body(self, request):
        if self.raw is not None:
            body = self.raw
        elif self.status >= 300 or self.error is not None:
            body = self._error(request.provider)
        elif request.provider == "anthropic":
            body = self._anthropic_message(request.model)
        elif request.is_responses:
            body = self._response(request.model)
        else:
            body = self._chat_completion(request.model)
        if isinstance(body, bytes):
            return body
        return (body if isinstance(body, str) else json.dumps(body)).encode()

    def _error(self, provider):
        error = self.error
        if not isinstance(error, dict):
            error = {"type": "api_error", "message": error or self.text or "Scripted failure"}
        if provider == "anthropic":
            return {"type": "error", "error": error}
        return [{"error": error}] if provider == "gemini" else {"error": error}

    def _anthropic_message(self, model):
        thought = {"type": "thinking", "thinking": self.thinking, "signature": "signed"}
        calls = [
            {"type": "tool_use", "id": f"call_{n}", "name": name, "input": given}
            for n, (name, given) in enumerate(self.calls)
        ]
        text = {"type": "text", "text": self.text}
        return {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": [*([thought] if self.thinking else []), text, *calls],
            "stop_reason": "tool_use" if calls else ANTHROPIC_FINISH.get(self.finish, self.finish),
            "usage": {
                "input_tokens": self.input_tokens
                - self.cache_read_tokens
                - self.cache_write_tokens,
                "cache_read_input_tokens": self.cache_read_tokens,
                "cache_creation_input_tokens": self.cache_write_tokens,
                "output_tokens": self.output_tokens,
                "output_tokens_details": {"thinking_tokens": self.reasoning_tokens},
            },
        }

    def _chat_completion(self, model):
        choice = {
            "index": 0,
            "message": {"role": "assistant", "content": self.text},
            "finish_reason": OPENAI_FINISH.get(self.finish, self.finish),
        }
        if self.calls:
            choice["finish_reason"] = "tool_calls"
            choice["message"]["tool_calls"] = [
                {"id": f"call_{n}", "type": "function", "function": function}
                for n, function in enumerate(self._functions())
            ]
        return {
            "id": "chatcmpl-1",
            "object": "chat.completion",
            "created": 0,
            "model": model,
            "choices": [choice],
            "usage": {
                "prompt_tokens": self.input_tokens,
                "completion_tokens": self.output_tokens,
                "total_tokens": self.input_tokens + self.output_tokens,
                "prompt_tokens_details": {
                    "cached_tokens": self.cache_read_tokens,
                    "cache_write_tokens": self.cache_write_tokens,
                },
                "completion_tokens_details": {"reasoning_tokens": self.reasoning_tokens},
            },
        }


def _text(content):
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


@dataclass
class Request:
    provider: str
    path: str
    # Names are in lower case.
    headers: dict[str, str]
    body: dict
    # Set when the caller hangs up in the middle of a stream, or while its reply is held.
    hung_up: threading.Event = field(default_factory=threading.Event)

    @property
    def model(self):
        return self.body["model"]

    @property
    def is_responses(self):
        return self.path.endswith("/responses")

    @property
    def items(self):
        """The messages as they were sent, with any tool traffic."""
        items = self.body["input" if self.is_responses else "messages"]
        return [{"role": "user", "content": items}] if isinstance(items, str) else items

    @property
    def system(self):
        if "instructions" in self.body:
            return self.body["instructions"]
        first = self.items[0]
        return _text(first["content"] if first["role"] == "system" else self.body.get("system", ""))

    @property
    def messages(self):
        """The user's and the assistant's turns, each with its parts joined."""
        turns = [message for message in self.items if message.get("role", "system") != "system"]
        return [turn | {"content": _text(turn.get("content") or "")} for turn in turns]

    @property
    def cache_marks(self):
        """The text of each part that is marked as the end of a prefix to cache."""
        contents = [self.body.get("system"), *(each.get("content") for each in self.items)]
        mark = "cache_control" if self.provider == "anthropic" else "prompt_cache_breakpoint"
        parts = [part for content in contents if isinstance(content, list) for part in content]
        return [part.get("text", part["type"]) for part in parts if mark in part]

    @property
    def prompt(self):
        """The last user message."""
        return [message for message in self.messages if message["role"] == "user"][-1]["content"]

    @property
    def native_schema(self):
        """The schema given to the provider's structured output, if any."""
        if "output_config" in self.body:
            return self.body["output_config"].get("format", {}).get("schema")
        return self.body.get("response_format", {}).get("json_schema", {}).get("schema")

    @property
    def text(self):
        """Everything the model was shown, the native schema included."""
        parts = [self.system, *(message["content"] for message in self.messages)]
        if self.native_schema:
            parts.append(json.dumps(self.native_schema, ensure_ascii=False))
        return "\n".join(parts)


class ScriptedProvider:
    def __init__(self):
        self.requests = []
        # Every text that was sent to be embedded. Those requests are not among the others.
        self.embedded = []
        self._embedder = None
        self._queue = deque()
        self._responder = None
        self._changed = threading.Condition()
        # Set to let go of every reply that is still waiting.
        self._abandoned = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.script = self
        self.base_url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def settings(self):
        """A fresh value for settings.LLM_PROVIDERS."""
        return {
            name: {
                "api_key": f"sk-{name[::-1]}-7Qx2Lm9Vt4Rb8Zk1",
                "base_url": f"{self.base_url}/{name}",
                "default_model": "test-model",
            }
            for name in HTTP_PROVIDERS
        } | {"embedded": {"api_key": "", "base_url": "", "default_model": ""}}

    @property
    def environ(self):
        return {
            f"{name}_{setting}".upper(): value
            for name in HTTP_PROVIDERS
            for setting, value in self.settings[name].items()
        }

    def reply(self, *replies):
        """Queue answers: each a Reply, the model's text, or a JSON value for it to write."""
        self._queue.extend(replies)

    def respond_with(self, responder):
        """Answer with `responder(request)` whenever the queue is empty."""
        self._responder = responder

    def embed_with(self, embedder):
        """`embedder(texts)` gives a Reply, or None for the usual vectors."""
        self._embedder = embedder

    def embeddings(self, texts):
        self.embedded += texts
        data = [{"index": n, "embedding": meanings.vector(text)} for n, text in enumerate(texts)]
        reply = self._embedder and self._embedder(texts)
        return reply or Reply(raw={"data": data[::-1]}), self._abandoned

    def wait_for_requests(self, count, timeout=30):
        with self._changed:
            arrived = self._changed.wait_for(lambda: len(self.requests) >= count, timeout)
        assert arrived, f"{len(self.requests)} of {count} requests reached the provider"
        return self.requests

    def reset(self):
        with self._changed:
            self._abandoned.set()
            self._abandoned = threading.Event()
            self._queue.clear()
            self._responder = None
            self.requests.clear()
            self.embedded.clear()
            self._embedder = None

    def close(self):
        self.reset()
        self._server.shutdown()
        self._server.server_close()

    def answer(self, request):
        """The reply to a request, and the event that cuts its waiting short."""
        with self._changed:
            self.requests.append(request)
            self._changed.notify_all()
            responder, abandoned = self._responder, self._abandoned
            queued = [self._queue.popleft()] if self._queue else []
        if queued:
            [reply] = queued
        elif responder:
            try:
                reply = responder(request)
            finally:
                # It may use the database, and this thread would end with one of the pool's few.
                connections.close_all()
        else:
            reply = Reply(status=500, error="The test scripted no reply")
        if not isinstance(reply, Reply):
            reply = Reply(
                reply if isinstance(reply, str) else json.dumps(reply, ensure_ascii=False)
            )
        return reply, abandoned


class _Server(ThreadingHTTPServer):
    request_queue_size = socket.SOMAXCONN

    def handle_error(self, request, client_address):
        # A client that has reached its deadline hangs up.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        _, provider, route = self.path.split("/", 2)
        expected = "v1/messages" if provider == "anthropic" else "chat/completions"
        responses = route == "responses" and provider in ("openai", "groq", "local")
        if route not in (expected, "embeddings") and not responses:
            self.send_error(404)
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(provider, self.path, headers, body)
        if route == "embeddings":
            reply, abandoned = self.server.script.embeddings(body["input"])
        else:
            reply, abandoned = self.server.script.answer(request)

        while reply.hold and not reply.hold.wait(0.5) and not abandoned.is_set():
            if select.select([self.connection], [], [], 0)[0]:
                request.hung_up.set()
        abandoned.wait(reply.delay)
        if reply.streams_for(request):
            try:
                self._stream(reply, request, abandoned)
            except ConnectionError:
                request.hung_up.set()
                raise
        else:
            self._send(reply, reply.body(request), abandoned)

    def _stream(self, reply, request, abandoned):
        self.send_response(200)
        headers = {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"}
        for name, value in (headers | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        for event in reply.events(request):
            if isinstance(event, str):
                data = event.encode()
                self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
                abandoned.wait(reply.trickle)
                continue
            while not event.wait(0.02) and not abandoned.is_set():
                # The caller has nothing more to send, so what there is to read is its goodbye.
                if select.select([self.connection], [], [], 0)[0]:
                    raise ConnectionResetError
        if reply.breaks == "drop":
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")

    def _send(self, reply, content, abandoned):
        self.send_response(reply.status)
        headers = {"Content-Type": "application/json", "Content-Length": len(content)}
        for name, value in (headers | reply.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if reply.trickle:
            for byte in content:
                self.wfile.write(bytes([byte]))
                abandoned.wait(reply.trickle)
        else:
            self.wfile.write(content)

    def log_message(self, format, *args):
        pass
