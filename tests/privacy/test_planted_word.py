"""The proof of erasure, against a real server: a word goes everywhere, and is then nowhere."""

import json

from django.contrib.auth.models import User

from pals.models import Learning
from reliant.lib import sql
from reliant.privacy.models import Receipt
from tests.privacy.scene import PAL, PLACES, Scene, files_holding, tables_holding
from tests.support.server import wait_for


def learned():
    wait_for(lambda: not Learning.objects.filter(state__in=["pending", "running"]).exists())


def test_a_planted_word_is_in_no_table_file_log_or_later_prompt(
    api, provider, receiver, start_server, word
):
    server = start_server(RELIANT_WEBHOOK_ALLOWED_NETWORKS="127.0.0.1", RELIANT_LOG_LEVEL="debug")
    scene = Scene(api.at(server), provider)
    # Refused callbacks stay owed, transcript and all.
    receiver.status = 503
    scene.post("/webhooks", name="All", url=receiver.url, events=["execution.failed"])
    scene.converse("I sit by the window", memory_stores=["class"], end_user_id="bo", learn=learned)
    person = scene.plant(word, receiver, learn=learned)
    wait_for(lambda: any(word.encode() in each.body for each in receiver.received))
    mistype_a_password_on_the_way_to(person, scene.api)

    exported = json.dumps(scene.export(person))
    assert [place for place in PLACES if f"{word}{place}" not in exported] == []
    assert len(tables_holding(word)) >= 14
    assert sql.POSTGRESQL or files_holding(word)

    receipt = scene.erase(person)

    assert receipt["status"] == "complete"
    assert tables_holding(word) == set()
    if not sql.POSTGRESQL:
        # As if the time in which erasures gather for one VACUUM had passed.
        Receipt.objects.update(created_at="2020-01-01T00:00Z")
        wait_for(lambda: not Receipt.objects.filter(vacuum_owed=True).exists())
    assert files_holding(word) == []

    provider.requests.clear()
    assert scene.repeat_planted_call(word).status_code == 410
    scene.call(person, "Who am I?", options={"recall": True})
    scene.converse("Who am I?", participant_tags=[person], end=False)
    scene.converse("Who is here?", memory_stores=["class", f"{person}-{PAL}"], end=False)
    assert len(provider.requests) == 3
    assert "I sit by the window" in provider.requests[-1].text
    assert word not in "".join(request.text for request in provider.requests)
    assert '"route":"privacy/erase"' in server.log
    assert word not in server.log
    assert api.key not in server.log


def mistype_a_password_on_the_way_to(person, client):
    User.objects.create_user("sam", password="right", is_staff=True)
    login = f"/admin/login/?next=/admin/%3Fq%3D{person}"
    client.get(login)
    form = {"username": "sam", "password": "wrong", "next": f"/admin/?q={person}"}
    client.post(login, data={**form, "csrfmiddlewaretoken": client.cookies["csrftoken"]})
    assert tables_holding("sam") >= {"axes_accessattempt"}
