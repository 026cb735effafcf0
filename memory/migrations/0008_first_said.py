"""Facts keep when they were first said, and learning counts the claims that it rejected."""

from typing import Any

from django.db import migrations, models
from django.db.models import Exists, OuterRef, Subquery
from django.db.models.functions import Least

from reliant.lib.columns import AddColumn

SOURCES = {"storefact": "storesource", "tagmemory": "tagsource"}


def date_from_sources(apps: Any, editor: Any) -> None:
    for kind, source in SOURCES.items():
        sources = apps.get_model("memory", source).objects.filter(fact=OuterRef("pk"))
        earliest = Subquery(sources.order_by("said_at").values("said_at")[:1])
        # A correction's wording is newer than its sources.
        facts = apps.get_model("memory", kind).objects.exclude(origin="corrected")
        # One that was added before anyone said it is older than its sources.
        first = Least(earliest, "created_at", "said_at")
        facts.filter(Exists(sources)).alias(first=first).filter(
            said_at__gt=models.F("first")
        ).update(earliest_said_at=first)


class Migration(migrations.Migration):
    dependencies = [("memory", "0007_withholding")]

    operations = [
        *(
            AddColumn(kind, "earliest_said_at", models.DateTimeField(editable=False, null=True))
            for kind in SOURCES
        ),
        AddColumn(
            "learning", "rejected_claims", models.PositiveIntegerField(db_default=0, default=0)
        ),
        migrations.RunPython(date_from_sources, migrations.RunPython.noop),
    ]
