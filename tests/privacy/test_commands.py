import io
import json
import stat

import pytest
from django.core.management import CommandError, call_command

from memory.models import Turn
from reliant.privacy.models import Receipt
from tests.privacy.scene import Scene, files_holding
from tests.support.server import manage


def test_erase_user_shows_the_counts_asks_and_leaves_a_receipt(scene, word):
    scene.call("anna", word)
    scene.post("/v2/memories/anna-notes", memory="Likes tea")

    done = manage("erase_user", "anna", "--vacuum", stdin="yes\n")

    receipt = Receipt.objects.get()
    assert done.returncode == 0, done.stderr
    assert "Schema contact: threads 1, turns 1, executions 1" in done.stdout
    assert "'anna-notes', memories: 1" in done.stdout
    assert done.stdout.endswith(f"Erased. Receipt: {receipt.pk}\n")
    assert (receipt.actor_kind, receipt.actor) == ("command", "erase_user")
    assert not receipt.vacuum_owed
    assert files_holding(word) == []


@pytest.mark.parametrize("typed", ["no\n", "\n", ""])
def test_erase_user_needs_a_yes(scene, monkeypatch, typed):
    scene.call("anna")
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))

    with pytest.raises(CommandError, match="Nothing was erased"):
        call_command("erase_user", "anna")
    assert Turn.objects.exists()


def test_a_dry_run_erases_nobody_even_without_a_question(scene, capsys):
    scene.call("anna")

    call_command("erase_user", "anna", "--dry-run", "--no-input")

    assert "1  Turns" in capsys.readouterr().out
    assert Turn.objects.exists()


@pytest.mark.parametrize("command", ["erase_user", "export_user"])
def test_an_unknown_id_fails_with_near_matches_or_the_earlier_receipt(scene, command):
    scene.call("anna"), scene.call("bo")
    call_command("erase_user", "bo", "--no-input")

    with pytest.raises(CommandError, match=r"Nobody in shop has this id.*Similar ids: 'anna'"):
        call_command(command, "Anna")
    with pytest.raises(CommandError, match=f"erased on .*{Receipt.objects.get()}"):
        call_command(command, "bo")


def test_with_several_projects_one_must_be_named(scene, other_api):
    scene.call("anna")

    with pytest.raises(CommandError, match="--project"):
        call_command("erase_user", "anna", "--no-input")
    with pytest.raises(CommandError, match="Nobody in rival"):
        call_command("erase_user", "anna", "--no-input", "--project", "rival")


def test_export_user_writes_the_document_to_stdout_or_a_private_file(scene, tmp_path, capsys):
    scene.call("anna", "Olá")
    path = tmp_path / "anna.json"

    call_command("export_user", "anna")
    call_command("export_user", "anna", "--output", path)

    printed, saved = json.loads(capsys.readouterr().out), json.loads(path.read_bytes())
    assert printed["threads"] == saved["threads"] == scene.export("anna")["threads"]
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert list(tmp_path.iterdir()) == [path]
    with pytest.raises(CommandError, match="Cannot write"):
        call_command("export_user", "anna", "--output", tmp_path / "missing" / "anna.json")


def test_the_receipts_of_every_project_are_exported_and_restored(
    scene, other_api, tmp_path, capsys
):
    for where in (scene, Scene(other_api, scene.provider)):
        where.call("anna"), where.erase("anna")
    path = tmp_path / "receipts.jsonl"

    call_command("export_receipts", "--end-user-id", "anna", "--project", "rival")
    assert json.loads(capsys.readouterr().out)["project"] == "rival"
    call_command("export_receipts", "--output", path)
    Receipt.objects.all().delete()
    call_command("replay_receipts", path)

    assert "Receipts restored: 2" in capsys.readouterr().out
    assert Receipt.objects.count() == 2
    with pytest.raises(CommandError, match="Cannot read"):
        call_command("replay_receipts", tmp_path / "missing.jsonl")
