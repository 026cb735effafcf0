"""The part of `benchmarks.routes` that runs in `manage.py shell`, on a new database."""

import io
import json
import logging
import random
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from itertools import accumulate, count
from typing import Any

import httpx2
from django.conf import settings
from django.core.management import call_command
from django.utils import timezone

from benchmarks.harness.processes import BenchmarkError
from benchmarks.harness.provider import MODEL, Provider
from benchmarks.harness.stopwatch import Stopwatch
from benchmarks.seed import seed_project
from benchmarks.workload import OUTPUT, REPLY, SCHEMA
from memory import index_cache
from reliant.projects.keys import create_project
from reliant.webhooks import sender
from reliant.webhooks.models import Delivery, State
from reliant.wsgi import application
from schemas.metrics import rollups
from schemas.metrics.models import DailyRollup, RollupMark

ROUNDS = 5
stopwatch = Stopwatch()
serial = count()

# A few words are common and most are rare, as in real text.
_chance = random.Random(0)
_WORDS = ["".join(_chance.choices("aeioubcdfghlmnprst", k=3 + k % 7)) for k in range(50_000)]
_WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(_WORDS) + 1)))


def sentence(words: int) -> str:
    return " ".join(_chance.choices(_WORDS, cum_weights=_WEIGHTS, k=words)).capitalize() + "."


def timed(label: str, action: Callable[[], object], rounds: int = ROUNDS) -> None:
    for _ in range(rounds):
        stopwatch.timed(label, action)


def require(condition: object, problem: str) -> None:
    if not condition:
        raise BenchmarkError(problem)


class Client:
    """Of a new project, with the schema `contact`."""

    def __init__(self, provider: Provider) -> None:
        self.provider = provider
        self.project, key = create_project(f"benchmark-{next(serial)}")
        self._http = httpx2.Client(
            transport=httpx2.WSGITransport(app=application),
            base_url="http://localhost",
            headers={"X-Reliant-Key": key},
        )
        self.schema("contact", SCHEMA)
        provider.script(REPLY)

    def send(self, line: str, body: object = None, expected: int = 200, key: str = "") -> bytes:
        method, path = line.split()
        headers = {"Idempotency-Key": key} if key else {}
        response = self._http.request(method, path, json=body, headers=headers)
        require(response.status_code == expected, f"{line}: {response} {response.content[:300]!r}")
        return response.content

    def schema(self, slug: str, definition: object) -> None:
        self.send("POST /schemas", {"name": slug, "slug": slug, "definition": definition}, 201)

    def execute(self, expected: int = 200, key: str = "", **fields: object) -> bytes:
        call = {"schema_id": "contact", "provider": "openai", "model": MODEL}
        if "prompts" in fields:
            return self.send("POST /execute-batch", call | fields, expected, key)
        return self.send("POST /execute", call | {"prompt": "Hello"} | fields, expected, key)


def threads(client: Client, n: int) -> None:
    def turns(length: int) -> list[dict[str, Any]]:
        return [{"input": sentence(25), "output": OUTPUT} for _ in range(length)]

    def import_file() -> None:
        call_command("import_history", str(path), *project, stdout=io.StringIO(), verbosity=0)

    def cold(action: Callable[[], object]) -> None:
        index_cache.forget(thread)
        action()

    piece, project = turns(5 * n), ["--project", client.project.name]
    short = {"schema_id": "contact", "end_user_id": "short", "turns": piece}
    send = partial(client.send, "POST /memory/import")
    timed("`/memory/import`, 5n turns", lambda: send(short | {"external_id": next(serial)}))
    send(short)
    timed("The same turns again", lambda: send(short))
    who, path = {"schema_id": "contact", "end_user_id": "long"}, settings.DATA_DIR / "turns.jsonl"
    path.write_text("".join(f"{json.dumps(who | turn)}\n" for turn in turns(20 * n)))
    timed("`import_history`, a thread of 20n turns", import_file, 1)
    timed("The same file again", import_file, 1)
    lines = (who | turn | {"end_user_id": k} for k, turn in enumerate(turns(5 * n)))
    path.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    timed("`import_history`, 5n people with a turn each", import_file, 1)

    [found] = json.loads(client.send("GET /memory/threads?end_user_id=long"))["threads"]
    require(found["turn_count"] == 20 * n, f"The long thread is {found}")
    thread = found["conversation_id"]
    search = partial(client.send, "POST /memory/search", who | {"query": sentence(8)})
    options = {"memory": True, "recall": True}
    recall = partial(client.execute, end_user_id="long", prompt=sentence(25), options=options)
    timed("`/memory/search` of 20n turns, cold", partial(cold, search), 3)
    timed("The same, warm", search)
    timed("Execute with recall on 20n turns, cold", partial(cold, recall), 3)
    timed("The same with a warm index", recall)
    one = f"/memory/threads/{thread}"
    last_page = f"GET {one}/turns?limit=100&page={max(n // 5, 1)}"
    timed("The last 100 of 20n turns", lambda: client.send(last_page))
    doomed = (turn["turn_id"] for turn in json.loads(client.send(last_page))["turns"])
    timed(
        "Deleting one of them", lambda: client.send(f"DELETE {one}/turns/{next(doomed)}", None, 204)
    )
    timed("Deleting the thread", lambda: client.send(f"DELETE {one}", None, 204), 1)


def schemas(client: Client, n: int) -> None:
    def revise() -> None:
        client.send("PUT /schemas/contact", {"description": f"Revision {next(serial)}"})

    for number in range(n):
        client.schema(f"schema-{number}", SCHEMA)
        revise()
    timed("Creating a schema among n", lambda: client.schema(f"new-{next(serial)}", SCHEMA))
    timed("A new version after n", revise)
    for label, path in {
        "Listing n schemas": "/schemas",
        "Listing n versions": "/schemas/contact/versions",
        "The latest of n versions": "/schemas/contact",
        "`/executions` of a slug with n versions": "/executions?schema_id=contact",
        "`/memory/threads` of that slug": "/memory/threads?schema_id=contact",
    }.items():
        timed(label, partial(client.send, f"GET {path}"))
    fields = {f"field_{k}": SCHEMA | {"description": sentence(8)} for k in range(n)}
    big = {"type": "object", "properties": fields}
    timed("Creating a schema of 4n subschemas", lambda: client.schema("big", big), 3)
    windows = ({"memory_window": window} for window in count(1))
    timed("Changing its window", lambda: client.send("PUT /schemas/big", next(windows)), 3)
    timed("Its first call", lambda: client.execute(schema_id="big"), 1)
    timed("Its later calls", lambda: client.execute(schema_id="big"))


def outputs(client: Client, n: int) -> None:
    client.schema("list", {"type": "array", "items": SCHEMA})
    call = partial(client.execute, schema_id="list", options={"max_retries": 1})
    items = json.dumps([OUTPUT] * 5 * n, indent=1)
    for label, reply, status in (
        ("An output of 5n objects", items, 200),
        ("The same, fenced among prose", f"Here it is:\n```json\n{items}\n```\nDone.", 200),
        ("The same, each object invalid", items.replace("@", " "), 207),
        ("The same, cut off", items[:-9], 207),
    ):
        client.provider.script(reply)
        timed(label, partial(call, status))


def keys(client: Client, n: int) -> None:
    call = partial(client.execute, end_user_id="keyed", options={"memory": True})
    for number in range(n):
        call(key=f"earlier-{number}")
    timed("A call without a key", call, 50)
    timed("With a new `Idempotency-Key`, after n", lambda: call(key=f"k{next(serial)}"), 50)
    timed("Its replay", lambda: call(key="earlier-0"), 50)
    batch = partial(call, prompts=["Hello"] * 100)
    timed("A batch of 100 with memory", batch, 3)
    timed("The same with a key", lambda: batch(key=f"k{next(serial)}"), 3)


def webhooks(client: Client, n: int) -> None:
    def owe(targets: list[str], each: int, due_in: int = 0) -> None:
        now = timezone.now()
        times = {"next_attempt_at": now + timedelta(due_in), "expires_at": now + timedelta(2)}
        fields = {"project": client.project, "payload": {"model": MODEL}, **times}
        Delivery.objects.bulk_create(
            Delivery(webhook_id=hook, endpoint=hook, **fields) for hook in targets * each
        )

    def drain() -> None:
        sender.send_due()
        unsent = Delivery.objects.exclude(state=State.DELIVERED)
        require(not unsent.exclude(webhook__in=hooks[1:]).exists(), "Not all were delivered.")

    # The scripted provider answers 200 to any JSON that names a model.
    address = client.provider.settings["OPENAI_BASE_URL"]
    hook = {"name": "Alerts", "url": f"{address}/chat/completions"}
    hooks = [json.loads(client.send("POST /webhooks", hook, 201))["id"] for _ in range(50)]
    owe(hooks[:1], n)
    timed("Sending a backlog of n to one webhook", drain, 1)
    owe(hooks[1:], n, due_in=1)
    owe(hooks[:1], n)
    timed("The same while 49 others each have n waiting", drain, 1)
    one, other = f"/webhooks/{hooks[0]}", f"/webhooks/{hooks[1]}"
    timed("Listing 50 webhooks", lambda: client.send("GET /webhooks"))
    timed("Testing one", lambda: client.send(f"POST {one}/test"))
    timed("Changing one", lambda: client.send(f"PUT {one}", {"events": ["execution.success"]}))
    timed("A call that is announced to it", client.execute, 50)
    timed("Deleting one with n deliveries", lambda: client.send(f"DELETE {other}", None, 204), 1)


def rolled_up(client: Client, n: int) -> None:
    seed_project(create_project("seeded")[0].pk, n, 100 * n, days=365, turns=False)
    DailyRollup.objects.all().delete()
    RollupMark.objects.all().delete()
    timed("Rolling up 100n executions of a year", rollups.roll_up, 1)
    timed("Auditing them", rollups.audit, 3)


def called_thread(client: Client, n: int) -> None:
    seed_project(client.project.pk, 1, 50 * n, days=30)
    [thread] = json.loads(client.send("GET /memory/threads"))["threads"]
    one = f"/memory/threads/{thread['conversation_id']}"
    turns = json.loads(client.send(f"GET {one}/turns"))["turns"]
    paths = (f"DELETE {one}/turns/{turn['turn_id']}" for turn in turns)
    timed("Deleting a turn of 50n that calls made", lambda: client.send(next(paths), None, 204))
    timed("Deleting that thread", lambda: client.send(f"DELETE {one}", None, 204), 1)


def reference(client: Client) -> None:
    timed("`/openapi.json`, the first time", lambda: client.send("GET /openapi.json"), 1)
    timed("`/openapi.json` again", lambda: client.send("GET /openapi.json"))
    timed("`/docs`", lambda: client.send("GET /docs"))


def measure(n: int, provider: Provider) -> dict[str, list[float]]:
    logging.getLogger("reliant.request").setLevel(logging.WARNING)
    Client(provider).execute()  # The first call of a process imports and connects.
    for subject in (threads, called_thread, schemas, outputs, keys, webhooks, rolled_up):
        subject(Client(provider), n)
    reference(Client(provider))
    return stopwatch.figures()
