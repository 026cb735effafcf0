from django.core.management import call_command

from tests.privacy.scene import database_rows, tables_holding


def test_threads_stored_before_their_index_by_person_are_whole_and_erasable(scene, word):
    call_command("migrate", "memory", "0003", verbosity=0)
    try:
        scene.call("anna", word), scene.call("bo")
        before = database_rows()
    finally:
        call_command("migrate", verbosity=0)

    after = database_rows()
    for table in ("memory_conversationthread", "memory_turn"):
        assert after[table] == before[table] != []
    scene.erase("anna")
    assert tables_holding(word) == set()
