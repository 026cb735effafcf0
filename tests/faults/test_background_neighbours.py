"""One project's stuck background work delays no other's."""

import threading

import pytest

from memory.models import Learning
from pals.models import Conversation
from reliant.lib import sql
from reliant.projects.people import ensure_person
from reliant.webhooks import sender
from tests.faults.audit import logged_errors
from tests.faults.load import post
from tests.faults.model import create_pal, echo, is_learning
from tests.support.api import JOAO
from tests.support.learning import is_check
from tests.support.provider import Reply
from tests.support.server import wait_for

pytestmark = pytest.mark.faults


def converse(client, pal, person, text, **fields):
    opened = post(client, "/v2/conversations", pal_id=pal, participant_tags=[person], **fields)
    path = f"/v2/conversations/{opened.json()['conversation_id']}"
    post(client, f"{path}/respond", text=text)
    post(client, f"{path}/end")
    return path


def test_hung_learnings_delay_no_other_project_and_all_finish_later(
    api, other_api, provider, start_server
):
    release, hung = threading.Event(), []

    def answer(request):
        if is_learning(request) and not is_check(request) and "I hang" in request.prompt:
            hung.append(request)
            release.wait(60)
        return echo(request) if is_learning(request) else Reply("I see.")

    provider.respond_with(answer)
    server = start_server()
    pal, other_pal = create_pal(api), create_pal(other_api)
    for person in range(40):
        converse(api, pal, str(person), "I hang")
    wait_for(lambda: len(hung) >= 4)

    path = converse(other_api, other_pal, "ben", "I am a nurse")

    wait_for(lambda: other_api.get(path).json()["learning"]["state"] == "done", seconds=8)
    assert len(hung) == 4
    release.set()
    wait_for(lambda: not Learning.objects.exclude(state="done").exists(), seconds=30)
    assert (len(hung), logged_errors(server)) == (40, [])


def test_a_project_whose_every_webhook_hangs_delays_no_other(
    api, other_api, provider, receiver, start_server
):
    provider.respond_with(lambda request: JOAO)
    for client, path, webhooks in ((api, "hang", 20), (other_api, "healthy", 1)):
        client.create_schema()
        for _ in range(webhooks):
            body = {"url": f"{receiver.url}/{path}", "events": ["execution.success"]}
            post(client, "/webhooks", user_id="acct", name="Mine", **body)
    for _ in range(10):
        api.execute().raise_for_status()
    start_server(RELIANT_WEBHOOK_TIMEOUT_SECONDS="600")
    try:
        wait_for(lambda: len(receiver.at("/hang")) >= sender.CROWDED)

        other_api.execute().raise_for_status()

        wait_for(lambda: receiver.at("/healthy"), seconds=15)
    finally:
        receiver.let_go.set()
    wait_for(lambda: len(receiver.at("/hang")) == 200)


@pytest.mark.skipif(not sql.POSTGRESQL, reason="SQLite has no locks on rows")
def test_a_locked_person_keeps_nobody_elses_conversation_from_ending(api, other_api, start_server):
    for client in (api, other_api):
        post(client, "/v2/conversations", pal_id=create_pal(client), participant_tags=["anna"])
    ended = Conversation.objects.exclude(ended_at=None).values_list("project_id", flat=True)

    with sql.atomic():
        ensure_person(api.project.pk, "anna")
        server = start_server(RELIANT_CONVERSATION_IDLE_MINUTES="0")
        assert wait_for(lambda: list(ended.all()), seconds=30) == [other_api.project.pk]

    wait_for(lambda: ended.count() == 2, seconds=30)
    assert logged_errors(server) == []
