"""Any part of a request or a reply may have the wrong type, and none causes a server error."""

import json
import random

import pytest

from tests.relay.conftest import assistant, user
from tests.relay.test_memory import LOOKS_UP, pin
from tests.support.provider import Reply

ODD = [None, True, 7, "", "\0\ud800", [], [None], [[]], {}, {"type": []}, [{"type": {}}], [{}]]
RESULT = {"type": "tool_result", "tool_use_id": "1", "content": [{"type": "text", "text": "Rain"}]}
TALK = [
    user([{"type": "text", "text": "Hi"}, {"type": "image", "source": {"data": "QQ=="}}]),
    assistant([{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": "Hello"}]),
    user("The weather?") | {"name": "Ana"},
    user([RESULT]),
]
OPTIONS = {
    "metadata": {"plan": "pro"},
    "tools": [{"name": "weather"}],
    "tool_choice": {"type": "any"},
    "stream_options": {"include_usage": False},
    "prompt_cache_options": {"mode": "implicit"},
    "prompt_cache_key": "key",
}


def spoiled(value, chance):
    """A copy with one part replaced."""
    value = json.loads(json.dumps(value))
    places, inside = [], [value]
    for each in inside:
        for key in each if isinstance(each, dict) else range(len(each)):
            places.append((each, key))
            if isinstance(each[key], dict | list):
                inside.append(each[key])
    parent, key = chance.choice(places)
    parent[key] = chance.choice(ODD)
    return value


@pytest.mark.parametrize("route", ["chat/completions", "responses", "messages"])
@pytest.mark.parametrize("stream", [False, True])
def test_a_part_of_the_wrong_type_is_passed_on_or_refused(api, provider, caplog, route, stream):
    pin(api)
    chance = random.Random(route)
    body = {"model": "gpt-6-luna", "input" if route == "responses" else "messages": TALK, **OPTIONS}

    def answer(request):
        request.body["stream_options"] = {"include_usage": True}
        if not stream:
            return Reply(raw=spoiled(json.loads(LOOKS_UP.body(request)), chance))
        events = [each.partition("data: ")[2] for each in LOOKS_UP.events(request)]
        odd = spoiled([json.loads(each) for each in events if "[DONE]" not in each], chance)
        raw = "".join(f"data: {json.dumps(each)}\n\n" for each in odd)
        return Reply(raw=raw, headers={"Content-Type": "text/event-stream"})

    provider.respond_with(answer)
    statuses = set()
    for _ in range(40):
        odd = json.dumps(spoiled(body, chance) | {"stream": stream, "user": "ana"})
        statuses.add(api.post(f"/v1/{route}", content=odd).status_code)

    assert not [each.exc_info for each in caplog.records if each.exc_info]
    assert {200} <= statuses <= {200, 400, 502}
