"""A scripted OpenAI-compatible provider in a process of its own.

It gives a set reply after a set delay, and keeps what it was sent so that a benchmark can check it.
"""

import asyncio
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import uvloop
from aiohttp import ClientSession, web

from benchmarks.harness.client import request
from benchmarks.harness.processes import HOST, answers, clean_environment, free_port, serving

MODEL = "gpt-6-luna"


@dataclass(frozen=True)
class Received:
    bodies: list[str]
    most_in_flight: int


@dataclass(frozen=True)
class Provider:
    port: int

    @property
    def settings(self) -> dict[str, str]:
        """The environment that points an OpenAI client here."""
        return {"OPENAI_BASE_URL": f"http://{HOST}:{self.port}/v1", "OPENAI_API_KEY": "scripted"}

    async def call(self, session: ClientSession) -> None:
        """One completion, with no server in between."""
        url = f"{self.settings['OPENAI_BASE_URL']}/chat/completions"
        async with session.post(url, json={"model": MODEL}, raise_for_status=True) as response:
            await response.read()

    def script(self, reply: str, delay: float = 0, instead: dict[str, str] | None = None) -> None:
        """`instead` has other replies, each under a text that its request holds."""
        script = {"reply": reply, "delay": delay, "instead": instead or {}}
        request(self.port, "PUT", "/script", script)

    def take_received(self) -> Received:
        """What has arrived since this was last asked."""
        return Received(**request(self.port, "DELETE", "/received"))


@contextmanager
def start_provider(reply: str, delay: float = 0) -> Iterator[Provider]:
    provider = Provider(free_port())
    command = [sys.executable, "-m", __name__, str(provider.port)]
    with serving(command, env=clean_environment(), ready=answers(provider.port)):
        provider.script(reply, delay)
        yield provider


class _Server:
    def __init__(self) -> None:
        self.reply = ""
        self.instead: dict[str, str] = {}
        self.delay = 0.0
        self.bodies: list[str] = []
        self.in_flight = self.most_in_flight = 0

    async def complete(self, request: web.Request) -> web.Response:
        body = (await request.read()).decode()
        self.bodies.append(body)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        await asyncio.sleep(self.delay)
        self.in_flight -= 1
        reply = next((self.instead[text] for text in self.instead if text in body), self.reply)
        return web.json_response(_completion(json.loads(body), reply))

    async def script(self, request: web.Request) -> web.Response:
        script = await request.json()
        self.reply, self.delay, self.instead = script["reply"], script["delay"], script["instead"]
        return web.Response()

    async def take_received(self, request: web.Request) -> web.Response:
        received = {"bodies": self.bodies, "most_in_flight": self.most_in_flight}
        self.bodies, self.most_in_flight = [], 0
        return web.json_response(received)

    async def health(self, request: web.Request) -> web.Response:
        return web.Response()


def _completion(asked: dict[str, Any], reply: str) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": reply}
    if tools := asked.get("tools"):
        function = {"name": tools[0]["function"]["name"], "arguments": reply}
        call = {"id": "call-scripted", "type": "function", "function": function}
        message |= {"content": None, "tool_calls": [call]}
    return {
        "id": "chatcmpl-scripted",
        "object": "chat.completion",
        "created": 1_700_000_000,
        "model": asked["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 700, "completion_tokens": 30, "total_tokens": 730},
    }


def _serve(port: int) -> None:
    server = _Server()
    app = web.Application(client_max_size=2**24)
    app.router.add_post("/v1/chat/completions", server.complete)
    app.router.add_put("/script", server.script)
    app.router.add_delete("/received", server.take_received)
    app.router.add_get("/health", server.health)
    loop = uvloop.new_event_loop()
    web.run_app(app, host=HOST, port=port, backlog=4096, access_log=None, loop=loop)


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
