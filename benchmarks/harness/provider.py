"""A scripted provider in a process of its own.

It gives a set reply after a set delay, and keeps what it was sent so that a benchmark can check it.
"""

import asyncio
import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import uvloop
from aiohttp import ClientSession, web

from benchmarks.harness import replies
from benchmarks.harness.client import request
from benchmarks.harness.processes import HOST, answers, clean_environment, free_port, serving

MODEL = "gpt-6-luna"
NOW = "<now>"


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

    @property
    def anthropic_settings(self) -> dict[str, str]:
        return {"ANTHROPIC_BASE_URL": f"http://{HOST}:{self.port}", "ANTHROPIC_API_KEY": "scripted"}

    async def call(self, session: ClientSession) -> None:
        """One completion, with no server in between."""
        url = f"{self.settings['OPENAI_BASE_URL']}/chat/completions"
        async with session.post(url, json={"model": MODEL}, raise_for_status=True) as response:
            await response.read()

    def script(self, reply: str, delay: float = 0, instead: dict[str, str] | None = None) -> None:
        """`instead` has other replies, each under a text that its request holds."""
        script = {"reply": reply, "delay": delay, "instead": instead or {}}
        request(self.port, "PUT", "/script", script)

    def pace(self, words: list[str], interval: float) -> None:
        """A stream has a chunk for each word, with its `time.monotonic()` in place of `NOW`."""
        request(self.port, "PUT", "/pace", {"words": words, "interval": interval})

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
        self.delay = self.interval = 0.0
        self.words = [NOW]
        self.bodies: list[str] = []
        self.in_flight = self.most_in_flight = 0

    async def complete(self, request: web.Request) -> web.StreamResponse:
        body = (await request.read()).decode()
        self.bodies.append(body)
        asked = json.loads(body)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            await asyncio.sleep(self.delay)
            if asked.get("stream"):
                return await self.stream(request, asked)
        finally:
            self.in_flight -= 1
        reply = next((self.instead[text] for text in self.instead if text in body), self.reply)
        return web.json_response(replies.BY_PATH[request.path](asked, reply))

    async def stream(self, request: web.Request, asked: replies.Json) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        piece = replies.chunk(asked, {"content": "%b "})
        await response.write(replies.chunk(asked, {"role": "assistant", "content": ""}))
        for word in self.words:
            text = f"{time.monotonic():.6f}" if word == NOW else word
            await response.write(piece % text.encode())
            await asyncio.sleep(self.interval)
        await response.write_eof(replies.last_chunks(asked))
        return response

    async def pace(self, request: web.Request) -> web.Response:
        pace = await request.json()
        self.words, self.interval = pace["words"], pace["interval"]
        return web.Response()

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


def _serve(port: int) -> None:
    server = _Server()
    app = web.Application(client_max_size=2**24)
    for path in replies.BY_PATH:
        app.router.add_post(path, server.complete)
    app.router.add_put("/pace", server.pace)
    app.router.add_put("/script", server.script)
    app.router.add_delete("/received", server.take_received)
    app.router.add_get("/health", server.health)
    loop = uvloop.new_event_loop()
    web.run_app(app, host=HOST, port=port, backlog=4096, access_log=None, loop=loop)


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
