"""Two projects in which every table is large. It runs in `manage.py shell`.

`benchmark` is the project of `seeds.pals`. `calls` has `size` people with a thread each, and ten
times as many calls over 30 days. Each also has `size` receipts, twice as many deliveries, and a
hundredth as many keys and webhooks.
"""

from django.contrib.admin.models import CHANGE, LogEntry
from django.contrib.auth.models import User
from django.contrib.contenttypes.models import ContentType
from django.db import connection, transaction

from benchmarks.seeds import pals
from benchmarks.seeds.calls import seed_project
from benchmarks.seeds.pals import digest_of, insert
from memory.models import MemoryStore
from reliant.lib import jsontext
from reliant.lib.sql import POSTGRESQL
from reliant.privacy.holdings import all_counts
from reliant.privacy.models import Receipt
from reliant.projects.models import ApiKey, Project
from reliant.webhooks.models import Delivery, Webhook
from schemas.versions import create_schema

STAFF = "root"


def _settings_and_records(project: int, size: int) -> None:
    unique, few = f"'{project}-' || n", size // 100
    insert(ApiKey, few, project=project, digest=digest_of(unique), prefix=unique)
    insert(Webhook, few, id=unique, project=project, name=unique, url="'https://example.com/'")
    insert(
        Delivery,
        2 * size,
        id=unique,
        project=project,
        webhook=f"'{project}-0'",
        event="'execution.success'",
        state="CASE n WHEN 0 THEN 'failed' ELSE 'delivered' END",
    )
    insert(
        Receipt,
        size,
        id=f"'r{project}' || substr({digest_of(unique)}, 1, 26)",
        project=project,
        action="'erase'",
        subject_hash=digest_of(unique),
        actor_kind="'command'",
        actor="'erase_user'",
        counts=f"'{jsontext.dumps(all_counts({'turns': 3}))}'",
        completed_at=pals.DATE,
    )


def seed(size: int) -> None:
    pals.seed(size)
    calls = Project.objects.create(name="calls")
    seed_project(calls.pk, size, 10 * size, days=30)
    create_schema(calls.pk, {"name": "Unused", "slug": "unused", "definition": True})
    staff = User.objects.create(username=STAFF, is_staff=True, is_superuser=True)
    with transaction.atomic():
        for project in Project.objects.all():
            _settings_and_records(project.pk, size)
        kind = ContentType.objects.get_for_model(MemoryStore).pk
        changed = {"content_type": kind, "object_id": "'ms' || n", "action_flag": CHANGE}
        insert(LogEntry, size, user=staff.pk, **changed)
    if POSTGRESQL:
        connection.cursor().execute("VACUUM ANALYZE")
