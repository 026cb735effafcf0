"""The proof of erasure, against a real server: a word goes everywhere, and is then nowhere."""

import json

import pytest
from django.contrib.admin.models import LogEntry
from django.contrib.sessions.models import Session

from memory.models import Learning, StoreVector, TagVector, Turn, TurnVector
from memory.models.vectors import VECTORS
from reliant.lib import sql
from reliant.privacy.models import Receipt
from reliant.projects.keys import create_key
from tests.faults import doors
from tests.faults.model import ECHO, create_pal, echo
from tests.privacy.desk import DASHBOARD_PLACES, Desk
from tests.privacy.embedding import request_everything
from tests.privacy.scene import PAL, PLACES, Scene, files_holding, parrot, tables_holding
from tests.support.server import wait_for

TEXT_OF = {TurnVector: "input", StoreVector: "text", TagVector: "text"}
_LOOK = {"role": "user", "content": "Look it up"}


def lacks_vectors(texts):
    current = {} if texts is Turn else {"retired_at": None}
    return texts.objects.filter(vector=None, **current).exists()


def learned():
    wait_for(lambda: not Learning.objects.filter(state__in=["pending", "running"]).exists())


class EveryDoor:
    """One person's visits, with a schema and a PAL that share their profile and recall."""

    def __init__(self, api, provider, person):
        provider.respond_with(echo)
        sharing = {"memory_profile": True, "memory_recall": True}
        api.create_schema("echo", ECHO, memory_enabled=True, **sharing)
        self._api, self._person, self._pal = api, person, create_pal(api, **sharing)
        self.replies = []
        self.bind_key()

    def bind_key(self):
        self._key = create_key(self._api.project, end_user_id=self._person)[1]

    def _send(self, path, body, headers):
        self.replies.append(self._api.post(path, json=body, headers=headers))
        return self.replies[-1]

    def visit(self, manner=doors.ONCE, **fields):
        fields |= {"pal": self._pal, "key": lambda: self._key}
        return doors.Visit(self._send, self._person, manner, **fields)

    def plant(self, word):
        """Returns the texts that were stored."""
        stored = []
        for name, door in doors.WRITING.items():
            for manner in doors.MANNERS if name in doors.RELAY else [doors.RETRIED]:
                visit = self.visit(manner, tool_result=lambda: f"{word}tool")
                stored += door(visit, f"Through {name} {manner} comes {word}door")
        for door in doors.READING.values():
            door(self.visit(recall=True), f"What of {word}asked")
        return stored

    def begin_tool_loop(self):
        """Its memory is kept for the next step. Returns a function that takes that step."""
        path, body, tool, _ = doors.chat_request(self._person, _LOOK, "")
        self.visit().post(path, body | {"model": "test-model", "tools": [tool]})
        body = doors.chat_request(self._person, _LOOK, "Found")[1]
        return lambda: self.visit().post(path, body | {"model": "test-model", "tools": [tool]})


@pytest.mark.parametrize("eraser", ["key", "staff"])
def test_a_planted_word_is_in_no_table_file_log_or_later_prompt(
    api, provider, embeddings, receiver, start_server, word, settings, eraser
):
    # The server has only the real hasher.
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.PBKDF2PasswordHasher"]
    server = start_server(
        RELIANT_WEBHOOK_ALLOWED_NETWORKS="127.0.0.1",
        RELIANT_LOG_LEVEL="debug",
        RELIANT_EMBEDDING_MODEL=settings.EMBEDDING_MODEL,
    )
    scene = Scene(api.at(server), provider)
    # Refused callbacks stay owed, transcript and all.
    receiver.status = 503
    scene.post("/webhooks", name="All", url=receiver.url, events=["execution.failed"])
    scene.converse("I sit by the window", memory_stores=["class"], end_user_id="bo", learn=learned)
    person = scene.plant(word, receiver, learn=learned)
    wait_for(lambda: any(word.encode() in each.body for each in receiver.received))
    desk = Desk(scene.api, person)
    desk.look_and_edit(word)
    everywhere = EveryDoor(scene.api, provider, person)
    through_doors = everywhere.plant(word)
    learned()
    finish_tool_loop = everywhere.begin_tool_loop()
    assert "memory_recentturn" in tables_holding(word)
    request_everything()
    wait_for(lambda: not any(map(lacks_vectors, VECTORS)))
    # A vector is its text in another form, so its bytes are looked for as the word is.
    theirs = [
        table.objects.filter(**{f"of__{text}__contains": word}) for table, text in TEXT_OF.items()
    ]
    assert all(theirs)
    vectors = {bytes(row.packed) for rows in theirs for row in rows}

    for exported in (json.dumps(scene.export(person)), desk.export()):
        places = (*PLACES, *DASHBOARD_PLACES)
        assert [place for place in places if f"{word}{place}" not in exported] == []
        assert [text for text in through_doors if text not in exported] == []
    assert tables_holding(f"{word}tool") == tables_holding(doors.UNKEPT) == set()
    assert len(tables_holding(word)) >= 15
    assert sql.POSTGRESQL or files_holding(word)

    scene.erase(person) if eraser == "key" else desk.erase()

    receipt = Receipt.objects.get(action="erase")
    assert (receipt.status, receipt.actor_kind) == ("complete", eraser)
    assert tables_holding(word) == set()
    assert not [
        row for table in TEXT_OF for row in table.objects.all() if bytes(row.packed) in vectors
    ]
    assert LogEntry.objects.count() >= 5
    # Sessions and flash messages are stored encoded, where no search of the bytes would see.
    sessions = [each.get_decoded() for each in Session.objects.all()]
    assert sessions and desk.flashed
    assert word not in str([sessions, desk.flashed, desk.addresses])
    assert files_holding(word) == []

    provider.requests.clear()
    provider.respond_with(parrot)
    assert scene.repeat_planted_call(word).status_code == 410
    scene.call(person, "Who am I?", options={"recall": True})
    scene.converse("Who am I?", participant_tags=[person], end=False)
    scene.converse("Who is here?", memory_stores=["class", f"{person}-{PAL}"], end=False)
    assert len(provider.requests) == 3
    assert "I sit by the window" in provider.requests[-1].text
    provider.respond_with(echo)
    provider.embedded.clear()
    everywhere.replies.clear()
    with pytest.raises(doors.NotDone, match="401"):
        doors.recall(everywhere.visit(), "")
    finish_tool_loop()
    everywhere.bind_key()
    for door in (*doors.READING.values(), *doors.WRITING.values()):
        door(everywhere.visit(recall=True), "What comes through each door?")
    assert word not in str([request.body for request in provider.requests])
    assert word not in str([provider.embedded, *(each.text for each in everywhere.replies)])
    assert "privacy/export" in {each.route for each in server.answered()}
    assert word not in server.log
    assert api.key not in server.log
