"""Stores, tags, facts and learning move here from `pals`, and a conversation's messages become turns.

It is one transaction, so an interrupted run changes nothing.
"""

from typing import Any

from django.db import migrations, models
from django.db.migrations.operations.base import Operation
from django.db.migrations.state import ModelState

from reliant.lib.columns import AddColumn
from reliant.lib.ids import digest

MOVED = [
    "memorystore",
    "pinnedmemory",
    "storefact",
    "storesource",
    "memorytag",
    "tagmemory",
    "tagsource",
    "learning",
    "party",
]
SOURCES = ["storesource", "tagsource"]
CONVERSATIONS_A_STEP = 1000


class MoveFromPals(Operation):
    """Renames the models' tables, and points every relation to them at their new app."""

    def state_forwards(self, app_label: str, state: Any) -> None:
        # The only relation that goes through one of them. It has no column.
        state.remove_field("pals", "conversation", "people")
        for name in MOVED:
            old = state.models["pals", name].clone()
            fields = {label: field.clone() for label, field in old.fields.items()}
            state.add_model(ModelState(app_label, old.name, fields, old.options, old.bases))
        for (app, model), found in list(state.models.items()):
            for label, field in list(found.fields.items()):
                _, _, arguments, options = field.deconstruct()
                target_app, _, target = options.get("to", "").partition(".")
                if target_app == "pals" and target in MOVED:
                    moved = type(field)(*arguments, **options | {"to": f"{app_label}.{target}"})
                    state.alter_field(app, model, label, moved, preserve_default=True)
        for name in MOVED:
            state.remove_model("pals", name)

    def database_forwards(self, app_label: str, editor: Any, before: Any, after: Any) -> None:
        for name in MOVED:
            editor.alter_db_table(
                after.apps.get_model(app_label, name), f"pals_{name}", f"memory_{name}"
            )


def move_permissions(apps: Any, editor: Any) -> None:
    """Staff's permissions and the dashboard's history hang from these rows."""
    types = apps.get_model("contenttypes", "ContentType").objects
    types.filter(app_label="pals", model__in=MOVED).update(app_label="memory")


# A message starts a turn unless it is the reply to the one before it, whose time it shares.
COPY_TURNS = """
INSERT INTO memory_turn (id, thread_id, input, output, output_is_text, truncated, output_truncated,
    input_id, output_id, created_at)
SELECT %(offset)s + id, conversation_id,
    CASE WHEN role = 'user' THEN content ELSE '' END,
    CASE WHEN role = 'assistant' THEN content WHEN next_role = 'assistant' THEN next_content ELSE '' END,
    true, false, false,
    CASE WHEN role = 'user' THEN id END,
    CASE WHEN role = 'assistant' THEN id WHEN next_role = 'assistant' THEN next_id END,
    created_at
FROM (
    SELECT id, conversation_id, role, content, created_at, lag(role, 1, '') OVER said AS last_role,
        lead(id) OVER said AS next_id, lead(role) OVER said AS next_role,
        lead(content) OVER said AS next_content
    FROM pals_message WHERE conversation_id BETWEEN %(first)s AND %(last)s
    WINDOW said AS (PARTITION BY conversation_id, created_at ORDER BY id)
) message
WHERE role = 'user' OR last_role <> 'user'
"""
COPY_THREADS = """
INSERT INTO memory_conversationthread (id, project_id, kind, end_user_id, external_id,
    external_digest, turn_count, deleted_turn_count, closed, revision, created_at, last_active_at)
SELECT id, project_id, 'pal', end_user_id, '', %(no_external_id)s, kept,
    CASE WHEN ever > kept THEN ever - kept ELSE 0 END, ended_at IS NOT NULL, 0, created_at, last_active_at
FROM (
    SELECT c.*, (message_count + 1) / 2 AS ever,
        (SELECT count(*) FROM memory_turn WHERE thread_id = c.id) AS kept
    FROM pals_conversation c WHERE id BETWEEN %(first)s AND %(last)s
) conversation
"""
UPDATE_LEARNING = """
UPDATE memory_learning SET learned_turn = learned_turn + %(offset)s, model = pal.model,
    summary = CASE WHEN memory_learning.store_id IS NULL THEN '' ELSE c.summary END
FROM pals_conversation c JOIN pals_pal pal ON pal.id = c.pal_id WHERE c.id = memory_learning.thread_id
"""
# A quote whose message is gone is one that retention was about to clear.
UPDATE_SOURCES = """
UPDATE memory_{} SET turn_id = message_id + %(offset)s,
    quote = CASE WHEN message_id IS NULL THEN '' ELSE quote END
"""


def last_id(cursor: Any, table: str, postgresql: bool) -> int:
    """The highest that was ever given out, which no new row may get."""
    if postgresql:
        cursor.execute(
            "SELECT coalesce(max(last_value), 0) FROM pg_sequences "
            "WHERE format('%%I.%%I', schemaname, sequencename) = pg_get_serial_sequence(%s, 'id')",
            [table],
        )
    else:
        cursor.execute("SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = %s", [table])
    return int(cursor.fetchone()[0])


def copy_conversations(apps: Any, editor: Any) -> None:
    """A turn's id is its first message's plus an offset, which keeps their order."""
    conversations = apps.get_model("pals", "Conversation").objects.order_by("pk")
    postgresql = editor.connection.vendor == "postgresql"
    with editor.connection.cursor() as cursor:
        offset = last_id(cursor, "memory_turn", postgresql)
        params: dict[str, Any] = {"offset": offset, "no_external_id": digest(""), "last": ""}
        ids = conversations.values_list("pk", flat=True)
        while step := list(ids.filter(pk__gt=params["last"])[:CONVERSATIONS_A_STEP]):
            params |= {"first": step[0], "last": step[-1]}
            cursor.execute(COPY_TURNS, params)
            cursor.execute(COPY_THREADS, params)
        for statement in (UPDATE_LEARNING, *map(UPDATE_SOURCES.format, SOURCES)):
            cursor.execute(statement, params)
        highest = offset + last_id(cursor, "pals_message", postgresql)
        if postgresql:
            # A table cannot be altered while checks of its foreign keys are still owed.
            cursor.execute("SET CONSTRAINTS ALL IMMEDIATE")
            # Unlike setval, this is undone with the transaction.
            cursor.execute(f"ALTER TABLE memory_turn ALTER id RESTART WITH {highest + 1}")
        else:
            cursor.execute("DELETE FROM sqlite_sequence WHERE name = 'memory_turn'")
            cursor.execute("INSERT INTO sqlite_sequence VALUES ('memory_turn', %s)", [highest])


def to_thread(**options: Any) -> Any:
    return models.ForeignKey(to="memory.conversationthread", **options)


class Migration(migrations.Migration):
    dependencies = [
        ("contenttypes", "0002_remove_content_type_name"),
        ("memory", "0004_threads_by_person"),
        ("pals", "0002_fact_stands_alone"),
    ]

    operations = [
        MoveFromPals(),
        migrations.RunPython(move_permissions),
        # Threads
        migrations.RemoveIndex("conversationthread", "threads_by_activity"),
        AddColumn(
            "conversationthread",
            "kind",
            models.CharField(
                choices=[("execute", "Execute"), ("pal", "PAL")],
                db_default="execute",
                max_length=10,
            ),
        ),
        AddColumn(
            "conversationthread", "deleted_turn_count", models.PositiveIntegerField(db_default=0)
        ),
        AddColumn("conversationthread", "closed", models.BooleanField(db_default=False)),
        migrations.AlterField(
            "conversationthread",
            "schema",
            models.ForeignKey("schemas.schema", models.PROTECT, null=True),
        ),
        migrations.AlterField(
            "conversationthread",
            "end_user",
            models.ForeignKey(
                "projects.enduser",
                models.PROTECT,
                null=True,
                related_name="threads",
                db_index=False,
            ),
        ),
        # Turns
        AddColumn("turn", "output_is_text", models.BooleanField(db_default=False)),
        migrations.AddField("turn", "input_id", models.BigIntegerField(editable=False, null=True)),
        migrations.AddField("turn", "output_id", models.BigIntegerField(editable=False, null=True)),
        # What pointed to conversations and messages
        migrations.RemoveConstraint("party", "one_party_each"),
        *(
            migrations.RenameField(name, "conversation", "thread")
            for name in ("party", "learning", *SOURCES)
        ),
        migrations.RenameField("learning", "learned_message", "learned_turn"),
        migrations.AddField("learning", "model", models.CharField(blank=True, max_length=255)),
        migrations.AddField("learning", "summary", models.TextField(blank=True)),
        *(
            migrations.AddField(
                name, "turn", models.ForeignKey("memory.turn", models.DO_NOTHING, null=True)
            )
            for name in SOURCES
        ),
        migrations.RunPython(copy_conversations),
        migrations.AddIndex(
            "conversationthread",
            models.Index(
                fields=["project", "last_active_at", "id", "end_user", "schema", "kind"],
                name="threads_by_activity",
            ),
        ),
        migrations.AlterField(
            "party",
            "thread",
            to_thread(on_delete=models.CASCADE, related_name="parties", db_index=False),
        ),
        migrations.AddConstraint(
            "party", models.UniqueConstraint(fields=("thread", "end_user"), name="one_party_each")
        ),
        migrations.AlterField(
            "learning", "thread", to_thread(on_delete=models.CASCADE, related_name="learnings")
        ),
        *(
            migrations.AlterField(
                name,
                "retired_by",
                to_thread(
                    on_delete=models.PROTECT,
                    editable=False,
                    null=True,
                    related_name="retired_%(class)ss",
                ),
            )
            for name in ("storefact", "tagmemory")
        ),
        *(
            operation
            for name in SOURCES
            for operation in (
                migrations.RemoveConstraint(name, f"one_{name}_per_message"),
                migrations.RemoveField(name, "message"),
                migrations.AlterField(name, "thread", to_thread(on_delete=models.PROTECT)),
                migrations.AddConstraint(
                    name,
                    models.UniqueConstraint(fields=("fact", "turn"), name=f"one_{name}_per_turn"),
                ),
            )
        ),
    ]
