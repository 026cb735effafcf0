"""A scripted model whose answers can be told from its prompts."""

import json
import re

from tests.support.learning import is_check, is_learning, verdicts
from tests.support.provider import Reply

ECHO = {"type": "object", "properties": {"said": {"type": "string"}}, "required": ["said"]}


def outside_memory(text):
    return re.sub("(?s)<memory>.*?</memory>", "", text)


def _last_said(request):
    theirs = (each["content"] for each in reversed(request.messages) if each["role"] == "user")
    said = next(filter(None, (outside_memory(text).strip() for text in theirs)))
    return said.rpartition("\n")[2]


def echo(request):
    """Says the last line back, as ECHO's JSON. Learning makes each message a fact.

    If it is offered a tool, it calls that first.
    """
    if is_check(request):
        return verdicts(request)
    if not is_learning(request):
        if request.body.get("tools") and "call_0" not in json.dumps(request.items):
            return Reply(calls=[("look", {})])
        return {"said": _last_said(request)}
    said = re.findall(r'<participant number="(\d+)">(.*?)</participant>', request.prompt)
    new = {"topic": "other", "repeats": None, "replaces": []}
    facts = [{"message": int(number), "quote": text, "text": text, **new} for number, text in said]
    return {"facts": facts, "summary": said[-1][1]}


def create_pal(client, **fields):
    body = {"pal_name": "Echo", "system_prompt": "Repeat.", **fields}
    response = client.post("/v2/pals", json=body)
    assert response.status_code == 200, response.text
    return response.json()["pal_id"]
