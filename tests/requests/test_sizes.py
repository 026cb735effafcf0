"""Neither a large refused body nor a page of large rows takes much time or memory."""

import gc
import json
import time
import tracemalloc
from contextlib import contextmanager
from datetime import timedelta
from unittest import mock

import pytest
from dateutil import parser
from django.utils import timezone

from memory.models import Turn
from reliant.projects import paging
from schemas.models import Execution
from tests.pals.stage import CHARLIE, Stage, ok
from tests.support.api import JOAO

ANA = {"schema_id": "contact", "end_user_id": "ana"}
TURN = {"input": "Hi", "output": JOAO}


def nested(levels):
    return json.loads("[" * levels + "]" * levels)


@contextmanager
def traced():
    tracemalloc.start()
    try:
        yield lambda: tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("line", "body"),
    [
        ("POST /memory/import", lambda: {**ANA, "turns": [{}] * 690_000}),
        ("POST /memory/import", lambda: {**ANA, "turns": [{}] * 10_000}),
        ("POST /memory/import", lambda: {**ANA, "turns": [TURN] * 10_001}),
        ("POST /v2/conversations", lambda: {"memory_stores": [""] * 690_000}),
        ("POST /v2/conversations", lambda: {"participant_tags": [0] * 690_000}),
        ("POST /v2/pals", lambda: {"memories": [""] * 690_000}),
        ("POST /v2/pals", lambda: {"layers": dict.fromkeys(range(100_000), 0)}),
        ("POST /webhooks", lambda: {"events": ["x" * 2_000_000]}),
        ("POST /execute", lambda: {"x" * 2_000_000: 1}),
        ("POST /execute", lambda: {"prompt": [nested(90)] * 11_000}),
        ("GET /executions", lambda: dict.fromkeys(range(100_000), 0)),
        (f"PATCH /v2/pals/{CHARLIE}", lambda: [{"op": "add", "value": [[]] * 600_000}]),
    ],
)
def test_a_large_body_is_refused_quickly_and_briefly(api, line, body):
    content = json.dumps(body(), separators=(",", ":")).encode()

    started = time.process_time()
    response = api.request(*line.split(), content=content)
    seconds = time.process_time() - started
    with traced() as peak:
        api.request(*line.split(), content=content)
        assert peak() < 100_000_000

    assert response.status_code in (400, 422) and len(response.content) < 5000
    assert seconds < 0.5


def test_a_spelled_out_date_is_parsed_once_since_that_is_most_of_an_imports_time(api):
    api.create_schema()
    days = (timezone.now() - timedelta(hours=25 * number) for number in range(999))
    turns = [TURN | {"created_at": f"{day:%B %d, %Y %H:%M}"} for day in days]

    with mock.patch.object(parser, "parse", wraps=parser.parse) as parse:
        response = api.post("/memory/import", json={**ANA, "turns": [*turns, {}]})

    assert response.status_code == 400 and "turns[999]" in response.json()["message"]
    # Twice more for each month's name.
    assert parse.call_count <= 999 + 24


def test_too_many_turns_are_refused_with_what_to_do(api):
    response = api.post("/memory/import", json={**ANA, "turns": [{}] * 10_001})
    assert "10,000 turns" in response.text and "import_history" in response.text


def test_brackets_in_a_prompt_are_only_text(api, provider):
    api.create_schema()
    provider.reply(JOAO)

    ok(api.execute('\\"[{' * 150_000))


def test_a_page_of_large_executions_is_never_whole_in_memory(api, provider):
    api.create_schema()
    provider.respond_with(lambda request: JOAO)
    for _ in range(20):
        api.execute()
    content = Execution.objects.first().content
    Execution.objects.update(content={**content, "prompt": "x" * 2_000_000})

    with traced() as peak, api.stream("GET", "/executions") as response:
        size = sum(map(len, response.iter_raw()))
        assert peak() < 20_000_000 < size / 2


def test_nor_is_a_long_transcript(api, provider):
    conversation = Stage(api, provider).talk("ana", learn=False)
    fields = {"input": "x" * 100_000, "output": "I see.", "output_is_text": True}
    Turn.objects.bulk_create(
        Turn(thread_id=conversation, created_at=timezone.now(), **fields) for _ in range(200)
    )

    with traced() as peak, api.stream("GET", f"/v2/conversations/{conversation}?verbose=1") as got:
        size = sum(map(len, got.iter_raw()))
        assert peak() < 10_000_000 < size / 4


def test_a_streamed_list_is_the_same_as_a_whole_one(api, provider, monkeypatch):
    stage = Stage(api, provider)
    for slug in "aab":
        api.create_schema(slug)
        provider.reply(JOAO)
        api.execute(schema_id=slug)
        stage.start(slug)
    paths = ["/schemas", "/schemas/a/versions", "/executions", "/v2/pals", "/v2/conversations"]
    paths += ["/executions?limit=2", "/v2/conversations?limit=2"]
    stage.extracts("I sing", "Sings"), stage.extracts("I swim", "Swims")
    talk = stage.talk("ana", "I sing", "I swim")
    store = ok(api.get(f"/v2/conversations/{talk}"))["memory_store_id"]
    paths += [f"/v2/conversations/{talk}?verbose=true", f"/v2/memory-stores/{store}/facts"]
    whole = [api.get(path).content for path in paths]

    monkeypatch.setattr(paging, "BATCH_CHARS", 1)

    for path, expected in zip(paths, whole, strict=True):
        with api.stream("GET", path) as response:
            chunks = list(response.iter_raw())
        assert len(chunks) > 3 and b"".join(chunks) == expected, path


def test_a_body_is_freed_without_waiting_for_a_collection(api):
    api.create_schema()
    content = json.dumps({**ANA, "query": "x" * 1_000_000}).encode()
    gc.disable()
    try:
        with traced() as peak:
            for _ in range(20):
                ok(api.post("/memory/search", content=content))
            assert peak() < 10_000_000
    finally:
        gc.enable()
