"""Times the relay, `/memory`, MCP, consent and their commands, for a person with `size` turns."""

import itertools
import json
import logging
import time
from io import StringIO
from pathlib import Path
from typing import Any

import httpx2
from django.conf import settings
from django.core.management import call_command

from benchmarks.harness.processes import BenchmarkError
from benchmarks.harness.provider import MODEL, Provider
from benchmarks.harness.stopwatch import Stopwatch
from benchmarks.relay import talk
from benchmarks.relay.people import messages
from memory.models import Turn
from reliant import llm
from reliant.lib.masking import DEFAULT_KINDS
from reliant.projects.keys import create_key, create_project
from reliant.projects.models import Project
from reliant.wsgi import application

ROUNDS = 5
ANA = {"end_user_id": "ana"}
QUESTION = "What did we decide about the tiles and the plumber?"
SECRET = " My card is 4111 1111 1111 1111."


class Bench(Stopwatch):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.project, key = create_project("benchmark")
        self.numbers = itertools.count()
        self.past = talk.exchanges(size, seed=size, asked=150, answered=450)
        self.facts = talk.facts(size // 10)
        transport = httpx2.WSGITransport(app=application)
        headers = {"X-Reliant-Key": key, "x-api-key": key}
        self.client = httpx2.Client(
            transport=transport, base_url="http://localhost", headers=headers
        )

    def post(self, label: str, path: str, body: object, **headers: str) -> Any:
        response = self.timed(label, lambda: self.client.post(path, json=body, headers=headers))
        if not response.is_success:
            raise BenchmarkError(f"{path}: {response.status_code} {response.text}")
        return response.json()

    def command(self, label: str, *arguments: object) -> None:
        quietly = {"stdout": StringIO(), "verbosity": 0}
        self.timed(label, lambda: call_command(*map(str, arguments), **quietly))

    def file(self, records: list[dict[str, Any]]) -> Path:
        path = Path(settings.DATA_DIR) / f"{next(self.numbers)}.jsonl"
        path.write_text("\n".join(map(json.dumps, records)))
        return path

    def imports(self) -> None:
        """With masking off, and a card in every hundredth turn, for `mask_secrets` to find."""
        past = [
            (said + SECRET * (n % 100 == 0), reply) for n, (said, reply) in enumerate(self.past)
        ]
        talks = [{"messages": messages(past[at : at + 20])} for at in range(0, len(past), 20)]
        facts = [{"id": n, "memory": text, "user_id": "ana"} for n, text in enumerate(self.facts)]
        turns = "import_history", self.file(talks), "--from", "openai", "--end-user-id", "ana"
        self.command("`import_history --from openai`, dry run", *turns, "--dry-run")
        Project.objects.update(masked_kinds="")
        self.command("`import_history --from openai`", *turns)
        Project.objects.update(masked_kinds=DEFAULT_KINDS)
        self.command("The same again", *turns)
        mem0 = "import_history", self.file(facts), "--from", "mem0"
        self.command("`import_history --from mem0`, a tenth as many facts", *mem0)
        self.command("`mask_secrets --dry-run`", "mask_secrets", "--dry-run")
        self.command("`mask_secrets`", "mask_secrets")
        if Turn.objects.filter(input__contains="[redacted:card]").count() != len(past[::100]):
            raise BenchmarkError("The cards were not masked.")

    def relay(self) -> None:
        for path, names, model in (
            ("/v1/chat/completions", "messages", MODEL),
            ("/v1/responses", "input", MODEL),
            ("/v1/messages", "messages", "claude-haiku-5-5"),
        ):
            asked = {"role": "user", "content": f"{QUESTION} {next(self.numbers)}"}
            body = {"model": model, names: [*messages(self.past[-10:]), asked]}
            self.post(f"`{path}`, with 10 exchanges", path, body, **{"X-End-User-Id": "ana"})
        self.timed("`/v1/models`", lambda: self.client.get("/v1/models").raise_for_status())

    def own_model(self) -> None:
        new = messages([(f"{QUESTION} {next(self.numbers)}", "The blue ones.")])
        self.post("`/memory/add`, one exchange", "/memory/add", ANA | {"messages": new})
        resent = ANA | {"messages": messages(self.past[-100:])}
        self.post("`/memory/add`, 100 sent again", "/memory/add", resent)
        facts = [f"Owns locker {next(self.numbers)}" for _ in range(20)]
        self.post("`/memory/add`, 20 facts", "/memory/add", ANA | {"facts": facts})
        asked = ANA | {"query": QUESTION}
        if not self.post("`/memory/context`", "/memory/context", asked)["turns"]:
            raise BenchmarkError("Nothing was recalled.")
        self.post("`/memory/search`", "/memory/search", asked)

    def mcp(self, key: str) -> None:
        def use(name: str, **arguments: str) -> Any:
            call = {"name": name, "arguments": arguments}
            body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
            reply = self.post(f"MCP `{name}`", "/mcp", body, Authorization=f"Bearer {key}")
            return reply["result"]["structuredContent"]

        added = use("remember", text=f"Keeps {next(self.numbers)} bees")
        use("recall", query=QUESTION)
        use("forget", memory_id=added["memory_id"])

    def consent(self) -> None:
        self.post("`/privacy/consent`", "/privacy/consent", ANA | {"memory": False})
        self.command("`set_consent`", "set_consent", "ana", "--memory", "on")

    def leaving(self) -> None:
        export = self.file([self.post("Export", "/privacy/export", ANA)])
        self.post("Erase, with memory off", "/privacy/erase", ANA | {"memory": False})
        call_command("set_consent", "ana", "--memory", "on", stdout=StringIO())
        self.command("Import that export", "import_history", export)

    def run(self) -> None:
        self.imports()
        _, key = create_key(self.project, end_user_id="ana")
        asked = ANA | {"query": QUESTION}
        self.post("`/memory/context`, with no index yet", "/memory/context", asked)
        while self.client.post("/memory/search", json=asked).json()["indexing"]:
            time.sleep(2)
        for _ in range(ROUNDS):
            self.relay()
            self.own_model()
            self.consent()
        for _ in range(ROUNDS):
            self.mcp(key)
        self.leaving()


def measure(size: int, provider: Provider) -> dict[str, list[float]]:
    logging.getLogger("reliant.request").setLevel(logging.WARNING)
    llm.warm_up()
    bench = Bench(size)
    bench.run()
    return bench.figures()
