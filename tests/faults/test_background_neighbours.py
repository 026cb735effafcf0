"""One project's stuck background work delays no other's."""

import threading

import pytest

from pals.models import Learning
from tests.faults.audit import logged_errors
from tests.faults.load import post
from tests.faults.model import create_pal, echo, is_learning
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
        if is_learning(request) and "I hang" in request.prompt:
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
