"""What goes to the provider and what comes back, memory aside."""

import json
import threading

import anthropic
import openai
import pytest

from reliant.projects.keys import update_project
from reliant.projects.models import EndUser
from reliant.relay.chat import CHAT
from reliant.relay.passing import pass_on
from schemas.models import Execution
from tests.privacy.scene import tables_holding
from tests.relay.conftest import ChatApp, ResponsesApp, turns, user
from tests.support.provider import Reply

ROUTES = ["/v1/chat/completions", "/v1/responses", "/v1/messages"]


def post(api, route=ROUTES[0], headers=None, **fields):
    said = {"input" if route == "/v1/responses" else "messages": [user("Hi")]}
    return api.post(route, json={"model": "test-model", **said, **fields}, headers=headers)


def test_with_no_person_a_call_is_passed_on_and_only_counted(app, provider):
    provider.reply(Reply("Hello zanzibar", input_tokens=40, cache_read_tokens=30))

    assert app.say("Hi zanzibar", person=None, extra_body={"novel": [1]}) == "Hello zanzibar"

    [asked] = provider.requests
    assert (asked.items, asked.body["novel"]) == ([user("Hi zanzibar")], [1])
    counts = ("kind", "status", "input_tokens", "cache_read_tokens", "output_tokens")
    assert list(Execution.objects.values_list(*counts)) == [("relay", "SUCCESS", 40, 30, 5)]
    assert not tables_holding("zanzibar")
    assert not EndUser.objects.exists()


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("stream", [False, True])
def test_the_replys_bytes_are_unchanged(api, provider, route, stream):
    provider.reply(reply := Reply('Say "finish_reason":"stop" or "error": {} é'))

    response = post(api, route, stream=stream, stream_options={"include_usage": True}, user="ana")

    [asked] = provider.requests
    assert response.content == (
        "".join(reply.events(asked)).encode() if stream else reply.body(asked)
    )
    assert turns() == [("Hi", reply.text)]


def test_usage_is_asked_for_and_hidden_from_a_client_that_did_not_ask(api, provider):
    provider.reply("One", "Two")

    events = post(api, stream=True).text.split("\n\n")
    post(api, stream=True, model="mistral:small")

    assert all(json.loads(each[5:])["choices"] for each in events[:-2])
    assert events[-2] == "data: [DONE]"
    assert "stream_options" not in provider.requests[1].body
    assert [each.input_tokens for each in Execution.objects.all()] == [10, 10]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("size", [1, 2, 7, 300, 10_000])
def test_a_stream_may_be_cut_at_any_byte(api, provider, newline, size):
    provider.reply("Olá, João")
    whole = post(api, stream=True).text.replace("\n", newline).encode()
    chunks = [whole[at : at + size] for at in range(0, len(whole), size)]

    def read():
        answer, held = yield from pass_on(CHAT, "openai", chunks, bytearray(), print)
        assert answer.completion.text == "Olá, João"
        assert b'"stop"' in held[0]
        yield from held

    assert b"".join(read()) == whole


@pytest.mark.parametrize("breaks", ["error", "end", "drop"])
def test_a_stream_that_fails_raises_in_the_sdk_and_stores_nothing(kind, api, provider, breaks):
    provider.reply(Reply("Half an", breaks=breaks))
    app = kind(api, stream=True)

    with pytest.raises(app.error, match=r"Overloaded|before the end|connection broke"):
        app.ask("Hi")

    assert turns() == []
    assert Execution.objects.get().status == "FAILED"


def test_a_refusal_is_passed_on_and_not_stored(app, provider):
    provider.reply(Reply("No.", finish="refused"))

    assert app.say("Hi") == "No."

    assert turns() == []


def test_a_providers_error_keeps_its_status_and_fields_but_not_the_account(app, provider):
    keys = " ".join(each["api_key"] for each in provider.settings.values())
    error = {"type": "rate_limit_error", "message": f"Slow down, org-Xy12Ab34Cd with {keys}"}
    provider.reply(Reply(status=429, error=error, headers={"Retry-After": "7"}))

    with pytest.raises((openai.RateLimitError, anthropic.RateLimitError)) as raised:
        app.ask("Hi")

    response = raised.value.response
    shown = response.json()["error"]
    assert (shown["type"], response.headers["Retry-After"]) == ("rate_limit_error", "7")
    assert set(shown["message"].split()) == {"Slow", "down,", "with", "[hidden]"}
    assert turns() == []


@pytest.mark.parametrize("route", ROUTES)
def test_the_operators_bad_key_does_not_read_as_the_callers(api, provider, route):
    provider.reply(Reply(status=401, error="Incorrect API key provided"))

    theirs, ours = post(api, route), post(api, route, {"x-api-key": "wrong"})

    assert (theirs.status_code, theirs.headers["x-should-retry"]) == (502, "false")
    assert "Your key is fine" in theirs.json()["error"]["message"]
    assert "_API_KEY on the server" in Execution.objects.get().attempt_log[0]["cause"]
    assert (ours.status_code, ours.json()["error"]["type"]) == (401, "authentication_error")
    assert ("type" in ours.json()) == (route == "/v1/messages")


@pytest.mark.parametrize(
    ("route", "model", "use"),
    [
        (ROUTES[0], "anthropic:claude-haiku-5-5", ROUTES[2]),
        (ROUTES[1], "anthropic", ROUTES[2]),
        (ROUTES[1], "gemini:flash", ROUTES[0]),
        (ROUTES[1], "embedded", ROUTES[0]),
        (ROUTES[2], "groq:llama", ROUTES[0]),
    ],
)
def test_a_dialect_that_the_provider_lacks_names_the_route_to_use(api, route, model, use):
    response = post(api, route, model=model)

    assert response.status_code == 400
    assert f"Use POST {use}" in response.json()["error"]["message"]


@pytest.mark.parametrize(
    ("route", "model", "sent"),
    [
        (0, "groq:openai/gpt-oss-120b", "openai/gpt-oss-120b"),
        (0, "local:llama3:8b", "llama3:8b"),
        (0, "groq", "test-model"),
        (1, "openai:gpt-6-luna", "gpt-6-luna"),
        (2, "anthropic:claude-haiku-5-5", "claude-haiku-5-5"),
    ],
)
def test_the_provider_is_sent_its_own_name_for_the_model(api, provider, route, model, sent):
    provider.reply("Hello")

    post(api, ROUTES[route], model=model)

    assert provider.requests[0].model == sent


def test_an_unknown_model_is_not_taken_for_a_missing_route(api, provider):
    provider.reply(Reply(status=404, error={"message": "No such one", "code": "model_not_found"}))

    with pytest.raises(openai.NotFoundError) as raised:
        ResponsesApp(api).ask("Hi", model="ft:gpt-6:mine")

    assert (raised.value.code, provider.requests[0].model) == ("model_not_found", "ft:gpt-6:mine")


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("memory", ["on", "off"])
def test_the_persons_id_reaches_the_provider_nowhere(api, provider, route, memory):
    provider.reply("Hello")
    me = "ana@example.com"
    said = {"input" if route == ROUTES[1] else "messages": [user("Hi") | {"name": me}]}
    headers = {"X-End-User-Id": me, "X-Memory": memory, "anthropic-beta": "new-thing"}
    metadata = {"user_id": me, "who": f"mailto:{me}", "plan": "pro"}
    fields = {"user": me, "safety_identifier": me, "prompt_cache_key": me, "metadata": metadata}

    assert post(api, route, headers, **fields, **said).status_code == 200

    [asked] = provider.requests
    assert me not in f"{asked.body} {asked.headers}"
    assert api.key not in str(asked.headers)
    assert asked.body["metadata"] == {"plan": "pro"}
    assert ("anthropic-beta" in asked.headers) == (route == "/v1/messages")
    assert len(turns()) == EndUser.objects.count() == (memory == "on")


def part(value):
    return [user([value])]


@pytest.mark.parametrize(
    ("route", "fields", "says"),
    [
        (1, {"previous_response_id": "resp_1"}, "whole conversation"),
        (1, {"conversation": {"id": "conv_1"}}, "whole conversation"),
        (1, {"prompt": {"id": "pmpt_1"}}, "instructions"),
        (1, {"background": True}, "stream"),
        (1, {"input": [{"type": "item_reference", "id": "msg_1"}]}, "store: false"),
        (1, {"input": [{"id": "msg_1"}]}, "store: false"),
        (1, {"input": [{"type": "image_generation_call", "id": "ig_1"}]}, "base64"),
        (1, {"input": part({"type": "input_image", "file_id": "f"})}, "base64"),
        (1, {"tools": [{"type": "file_search", "vector_store_ids": ["v"]}]}, "as text"),
        (1, {"tools": [{"type": "code_interpreter", "container": "cntr_1"}]}, "new container"),
        (1, {"tools": [{"container": {"type": "auto", "file_ids": ["f"]}}]}, "base64"),
        (0, {"messages": part({"type": "file", "file": {"file_id": "f"}})}, "base64"),
        (0, {"messages": [{"role": "assistant", "audio": {"id": "a"}}]}, "transcript"),
        (0, {"extra_body": {"google": {"cached_content": "c"}}}, "content itself"),
        (2, {"thread": {"type": "create"}}, "whole conversation"),
        (2, {"resumption": {"type": "enabled", "token": "t"}}, "whole conversation"),
        (2, {"container": "container_1"}, "new container"),
        (2, {"container": {"skills": [{"type": "custom", "skill_id": "s"}]}}, "instructions"),
        (2, {"messages": part({"source": {"type": "file", "file_id": "f"}})}, "base64"),
    ],
)
def test_a_stored_id_is_refused_with_what_to_send(api, provider, route, fields, says):
    response = post(api, ROUTES[route], **fields)

    assert (response.status_code, provider.requests) == (400, [])
    assert says in response.json()["error"]["message"]


def test_nothing_is_stored_at_the_provider(api, provider):
    provider.reply("One", "Two", "Three")
    thought = {"type": "reasoning", "id": "rs_1", "summary": []}
    sealed = thought | {"encrypted_content": "abc"}

    post(api, store=True)
    post(api, ROUTES[1], store=True, input=[user("Hi"), thought, sealed])
    post(api, store=True, model="gemini:flash")

    assert [each.body.get("store") for each in provider.requests] == [False, False, None]
    assert provider.requests[1].items == [user("Hi"), sealed]


def test_an_earlier_response_is_never_named_for_cache_diagnostics(api, provider):
    provider.reply("One", "Two")
    compare = {"comparison_response_id": "resp_1"}

    post(api, ROUTES[1], prompt_cache_options=compare)
    post(api, ROUTES[1], prompt_cache_options=compare | {"ttl": "30m"})

    sent = [each.body.get("prompt_cache_options") for each in provider.requests]
    assert sent == [None, {"ttl": "30m"}]


def test_a_photo_fits_on_these_routes_only_and_is_not_stored(api, chat, provider, settings):
    provider.reply("A cat")
    photo = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "Q" * 5_000_000}}
    message = user([{"type": "text", "text": "What is it?"}, photo])

    chat.ask(message)

    assert provider.requests[0].items == [message]
    assert turns() == [("What is it?", "A cat")]
    assert api.post("/execute", json=photo).status_code == 413
    settings.RELAY_MAX_BODY_BYTES = 4_000_000
    with pytest.raises(openai.APIStatusError, match=r"413.*4,000,000 bytes"):
        chat.ask(message)


@pytest.mark.parametrize(
    ("fields", "headers", "names"),
    [
        ({"model": None}, {}, "model"),
        ({"model": "a\0"}, {}, "model"),
        ({"messages": "Hi"}, {}, "messages"),
        ({"messages": [1]}, {}, "messages"),
        ({"stream": "yes"}, {}, "stream"),
        ({"user": {"id": 1}}, {}, "user"),
        ({"user": "a" * 5000}, {}, "user"),
        ({"user": "ana"}, {"X-Memory": "false"}, "X-Memory"),
    ],
)
def test_a_wrong_request_names_its_field(api, provider, fields, headers, names):
    response = post(api, headers=headers, **fields)

    assert (response.status_code, provider.requests) == (400, [])
    assert response.json()["error"]["message"].startswith(f"{names}: ")


def test_a_project_is_offered_and_allowed_only_its_models(api, chat, claude, provider):
    assert "groq:test-model" in [each.id for each in chat.client.models.list()]
    update_project(api.project, {"allowed_models": "openai:small, anthropic:*"})

    assert [each.id for each in chat.client.models.list()] == ["openai:small"]
    assert [each.id for each in claude.client.models.list()] == ["anthropic:test-model"]
    with pytest.raises(openai.PermissionDeniedError, match="openai:small"):
        chat.ask("Hi", model="large")
    with pytest.raises(openai.PermissionDeniedError, match="openai:painter"):
        ResponsesApp(api).ask("Hi", model="small", tools=[{"type": "image", "model": "painter"}])
    assert provider.requests == []


def test_on_a_server_a_client_that_leaves_cancels_the_call(api, provider, start_server):
    server = start_server()
    app = ChatApp(api, url=server.url)
    provider.reply(Reply(pieces=["Half", threading.Event()]))
    call = {"model": "test-model", "messages": [user("Hi")], "user": "joão"}

    with app.client.chat.completions.create(**call, stream=True) as stream:
        next(stream)

    assert provider.requests[0].hung_up.wait(10)
    assert turns() == []
    # The server cannot read such a header, and the call must not go on as someone else's.
    response = api.at(server).post(ROUTES[0], json=call, headers={"X-End-User-Id": "é".encode()})
    assert (response.status_code, len(provider.requests)) == (400, 1)
