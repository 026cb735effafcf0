"""Reliant and mem0, each able to take a thread and search it."""

import json
import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

import aiohttp
from platformdirs import user_cache_path

from benchmarks.harness.load import run_load
from benchmarks.harness.postgres import Postgres, query_value
from benchmarks.harness.processes import (
    CHECKOUT,
    HOST,
    BenchmarkError,
    clean_environment,
    run,
    scratch_folder,
)
from benchmarks.harness.product import MANAGE, Reliant, environment
from benchmarks.harness.provider import MODEL, Provider
from benchmarks.harness.venvs import cached_venv
from benchmarks.recall_data import Turn

SCHEMA = "chat"
DEFINITION = {"type": "object", "properties": {"reply": {"type": "string"}}, "required": ["reply"]}
TURNS_A_REQUEST = 1000
PEERS = CHECKOUT / "benchmarks" / "peers"
CACHE = user_cache_path("reliant") / "benchmarks"
SPACY_MODEL = CACHE / "spacy_model"
HAS_PGVECTOR = "SELECT count(*) FROM pg_available_extensions WHERE name = 'vector'"
# What a download of the embedding model may need.
DOWNLOAD_SETTINGS = ("HF_", "SSL_CERT_", "REQUESTS_CA_BUNDLE", "HTTPS_PROXY", "NO_PROXY")


class Query(NamedTuple):
    thread: str
    text: str


class Answer(NamedTuple):
    # The turns' positions in their thread, best first.
    ranking: list[int]
    seconds: float


class Searcher(Protocol):
    @property
    def pid(self) -> int: ...

    def add(self, thread: str, turns: Sequence[Turn]) -> None: ...

    def wait_until_indexed(self, thread: str) -> None: ...

    def search(self, queries: Sequence[Query], limit: int) -> list[Answer]: ...


class ReliantSearcher:
    def __init__(self, server: Reliant) -> None:
        self.server, self.pid = server, server.pid
        self._positions: dict[str, dict[str, int]] = {}
        self._ids: dict[str, str] = {}
        schema = {"name": SCHEMA, "slug": SCHEMA, "definition": DEFINITION, "memory_enabled": True}
        server.request("POST", "/schemas", schema)

    def add(self, thread: str, turns: Sequence[Turn]) -> None:
        for start in range(0, len(turns), TURNS_A_REQUEST):
            body = {**_names(thread), "turns": turns[start : start + TURNS_A_REQUEST]}
            thread_id = self.server.request("POST", "/memory/import", body)["conversation_id"]
        ids: list[str] = []
        while page := self.server.request(
            "GET", f"/memory/threads/{thread_id}/turns?limit=100&page={len(ids) // 100 + 1}"
        )["turns"][len(ids) % 100 :]:
            ids += [turn["turn_id"] for turn in page]
        if len(ids) != len(turns):
            raise BenchmarkError(f"{len(ids)} of {len(turns)} turns were imported")
        # Ids rise in the order given, whatever the dates.
        self._positions[thread] = {each: n for n, each in enumerate(sorted(ids, key=int))}
        self._ids[thread] = thread_id

    def delete_first_turn(self, thread: str) -> None:
        turn_id = next(iter(self._positions[thread]))
        self.server.request("DELETE", f"/memory/threads/{self._ids[thread]}/turns/{turn_id}")

    def wait_until_indexed(self, thread: str) -> None:
        body = {**_names(thread), "query": "hello"}
        while self.server.request("POST", "/memory/search", body)["indexing"]:
            time.sleep(0.5)

    def import_people(self, turns: Sequence[Turn], turns_each: int) -> float:
        """Share the turns among new people with `import_history`, and return its seconds."""
        people = max(1, len(turns) // turns_each)
        with scratch_folder() as folder:
            path = folder / "history.jsonl"
            with path.open("w") as file:
                for number, turn in enumerate(turns):
                    print(json.dumps({**_names(f"other_{number % people}"), **turn}), file=file)
            started = time.perf_counter()
            report = self.server.manage("import_history", str(path))
        if f"Imported {len(turns):,} turns" not in report:
            raise BenchmarkError(report)
        return time.perf_counter() - started

    def search(self, queries: Sequence[Query], limit: int) -> list[Answer]:
        bodies = [{**_names(thread), "query": text, "limit": limit} for thread, text in queries]
        replies, seconds = self._post_each("/memory/search", bodies)
        return [
            Answer([self._positions[query.thread][r["turn_id"]] for r in reply["results"]], time)
            for query, reply, time in zip(queries, replies, seconds, strict=True)
        ]

    def execute(self, queries: Sequence[Query], recall: bool) -> list[float]:
        call = {"provider": "openai", "model": MODEL, "options": {"recall": recall}}
        bodies = [{**_names(thread), **call, "prompt": text} for thread, text in queries]
        replies, seconds = self._post_each("/execute", bodies)
        if any(reply["metadata"]["memory"].get("recalled") for reply in replies) != recall:
            raise BenchmarkError(f"With recall {recall}, the opposite happened")
        return seconds

    def _post_each(self, path: str, bodies: list[dict[str, Any]]) -> tuple[list[Any], list[float]]:
        """One after another, on one connection."""
        url, replies = f"http://{HOST}:{self.server.port}{path}", list[Any]()

        async def call(session: aiohttp.ClientSession) -> None:
            body = bodies[len(replies)]
            async with session.post(url, json=body, headers=self.server.headers) as response:
                if response.status != 200:
                    raise BenchmarkError(f"{response.status}: {await response.text()}")
                replies.append(await response.json())

        load = run_load(call, calls=len(bodies), callers=1)
        load.require_success()
        return replies, load.latencies


def _download_settings() -> dict[str, str]:
    return {k: v for k, v in os.environ.items() if k.upper().startswith(DOWNLOAD_SETTINGS)}


def fetch_model(name: str) -> str:
    """The folder of an embedding model, which is downloaded once into the user's cache."""
    env = environment(CACHE, None, RELIANT_EMBEDDING_MODEL=name) | _download_settings()
    return run([*MANAGE, "download_embedding_model"], env=env, cwd=CHECKOUT).splitlines()[-1]


def _names(thread: str) -> dict[str, str]:
    return {"schema_id": SCHEMA, "end_user_id": thread}


class Mem0Searcher:
    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self._process, self.pid = process, process.pid

    def add(self, thread: str, turns: Sequence[Turn]) -> None:
        self._ask("add", thread, [f"{turn['input']}\n{turn['output']['reply']}" for turn in turns])

    def wait_until_indexed(self, thread: str) -> None:
        """It embeds as it adds."""

    def search(self, queries: Sequence[Query], limit: int) -> list[Answer]:
        return [Answer(*self._ask("search", *query, limit)) for query in queries]

    def _ask(self, *request: object) -> Any:
        assert self._process.stdin and self._process.stdout
        print(json.dumps(request), file=self._process.stdin, flush=True)
        if not (answer := self._process.stdout.readline()):
            raise BenchmarkError("mem0 stopped. Its error is above.")
        return json.loads(answer)


@contextmanager
def start_mem0(postgres: Postgres, provider: Provider) -> Iterator[Mem0Searcher]:
    database_url = postgres.create_database("mem0")
    help_text = "docs/recall.md says how to get it; --without-mem0 needs none."
    if not query_value(database_url, HAS_PGVECTOR):
        raise BenchmarkError(f"This PostgreSQL has no pgvector. {help_text}")
    if not (SPACY_MODEL / "en_core_web_sm").is_dir():
        raise BenchmarkError(f"spaCy's en_core_web_sm is not in {SPACY_MODEL}. {help_text}")
    python = cached_venv(PEERS / "requirements" / "mem0_search.txt") / "python"
    with scratch_folder() as folder:
        env = clean_environment(
            MEM0_TELEMETRY="False",
            MEM0_DIR=str(folder),
            PYTHONPATH=str(SPACY_MODEL),
            FASTEMBED_CACHE_PATH=str(SPACY_MODEL.with_name("fastembed")),
            HF_HUB_DISABLE_TELEMETRY="1",
            ORT_DISABLE_TELEMETRY="1",
            **provider.settings,  # mem0 insists on a language model, though it calls none here.
        )
        env |= _download_settings()
        command = [str(python), str(PEERS / "mem0_search.py"), database_url]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, text=True) as process:
            try:
                yield Mem0Searcher(process)
            finally:
                process.kill()
