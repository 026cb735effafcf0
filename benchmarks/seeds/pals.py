"""A project in which everything that /v2 serves is large. It runs in `manage.py shell`.

Of `size` people, each has a store, a tag of their own and a conversation. Beside them:

    anna            a store of `size` facts from a tenth as many conversations, and as large a tag
    ben             one conversation of `size` messages, which a tenth as many facts quote
    school          a shared tag with a conversation and a memory of each person
    user-N-late     a tenth as many tags, named for a PAL that does not exist yet

There are also a tenth as many PALs, open conversations, and conversations that wait to be learned.
"""

from datetime import timedelta
from typing import Any

from django.db import connection, transaction
from django.db.models import Model
from django.utils import timezone

from memory import models
from pals.definitions import create_pal
from pals.models import Conversation, Pal
from reliant.lib.sql import POSTGRESQL
from reliant.projects.models import EndUser, Project

PAL, PAL_ROW = "tutor", 1
ANNA, BEN = 1, 2
# Person n, counted from 0.
PERSON = "n + 3"
THINGS = ["parcel", "tracking page", "invoice", "refund", "afternoon call", "address", "voucher"]
_THING = " ".join(f"WHEN {at} THEN '{thing}'" for at, thing in enumerate(THINGS))
SENTENCE = f"'Asked about the ' || CASE mod(n, 7) {_THING} END || ' of order ' || n || '.'"
# A second apart, from 1 January 2025.
DATE = "to_timestamp(1735689600 + n)" if POSTGRESQL else "datetime(1735689600 + n, 'unixepoch')"


def digest_of(text: str) -> str:
    return f"encode(sha256(convert_to({text}, 'UTF8')), 'hex')" if POSTGRESQL else f"SHA256({text})"


def insert(model: type[Model], count: int, **columns: object) -> None:
    """Rows n = 0, 1… Each given field is SQL; the others take their defaults, or `DATE`."""
    names, values, params = [], [], []
    for field in model._meta.concrete_fields:
        if field.name in columns:
            values.append(str(columns[field.name]))
        elif field.primary_key or field.null or field.has_db_default():
            continue
        elif field.get_internal_type() == "DateTimeField":
            values.append(DATE)
        else:
            values.append("%s")
            params.append(field.get_db_prep_save(field.get_default(), connection))
        names.append(f'"{field.column}"')
    with connection.cursor() as cursor:
        cursor.execute(
            f"WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers "
            f"WHERE n + 1 < {count}) INSERT INTO {model._meta.db_table} ({', '.join(names)}) "
            f"SELECT {', '.join(values)} FROM numbers",
            params,
        )


def _people(count: int, name: str) -> None:
    insert(EndUser, count, project=1, identifier=name, digest=digest_of(name))


def _stores(count: int, key: str, person: object) -> None:
    insert(models.MemoryStore, count, id=key, project=1, pal=PAL_ROW, end_user=person)


def _tags(count: int, key: str, name: str, owner: object = "NULL") -> None:
    insert(
        models.MemoryTag, count, id=key, project=1, name=name, digest=digest_of(name), owner=owner
    )


def _conversations(count: int, prefix: str, person: object, state: str, **bucket: str) -> None:
    """With the ids `prefix`0…, one turn each, and the `store` or `tag` given."""
    key, is_open = f"'{prefix}' || n", state == "open"
    later = f"'{(timezone.now() + timedelta(days=1)).replace(tzinfo=None)}'"
    thread = {
        "kind": "'pal'",
        "turn_count": 1,
        "closed": not is_open,
        "last_active_at": later if is_open else DATE,
    }
    insert(models.ConversationThread, count, id=key, project=1, end_user=person, **thread)
    fields: dict[str, Any] = {} if is_open else {"ended_at": DATE}
    learning = {"queued_at": DATE, "due_at": later} if state == "pending" else {}
    if "store" in bucket:
        fields |= bucket
        learning["summary"] = SENTENCE if state == "done" else "''"
    else:
        insert(Conversation.tags.through, count, conversation=key, memorytag=bucket["tag"])
    insert(Conversation, count, thread=key, project=1, pal=PAL_ROW, **fields)
    insert(models.Party, count, thread=key, end_user=person)
    _turns(count, key)
    insert(models.Learning, count, thread=key, state=f"'{state}'", **bucket, **learning)


def _turns(count: int, thread: str) -> None:
    insert(models.Turn, count, thread=thread, input=SENTENCE, output=SENTENCE, output_is_text=True)


def _facts(kind: Any, count: int, bucket: str, conversation: str = "", **columns: object) -> None:
    """With the memory ids m0…, and each with a source if a conversation is given."""
    first = kind.objects.count() + 1
    wording = {"text": SENTENCE, "fingerprint": digest_of(SENTENCE)}
    insert(kind, count, bucket=bucket, public_id="'m' || n", **wording, **columns)
    if conversation:
        said = f"(SELECT id FROM memory_turn WHERE thread_id = {conversation} LIMIT 1)"
        source = {"thread": conversation, "turn": said, "quote": SENTENCE}
        insert(kind.sources.field.model, count, fact=f"{first} + n", **source)


def _fill(size: int) -> None:
    tenth, everyone = size // 10, "'user-' || n"
    insert(Pal, tenth, project=1, public_id="'p' || n", system_prompt=SENTENCE)
    _people(2, "CASE n WHEN 0 THEN 'anna' ELSE 'ben' END")
    _people(size, everyone)

    _stores(size, "'ms' || n", PERSON)
    _conversations(size, "c", PERSON, "done", store="'ms' || n")
    _facts(models.StoreFact, size, "'ms' || n", "'c' || n")
    _tags(size, "'t' || n", f"{everyone} || '-{PAL}'", PERSON)
    _facts(models.TagMemory, size, "'t' || n")
    _tags(tenth, "'tlate' || n", f"{everyone} || '-late'")
    _conversations(tenth, "open", PERSON, "open", store="'ms' || n")
    _conversations(tenth, "waiting", PERSON, "pending", tag="'t' || n")

    _stores(1, "'anna'", ANNA)
    _conversations(tenth, "anna", ANNA, "done", store="'anna'")
    _facts(models.StoreFact, size, "'anna'", "'anna' || (n / 10)")
    _tags(1, "'annas'", f"'anna-{PAL}'", ANNA)
    _conversations(tenth, "annas", ANNA, "done", tag="'annas'")
    _facts(models.TagMemory, size, "'annas'", "'annas' || (n / 10)", speaker=ANNA)

    _stores(1, "'ben'", BEN)
    _conversations(1, "long", BEN, "open", store="'ben'")
    _turns(size // 2 - 1, "'long0'")
    models.ConversationThread.objects.filter(pk="long0").update(turn_count=size // 2)
    _facts(models.StoreFact, tenth, "'ben'", "'long0'")

    _tags(1, "'school'", "'school'")
    _conversations(size, "pupil", PERSON, "done", tag="'school'")
    _facts(models.TagMemory, size, "'school'", "'pupil' || n", speaker=PERSON)


def seed(size: int) -> None:
    """The database must be new, since rows are named by their place in it."""
    project = Project.objects.create(name="benchmark")
    create_pal(project.pk, {"public_id": PAL, "system_prompt": "Be kind."})
    with transaction.atomic():
        if POSTGRESQL:
            # Checking each foreign key would take most of the time.
            connection.cursor().execute("SET LOCAL session_replication_role = replica")
        _fill(size)
    if POSTGRESQL:
        connection.cursor().execute("VACUUM ANALYZE")
