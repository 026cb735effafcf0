"""Start Reliant or a peer, and say how to call it."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.harness.postgres import Postgres, query_value
from benchmarks.harness.processes import HOST, answers, clean_environment, free_port, serving
from benchmarks.harness.product import start_reliant
from benchmarks.harness.provider import MODEL, Provider
from benchmarks.harness.venvs import cached_venv
from benchmarks.workload import END_USER, OUTPUT, PROMPT, REPLY, SCHEMA, SYSTEM_PROMPT, WINDOW

PEERS = Path(__file__).parents[1] / "peers"


@dataclass(frozen=True)
class Stack:
    name: str
    pid: int
    url: str
    headers: dict[str, str]
    body: Callable[[int, int], object]  # The request for a user's nth turn.
    succeeded: Callable[[Any], bool]
    stored_turns: Callable[[], int] | None  # None if it stores nothing.
    database_pid: int | None  # None unless it uses PostgreSQL.


@contextmanager
def reliant(
    name: str,
    provider: Provider,
    database_url: str | None = None,
    database_pid: int | None = None,
    **environment: str,
) -> Iterator[Stack]:
    with start_reliant(provider, database_url, **environment) as server:
        schema = {"name": "Contact", "slug": "contact", "definition": SCHEMA}
        settings = {"memory_enabled": True, "system_prompt": SYSTEM_PROMPT}
        schema_id = server.request("POST", "/schemas", schema | settings)["id"]
        call = {"schema_id": schema_id, "provider": "openai", "model": MODEL}
        count = "from memory.models import Turn; print(Turn.objects.count())"
        yield Stack(
            name=name,
            pid=server.pid,
            url=f"http://{HOST}:{server.port}/execute",
            headers=server.headers,
            body=lambda user, turn: call | _turn(user, turn),
            succeeded=_is_success,
            stored_turns=lambda: int(server.manage("shell", "--no-imports", "-c", count)),
            database_pid=database_pid,
        )


@contextmanager
def fastapi_peer(
    name: str, module: str, turns_table: str, provider: Provider, postgres: Postgres
) -> Iterator[Stack]:
    programs = cached_venv(PEERS / "requirements" / f"{module}.txt")
    database_url = postgres.create_database(module)
    port, key = free_port(), secrets.token_hex(16)
    app = f"benchmarks.peers.{module}:app"
    env = clean_environment(
        DATABASE_URL=database_url, API_KEY=key, LANGSMITH_TRACING="false", **provider.settings
    )
    with serving(
        [programs / "uvicorn", app, "--host", HOST, "--port", str(port), "--no-access-log"],
        env=env,
        ready=answers(port),
    ) as pid:
        yield Stack(
            name=name,
            pid=pid,
            url=f"http://{HOST}:{port}/execute",
            headers={"X-Api-Key": key},
            body=lambda user, turn: {"model": MODEL} | _turn(user, turn),
            succeeded=_is_success,
            stored_turns=lambda: query_value(database_url, f"SELECT count(*) FROM {turns_table}"),
            database_pid=postgres.pid,
        )


@contextmanager
def litellm_proxy(provider: Provider) -> Iterator[Stack]:
    programs = cached_venv(PEERS / "requirements" / "litellm.txt")
    port, key = free_port(), f"sk-{secrets.token_hex(16)}"
    config = PEERS / "litellm.yaml"
    env = clean_environment(
        LITELLM_MASTER_KEY=key,
        LITELLM_MODE="PRODUCTION",
        LITELLM_LOG="ERROR",
        LITELLM_LOCAL_MODEL_COST_MAP="True",
        LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True",
        LITELLM_LOCAL_AUTOROUTER_PRESETS="True",
        LITELLM_LOCAL_BLOG_POSTS="True",
        LITELLM_LOCAL_POLICY_TEMPLATES="True",
        HF_HUB_OFFLINE="1",
        **provider.settings,
    )
    with serving(
        [programs / "litellm", "--config", config, "--host", HOST, "--port", str(port)],
        env=env,
        ready=answers(port, "/health/liveliness"),
    ) as pid:
        yield Stack(
            name="LiteLLM proxy",
            pid=pid,
            url=f"http://{HOST}:{port}/v1/chat/completions",
            headers={"Authorization": f"Bearer {key}"},
            body=_chat_with_history,
            succeeded=lambda reply: reply["choices"][0]["message"]["content"] == REPLY,
            stored_turns=None,
            database_pid=None,
        )


def _turn(user: int, turn: int) -> dict[str, str]:
    return {"prompt": PROMPT % (user, turn), "end_user_id": END_USER % user}


def _is_success(reply: Any) -> bool:
    return bool(reply["status"] == "SUCCESS" and reply["output"] == OUTPUT)


def _chat_with_history(user: int, turn: int) -> object:
    """A proxy has no memory, so its caller sends the history."""
    messages = [{"role": "system", "content": SYSTEM_PROMPT}]
    for earlier in range(max(0, turn - WINDOW), turn):
        messages.append({"role": "user", "content": PROMPT % (user, earlier)})
        messages.append({"role": "assistant", "content": REPLY})
    messages.append({"role": "user", "content": PROMPT % (user, turn)})
    schema = {"name": "contact", "schema": SCHEMA, "strict": True}
    return {
        "model": MODEL,
        "messages": messages,
        "response_format": {"type": "json_schema", "json_schema": schema},
    }
