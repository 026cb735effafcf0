"""Every table is either erased and exported, or holds nothing personal for a stated reason."""

import re

import pytest
from django.apps import apps

from memory.models import ImportMark, MemoryStore, TagMemory
from pals.legacy.tags import delete_tag, find_tag
from pals.models import MigratedMemory
from reliant.idempotency.models import IdempotencyKey
from reliant.privacy.models import Receipt
from reliant.projects.models import EndUser
from tests.privacy.embedding import embed_everything
from tests.privacy.scene import PAL, PLACES, all_rows, tables_holding
from tests.support.provider import Reply
from tests.support.statements import statements

pytestmark = pytest.mark.usefixtures("embeddings")

# Emptied by erasing the only person, and read by their export.
PERSONAL = {
    "projects_enduser",
    "projects_deletedtag",
    "projects_keybinding",
    "memory_conversationthread",
    "memory_turn",
    "memory_recentturn",
    "schemas_execution",
    "pals_conversation",
    "pals_conversation_tags",
    "memory_party",
    "memory_importmark",
    "memory_learning",
    "memory_memorystore",
    "memory_pinnedmemory",
    "memory_storefact",
    "memory_storesource",
    "memory_memorytag",
    "memory_tagmemory",
    "memory_tagsource",
    "memory_turnvector",
    "memory_storevector",
    "memory_tagvector",
    "pals_migratedmemory",
    "webhooks_delivery",
    "idempotency_idempotencykey",
}

STAFF = "About staff accounts, not end users."
SETUP = "Written by the developer for everyone."
JOBS = "A job's arguments are our own row ids, and no results are kept."
LOGINS = "Failed staff logins. The page to return to, which can name a person, is masked."

IMPERSONAL = {
    "projects_project": SETUP,
    "projects_project_members": STAFF,
    "projects_apikey": "A key's digest and prefix. One that is bound to a person goes with them.",
    "schemas_schema": SETUP,
    "schemas_schemaversion": SETUP,
    "schemas_dailyrollup": "Sums by day, schema and model.",
    "schemas_rollupmark": "How far the sums have come.",
    "pals_pal": f"{SETUP} An erasure lists a context that a memory was migrated into.",
    "webhooks_webhook": f"{SETUP} Its user_id is the developer's own account.",
    "privacy_receipt": "Counts and a keyed hash, kept as proof. Exports list them.",
    "privacy_retentionprogress": "Dates and our own row ids.",
    "auth_user": STAFF,
    "auth_user_groups": STAFF,
    "auth_user_user_permissions": STAFF,
    "auth_group": STAFF,
    "auth_group_permissions": STAFF,
    "auth_permission": STAFF,
    "django_session": "Staff logins. No flash message holds an id or anything that was said.",
    "dashboard_submission": "Encrypted with a key that only a browser has. Erasing drops pages.",
    "django_admin_log": "Names rows by their __str__, which is never personal text.",
    "django_content_type": "The names of models.",
    "django_migrations": "The names of migrations.",
    "axes_accessattempt": LOGINS,
    "axes_accessattemptexpiration": LOGINS,
    "axes_accessfailurelog": LOGINS,
    "axes_accesslog": LOGINS,
    "huey_task": JOBS,
    "huey_schedule": JOBS,
    "huey_kv": JOBS,
    "huey_counter": JOBS,
}


def plant_everywhere(scene, word, receiver):
    person = scene.plant(word, receiver)
    store = MemoryStore.objects.exclude(pal=None).get()
    memory = TagMemory.objects.filter(bucket__owner__isnull=False).first()
    MigratedMemory.objects.create(memory=memory, pal=store.pal, store=store)
    scene.post(f"/v2/memories/{person}_{PAL}", memory="Soon deleted")
    delete_tag(find_tag(scene.project.pk, f"{person}_{PAL}"))
    scene.provider.reply(Reply(calls=[("weather", {})]))
    scene.post("/v1/responses", model="test-model", user=person, input="The weather?")
    ImportMark.objects.create(end_user=store.end_user, key=1)
    embed_everything()
    return person


def test_every_table_is_declared_personal_or_impersonal():
    models = {model._meta.db_table for model in apps.get_models(include_auto_created=True)}
    assert models | set(all_rows()) == PERSONAL | set(IMPERSONAL)
    assert not PERSONAL & set(IMPERSONAL)


def test_a_table_that_points_to_a_personal_one_is_personal():
    pointing = {
        model._meta.db_table
        for model in apps.get_models(include_auto_created=True)
        for field in model._meta.concrete_fields
        if field.is_relation and field.related_model._meta.db_table in PERSONAL
    }
    # A receipt points to the nameless row only while that is being erased.
    assert pointing - PERSONAL == {Receipt._meta.db_table}


def test_personal_text_reaches_no_impersonal_table_and_no_str(scene, word, receiver):
    scene.export(plant_everywhere(scene, word, receiver))

    assert tables_holding(word) <= PERSONAL
    for model in apps.get_models():
        assert not [row for row in model._default_manager.all() if word in f"{row} {row!r}"]


def test_export_reads_every_personal_table(scene, word, receiver):
    person = plant_everywhere(scene, word, receiver)

    with statements() as seen:
        scene.export(person)

    assert {table for table in PERSONAL if not any(f'"{table}"' in each for each in seen)} == set()


def test_every_word_that_is_stored_about_a_person_is_in_their_export(scene, word, receiver):
    person = plant_everywhere(scene, word, receiver)
    marked = re.compile(rf"{word}[a-z-]+")

    stored = set(marked.findall(repr(all_rows())))

    assert len(stored) >= len(PLACES)
    assert stored - set(marked.findall(repr(scene.export(person)))) == set()


def test_erase_empties_every_personal_table(scene, word, receiver):
    person = plant_everywhere(scene, word, receiver)
    assert {table for table, rows in all_rows().items() if rows} >= PERSONAL

    scene.erase(person)

    left = {table: len(rows) for table, rows in all_rows().items() if rows and table in PERSONAL}
    # The shared tag itself, and the keys as bare hashes.
    assert left == {"memory_memorytag": 1, "idempotency_idempotencykey": 3}
    kept = ("fingerprint", "end_user", "conversation_id", "reply")
    assert set(IdempotencyKey.objects.values_list(*kept)) == {(None,) * len(kept)}
    assert not EndUser.objects.exists()
