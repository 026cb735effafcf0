import django.db.models.deletion
from django.db import migrations, models

from reliant.lib.columns import AddColumn, FinishSQL


class Migration(migrations.Migration):
    dependencies = [
        ("memory", "0008_first_said"),
        ("pals", "0004_memory_settings"),
        ("projects", "0005_deleted_tags"),
    ]

    operations = [
        AddColumn(
            model_name="learning",
            name="added_at",
            field=models.DateTimeField(null=True),
        ),
        AddColumn(
            model_name="learning",
            name="added_turns",
            field=models.PositiveIntegerField(db_default=0),
        ),
        AddColumn(
            model_name="turn",
            name="for_profile",
            field=models.BooleanField(db_default=False, editable=False),
        ),
        migrations.AlterField(
            model_name="memorystore",
            name="pal",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="stores",
                to="pals.pal",
                verbose_name="PAL",
            ),
        ),
        migrations.AddIndex(
            model_name="turn",
            index=models.Index(
                condition=models.Q(("for_profile", True)),
                fields=["thread", "id"],
                name="turns_for_profile",
            ),
        ),
        migrations.AddConstraint(
            model_name="learning",
            constraint=models.UniqueConstraint(
                condition=models.Q(("added_at__isnull", False)),
                fields=("thread", "store"),
                name="profile_learns_a_thread_once",
            ),
        ),
        migrations.AddConstraint(
            model_name="memorystore",
            constraint=models.UniqueConstraint(
                condition=models.Q(("pal", None)), fields=("end_user",), name="one_profile_each"
            ),
        ),
        FinishSQL(),
    ]
