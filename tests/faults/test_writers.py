"""Many writers at once: no "database is locked" on SQLite, and no deadlock on PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from memory.models import ThreadKind, Turn
from reliant.projects.keys import create_key
from reliant.projects.models import ApiKey
from tests.faults.audit import check_counts, logged_errors
from tests.faults.load import post
from tests.faults.model import ECHO, create_pal, echo
from tests.support.api import Api
from tests.support.transcripts import messages

pytestmark = pytest.mark.faults

WRITERS = 64
ROUNDS = 2
# Writers share people, and so their locks and stores, but each deletes only its own.
PEOPLE = 8


def test_64_writers_on_two_servers_all_succeed(api, provider, two_servers, installation):
    api.create_schema("echo", ECHO, memory_enabled=True)
    pal = create_pal(api)
    provider.respond_with(echo)
    clients = [api.at(server) for server in two_servers]

    def write(writer):
        client, person = clients[writer // PEOPLE % 2], str(writer % PEOPLE)

        def execute(text, external_id):
            reply = client.execute(text, "echo", end_user_id=person, external_id=external_id)
            return reply.raise_for_status().json()["conversation_id"]

        def converse(text):
            opened = post(client, "/v2/conversations", pal_id=pal, participant_tags=[person])
            path = f"/v2/conversations/{opened.json()['conversation_id']}"
            post(client, f"{path}/respond", text=text)
            post(client, f"{path}/end")
            return path

        for _ in range(ROUNDS):
            execute("Keep this", "shared")
            converse("Keep this")
            thread = execute("Drop this", f"own-{writer}")
            [turn] = client.turns(thread)
            client.delete(f"/memory/threads/{thread}/turns/{turn['turn_id']}").raise_for_status()
            client.delete(f"{converse('Drop this')}?hard=true").raise_for_status()
            client.delete(f"/memory/threads/{execute('Drop this', writer)}").raise_for_status()

    with ThreadPoolExecutor(WRITERS) as pool:
        list(pool.map(write, range(WRITERS)))

    kept = ["Keep this"] * WRITERS * ROUNDS
    executed = Turn.objects.filter(thread__kind=ThreadKind.EXECUTE)
    assert list(executed.values_list("input", flat=True)) == kept
    assert [each.content for each in messages("user")] == kept
    assert logged_errors(*two_servers) == []
    check_counts(installation)


def test_two_servers_share_a_keys_rate_limit_exactly(api, two_servers):
    row, key = create_key(api.project, rate_limit=25)
    # A minute that cannot end during the test.
    ApiKey.objects.filter(pk=row.pk).update(rate_minute=10**9)
    clients = [Api(api.project, key, server.url) for server in two_servers]

    with ThreadPoolExecutor(WRITERS) as pool:
        responses = list(pool.map(lambda n: clients[n % 2].get("/schemas"), range(WRITERS)))

    assert sorted(each.status_code for each in responses) == [200] * 25 + [429] * (WRITERS - 25)
    assert all(each.headers["Retry-After"] for each in responses if each.is_error)
