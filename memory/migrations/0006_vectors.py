from django.db import migrations, models

from reliant.lib.columns import DeletedWith


def vectors_of(texts: str, name: str) -> migrations.CreateModel:
    of: models.Field[object, object] = models.OneToOneField(
        texts,
        models.DO_NOTHING,
        db_constraint=False,
        primary_key=True,
        related_name="vector",
        serialize=False,
    )
    return migrations.CreateModel(
        name=name,
        fields=[("model", models.TextField()), ("packed", models.BinaryField()), ("of", of)],
        options={
            "abstract": False,
            "constraints": [DeletedWith(field="of", name=f"{name.lower()}_goes_with_its_text")],
        },
    )


class Migration(migrations.Migration):
    dependencies = [("memory", "0005_one_memory")]

    operations = [
        vectors_of("memory.turn", "TurnVector"),
        vectors_of("memory.storefact", "StoreVector"),
        vectors_of("memory.tagmemory", "TagVector"),
    ]
