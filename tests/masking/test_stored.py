"""`mask_secrets`, on what was stored with masking off, as before an upgrade."""

import pytest
from django.core.management import CommandError

from memory import facts
from memory.models import StoreFact, Turn, TurnVector
from reliant.lib import sql
from reliant.lib.masking import DEFAULT_KINDS
from reliant.privacy import stored_secrets
from reliant.projects.models import Project
from reliant.webhooks.models import Delivery
from tests.masking.samples import TAIL
from tests.masking.test_doors import CALL, named
from tests.privacy.embedding import embed_everything
from tests.privacy.scene import PAL, all_rows, files_holding, run, tables_holding
from tests.support.provider import Reply


@pytest.fixture
def password(scene, word, receiver, embeddings):
    Project.objects.update(masked_kinds="")
    said = f"My password is {word}"
    scene.post("/execute", key="once", prompt=said, **CALL)
    scene.provider.reply(named(word))
    scene.call("ana", "What was it?")
    scene.post("/v2/memory-stores", pal_id=PAL, participant_tag="ana", pinned_memories=[word])
    scene.converse(said, f"I use {word} at work", participant_tags=["ana"])
    scene.converse(said, memory_stores=["class"])
    scene.converse(said, participant_tags=["ana"], end=False)
    facts.delete_fact(StoreFact.objects.get(text=said))
    scene.post("/memory/add", end_user_id="ana", facts=[f"Logs in with {word}"])
    scene.provider.reply(Reply(calls=[("weather", {})]))
    scene.post("/v1/responses", model="test-model", user="ana", input="The weather?")
    embed_everything()
    scene.converse(said, end_user_id="ana", callback_url=receiver.url, learn=lambda: None)
    Project.objects.update(masked_kinds=DEFAULT_KINDS)
    return word


def search(scene, query):
    return scene.post("/memory/search", schema_id="contact", end_user_id="ana", query=query)


def test_a_dry_run_counts_what_the_real_one_then_masks_everywhere(scene, password):
    assert len(tables_holding(password)) == 11
    assert password in str(search(scene, "password"))
    before = all_rows()

    dry = run("mask_secrets", "--dry-run")
    assert all_rows() == before
    real = run("mask_secrets")

    assert dry.splitlines()[:-1] == real.splitlines()[:-1]
    assert "password=" in real and "7  Turns" in real
    assert tables_holding(password) == set()
    assert sql.POSTGRESQL or files_holding(password) == []
    assert not TurnVector.objects.filter(of__input__contains="redacted").exists()
    assert search(scene, password)["results"] == []
    assert Turn.objects.get(input="What was it?").output_value == named("[redacted:password]")
    scene.converse("Hello", participant_tags=["ana"], end=False)
    assert "I use [redacted:password] at work" in scene.provider.requests[-1].prompt
    assert "Secrets in shop: none" in run("mask_secrets")


@pytest.mark.parametrize("saved", [1, 7])
def test_a_run_that_was_cut_off_is_finished_by_the_next(scene, password, monkeypatch, saved):
    save, done = stored_secrets._save, []

    def save_or_die(*arguments):
        if len(done) == saved:
            raise KeyboardInterrupt
        done.append(save(*arguments))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(stored_secrets, "_save", save_or_die)
        run("mask_secrets")
    run("mask_secrets")

    assert tables_holding(password) == set()


def test_a_callback_keeps_the_token_in_its_own_address(scene, receiver):
    url = f"{receiver.url}/?token={TAIL}"
    scene.converse("Hello", end_user_id="ana", callback_url=url, learn=lambda: None)

    assert "Secrets in shop: none" in run("mask_secrets")
    assert {each.payload["webhook_url"] for each in Delivery.objects.all()} == {url}


def test_one_persons_password_is_an_ordinary_word_for_another(scene):
    Project.objects.update(masked_kinds="")
    scene.call("ana", "My password is dragon")
    scene.call("bo", "Draw a dragon")
    Project.objects.update(masked_kinds=DEFAULT_KINDS)

    run("mask_secrets")

    assert list(Turn.objects.order_by("pk").values_list("input", flat=True)) == [
        "My password is [redacted:password]",
        "Draw a dragon",
    ]


def test_it_keeps_to_the_project_that_is_named(scene, other_api, password):
    with pytest.raises(CommandError, match="no project named 'shopp'"):
        run("mask_secrets", "--project", "shopp")

    assert "Secrets in rival: none" in run("mask_secrets", "--project", "rival")
    assert "memory_turn" in tables_holding(password)
