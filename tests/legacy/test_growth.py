"""Within a batch, more tags take no more queries."""

import json

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from memory.models import MemoryStore, MemoryTag
from pals import definitions
from tests.legacy.world import run


@pytest.mark.parametrize("name", ["{who}-{pal}", "session-of-{who}"])
def test_from_import_to_deletion_no_step_makes_a_query_for_each_tag(world, name):
    def queries(count):
        pal, export = f"p{count}", world.folder / "tags.jsonl"
        people = [f"pupil{count}x{number}" for number in range(count)]
        records = [
            {"tag": name.format(who=who, pal=pal), "memory": "Likes chess", "end_user_id": who}
            for who in people
        ]
        export.write_text("\n".join(map(json.dumps, records)))
        with CaptureQueriesContext(connection) as captured:
            run("import_legacy_tags", export)
            definitions.create_pal(world.project_id, {"public_id": pal, "system_prompt": "Hi."})
            world.apply([{**row, "action": "learned", "pal": pal} for row in world.plan()])
            assert MemoryTag.objects.filter(owner__identifier__in=people).count() == count
            world.apply(None, "--delete-tags")
        assert MemoryStore.objects.filter(pal__public_id=pal).count() == count
        assert not MemoryTag.objects.exists()
        return len(captured)

    assert queries(2) == queries(20)
