"""A project with a schema and a PAL, a model that repeats what it is told, and ways to look."""

import json
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from io import StringIO
from uuid import uuid4

from django.conf import settings
from django.core.management import call_command
from django.db import connection

from memory import facts
from memory.learning import queue
from memory.learning.ongoing import GROWN_TURNS
from memory.models import Learning, StoreFact
from reliant.lib import sql
from reliant.projects.keys import create_key
from tests.support.jobs import run_jobs
from tests.support.learning import is_check, is_learning, verdicts
from tests.support.provider import Reply

PAL = "charlie"


def parrot(request):
    """Learns every line as a fact, and answers anything else with the last thing said."""
    if is_check(request):
        return verdicts(request)
    if is_learning(request):
        said = re.findall(r'<participant number="(\d+)">(.*?)</participant>', request.prompt)
        rest = {"topic": "other", "repeats": None, "replaces": []}
        facts = [{"message": int(at), "quote": text, "text": text, **rest} for at, text in said]
        return {"facts": facts, "summary": " ".join(text for _, text in said)}
    last = request.prompt.splitlines()[-1]
    return {"name": last, "email": None, "phone": None} if request.native_schema else last


def ok(response):
    assert response.is_success, response.text
    return response.json() if response.content else None


def run(*arguments):
    """What a command printed."""
    call_command(*map(str, arguments), stdout=(printed := StringIO()), stderr=StringIO())
    return printed.getvalue()


class Scene:
    def __init__(self, api, provider):
        self.api, self.provider, self.project = api, provider, api.project
        provider.respond_with(parrot)
        api.create_schema(memory_enabled=True)
        self.create_pal(PAL)

    def create_pal(self, pal_id):
        body = {"pal_id": pal_id, "pal_name": pal_id.title(), "system_prompt": "Be kind."}
        return self.post("/v2/pals", **body)

    def post(self, path, *, key=None, **body):
        return ok(self.api.post(path, json=body, headers={"Idempotency-Key": key} if key else {}))

    def call(self, person, prompt="Hello", **fields):
        return ok(self.api.execute(prompt, end_user_id=person, **fields))

    def import_turns(self, person, *dates, text="Long ago", **fields):
        turns = [
            {"input": f"{text} {n}", "output": {"name": text, "email": None, "phone": None}}
            | ({"created_at": date.isoformat()} if date else {})
            for n, date in enumerate(dates)
        ]
        body = {"schema_id": "contact", "end_user_id": person, "turns": turns, **fields}
        return self.post("/memory/import", **body)

    def converse(self, *lines, pal=PAL, end=True, learn=run_jobs, **fields):
        conversation = self.post("/v2/conversations", pal_id=pal, **fields)["conversation_id"]
        for line in lines:
            self.post(f"/v2/conversations/{conversation}/respond", text=line)
        if end:
            self.post(f"/v2/conversations/{conversation}/end")
            learn()
        return conversation

    def memories(self, tag):
        """None if there is no such tag."""
        response = self.api.get(f"/v2/memories/{tag}")
        return None if response.is_error else {each["memory"] for each in response.json()["data"]}

    def erase(self, person, **fields):
        return self.post("/privacy/erase", end_user_id=person, **fields)

    def export(self, person):
        return self.post("/privacy/export", end_user_id=person)

    def repeat_planted_call(self, word):
        body = {"schema_id": "contact", "provider": "openai", "model": "test-model"}
        body |= {"end_user_id": f"{word}-id", "prompt": f"My idempotent is {word}idempotent"}
        return self.api.post("/execute", json=body, headers={"Idempotency-Key": f"{word}-once"})

    def teach_profile(self, person, line, learn):
        """Through a schema's thread, which is learned as if it had grown."""
        self.api.create_schema("shared", memory_enabled=True, memory_profile=True)
        self.call(person, line, schema_id="shared")
        Learning.objects.exclude(added_at=None).update(added_turns=GROWN_TURNS)
        queue.start_due_learning()
        learn()
        assert StoreFact.objects.filter(bucket__pal=None, sources__quote=line).exists()

    def plant(self, word, receiver, learn=run_jobs):
        """Put a word in every place that a person's text can go. Returns their id."""
        person = f"{word}-id"
        said = {place: f"My {place} is {word}{place}" for place in PLACES}
        self.call(person, said["prompt"], external_id=f"{word}-ticket")
        self.call(person, said["unremembered"], options={"memory": False})
        self.provider.reply(said["rejected"], {"name": 1, f"{word}key": 1})
        self.call(person, "Try again")
        self.provider.reply(Reply(status=500, error=said["error"]))
        failed = self.api.execute("Fail", end_user_id=person, options={"max_retries": 1})
        assert failed.json()["status"] == "FAILED"
        call = {"schema_id": "contact", "end_user_id": person, "provider": "openai"}
        call["model"] = "test-model"
        self.post("/execute", key=f"{word}-once", prompt=said["idempotent"], **call)
        self.post("/execute-batch", key=str(uuid4()), prompts=[said["batch"]], **call)
        self.import_turns(person, None, text=said["import"])
        told = {"messages": [{"role": "user", "content": said["told"]}], "facts": [said["stated"]]}
        self.post("/memory/add", end_user_id=person, external_id=f"{word}-app", **told)
        self.post("/memory/context", end_user_id=person, query=word)
        create_key(self.project, end_user_id=person)
        self.teach_profile(person, said["profile"], learn)
        self.post("/memory/search", schema_id="contact", end_user_id=person, query=word)

        self.post(
            "/v2/memory-stores", pal_id=PAL, participant_tag=person, pinned_memories=[said["pin"]]
        )
        conversation = self.converse(
            said["fact"],
            end=False,
            participant_tags=[person],
            conversation_name=said["name"],
            conversational_context=said["context"],
            custom_greeting=said["greeting"],
            callback_url=f"{receiver.url}/{word}callback",
        )
        self.post(f"/v2/conversations/{conversation}/respond", key=str(uuid4()), text=said["chat"])
        self.post(f"/v2/conversations/{conversation}/end")
        hidden = self.converse(said["hidden"], participant_tags=[person], learn=learn)
        ok(self.api.delete(f"/v2/conversations/{hidden}"))
        self.post(f"/v2/memories/{person}-{PAL}", memory=said["added"])
        self.converse(said["unnamed"], memory_stores=[f"{person}-{PAL}", "class"], learn=learn)
        self.converse(said["shared"], memory_stores=["class"], end_user_id=person, learn=learn)
        self.converse(said["open"], participant_tags=[person], end=False)
        # The conversation that is still open keeps the text of a fact that is deleted now.
        fact = StoreFact.objects.get(text=said["chat"])
        facts.delete_fact(facts.correct_fact(fact, said["deleted"]))
        return person


PLACES = (
    *("prompt", "unremembered", "rejected", "error", "idempotent", "batch", "import", "pin"),
    *("fact", "name", "context", "greeting", "chat", "hidden", "added", "unnamed", "shared"),
    *("open", "deleted", "told", "stated", "profile"),
)


def _rows(cursor, tables):
    found = {}
    for table in tables:
        cursor.execute(f'SELECT * FROM "{table}"')
        # PostgreSQL gives rows in the order in which they happen to lie.
        found[table] = sorted(cursor.fetchall(), key=repr)
    return found


def database_rows():
    with connection.cursor() as cursor:
        return _rows(cursor, connection.introspection.table_names())


def all_rows():
    """Every row of every table that really exists, the job queue's included."""
    tables = database_rows()
    if not sql.POSTGRESQL:
        with closing(sqlite3.connect(settings.DATA_DIR / "jobs.sqlite3")) as queue:
            names = queue.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            found = _rows(queue.cursor(), [name for (name,) in names if "sqlite_" not in name])
        tables |= {f"huey_{name}": rows for name, rows in found.items()}
    return tables


def tables_holding(word):
    return {table for table, rows in all_rows().items() if word.lower() in repr(rows).lower()}


def files_holding(word):
    """Searched by another process: closing a database file here would drop SQLite's locks on it."""
    search = (
        "import json, pathlib, sys; print(json.dumps([path.name for path in "
        "pathlib.Path(sys.argv[1]).rglob('*') "
        "if path.is_file() and sys.argv[2].encode() in path.read_bytes().lower()]))"
    )
    command = [sys.executable, "-c", search, settings.DATA_DIR, word.lower()]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def counted(counts):
    return {name: count for name, count in counts.items() if count}
