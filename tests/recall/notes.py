"""A schema of notes, and shorthand for importing and searching its threads."""

import json
from datetime import UTC, datetime, timedelta

NOTE = {"type": "object", "properties": {"note": {"type": "string"}}, "required": ["note"]}
NOTED = {"note": "ok"}
ANA = {"schema_id": "notes", "end_user_id": "ana"}
START = datetime(2025, 3, 1, 9, tzinfo=UTC)


def turn(text, minute=None, output=NOTED):
    date = {} if minute is None else {"created_at": (START + timedelta(minutes=minute)).isoformat()}
    return {"input": text, "output": output, **date}


def dated(texts, start=0):
    """An hour apart, so that each turn is found by its own words alone."""
    return [turn(text, 60 * hour) for hour, text in enumerate(texts, start)]


def small_talk(count):
    return [f"Lovely weather on walk {number}" for number in range(count)]


def bring(api, turns, **names):
    response = api.post("/memory/import", json={**ANA, **names, "turns": turns})
    assert response.status_code == 200, response.text
    return response.json()


def search(api, query, **fields):
    response = api.post("/memory/search", json={**ANA, "query": query, **fields})
    assert response.status_code == 200, response.text
    return response.json()["results"]


def found(api, query, **fields):
    return [result["input"] for result in search(api, query, **fields)]


def scored(api, query, **fields):
    return [(result["input"], result["score"]) for result in search(api, query, **fields)]


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return str(path)
