"""/mcp, with the official client against a real server, and with messages written by hand."""

import asyncio
import subprocess
import sys

import httpx2
import pytest

from memory.models import StoreFact
from reliant.projects import keys
from tests.pals.stage import ok
from tests.privacy.scene import tables_holding
from tests.support.api import Api
from tests.support.server import ROOT, environment


class Agent(Api):
    def __init__(self, project, key):
        super().__init__(project, key)
        self.headers = {"Authorization": f"Bearer {key}"}

    def ask(self, method, params=None, **options):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params or {}}
        return self.post("/mcp", json=message, **options)

    def call(self, name, **arguments):
        return ok(self.ask("tools/call", {"name": name, "arguments": arguments}))["result"]

    def use(self, name, **arguments):
        return self.call(name, **arguments)["structuredContent"]


def agent_of(api, person):
    return Agent(api.project, keys.create_key(api.project, end_user_id=person)[1])


@pytest.mark.examples
def test_the_official_client_remembers_recalls_and_forgets(api, start_server):
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client

    server, key = start_server(), agent_of(api, "zorblat").key

    async def converse(mode):
        headers = {"Authorization": f"Bearer {key}"}
        async with (
            httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60) as http,
            Client(streamable_http_client(f"{server.url}/mcp", http_client=http), mode=mode) as mcp,
        ):
            tools = (await mcp.list_tools()).tools
            assert {tool.name: tool.input_schema["required"] for tool in tools} == {
                "remember": ["text"],
                "recall": ["query"],
                "forget": ["memory_id"],
            }
            await mcp.call_tool("remember", {"text": "Has a cat called Zorblat 🐈"})
            found = await mcp.call_tool("recall", {"query": "What is my cat called?"})
            [fact] = found.structured_content["facts"]
            assert "called Zorblat 🐈</fact>" in found.content[0].text
            assert (await mcp.call_tool("remember", {"text": ["zorblat"]})).is_error
            assert not (await mcp.call_tool("forget", {"memory_id": fact["memory_id"]})).is_error
            found = await mcp.call_tool("recall", {"query": "cat"})
            assert found.structured_content == {"context": "", "facts": []}

    for mode in ("auto", "legacy"):
        asyncio.run(converse(mode))
    assert "zorblat" not in server.log.lower() and "ERROR" not in server.log


def test_it_shares_the_profile_with_the_other_doors(shop, api):
    ana = agent_of(api, "ana")
    shop.call("orders", "My badge is 5521")
    shop.go_idle()
    kept = ana.use("remember", text="Is vegan")

    assert ana.use("remember", text="is vegan.") == kept | {"already_known": True}
    assert "Is vegan" in shop.sent("returns")
    found = {each["memory"]: each["memory_id"] for each in ana.use("recall", query="")["facts"]}
    ana.use("forget", memory_id=found["Has badge 5521"])
    assert "5521" not in shop.sent("returns")


def test_no_tool_reaches_another_person_or_a_pals_store(shop, api, other_api):
    ana = agent_of(api, "ana")
    theirs = agent_of(api, "bo").use("remember", text="Has badge 5521")["memory_id"]
    agent_of(other_api, "ana").use("remember", text="Has badge 5521")
    shop.set_pal(memory_profile=False)
    shop.talk("ana", "My badge is 5521")
    ana.use("remember", text="Is vegan")

    assert "5521" not in str(ana.use("recall", query="badge 5521"))
    assert ana.call("recall", query="badge", end_user_id="bo")["isError"]
    for memory_id in (theirs, shop.facts("ana")[0]["memory_id"]):
        assert ana.call("forget", memory_id=memory_id)["isError"]
    assert StoreFact.objects.count() == 4


@pytest.mark.parametrize("arguments", [{}, {"text": " "}, {"text": 5}, {"text": "x" * 4001}])
def test_bad_arguments_are_named_to_the_model(api, arguments):
    result = agent_of(api, "ana").call("remember", **arguments)

    assert result["isError"] and result["content"][0]["text"].startswith("text: ")
    assert not StoreFact.objects.exists()


def test_what_is_not_a_call_from_a_bound_key_is_refused(api, caplog):
    ana = agent_of(api, "ana")

    assert Agent(api.project, "unknown").ask("tools/list").status_code == 401
    assert "--end-user-id" in Agent(api.project, api.key).ask("tools/list").json()["message"]
    for origin, status in (("https://example.com", 403), ("null", 403), ("http://localhost", 200)):
        assert ana.ask("tools/list", headers={"Origin": origin}).status_code == status
    rebound = {"Origin": "http://example.com", "Host": "example.com"}
    assert ana.ask("tools/list", headers=rebound).status_code == 403
    assert ana.get("/mcp").status_code == ana.delete("/mcp").status_code == 405
    for body in (b"", b"{", b"[]", b'{"zorblat": 1}'):
        assert ana.post("/mcp", content=body).status_code == 400
    for params in ({"name": "zorblat"}, {"name": "recall", "arguments": "zorblat"}):
        assert ana.ask("tools/call", params).json()["error"]["code"] == -32602
    assert "zorblat" not in " ".join(caplog.messages)


def test_a_key_that_is_still_trusted_does_not_bring_an_erased_person_back(api, monkeypatch):
    monkeypatch.setattr(keys, "LEASE_SECONDS", 60)
    agent = agent_of(api, "zorblat")
    agent.use("remember", text="Is zorblat")

    ok(api.post("/privacy/erase", json={"end_user_id": "zorblat"}))

    call = {"name": "remember", "arguments": {"text": "Is zorblat"}}
    assert agent.ask("tools/call", call).status_code == 401
    assert tables_holding("zorblat") == set()


@pytest.mark.packaging
def test_the_package_is_not_loaded_until_it_is_used():
    code = "import sys, reliant.wsgi, reliant.urls; sys.exit('mcp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT, env=environment()).returncode == 0
