"""A scripted model whose answers can be told from its prompts."""

import re

from tests.support.learning import is_check, is_learning, verdicts

ECHO = {"type": "object", "properties": {"said": {"type": "string"}}, "required": ["said"]}


def echo(request):
    """Says the last line back, as ECHO's JSON. Learning makes each message a fact."""
    if is_check(request):
        return verdicts(request)
    if not is_learning(request):
        return {"said": request.prompt.rpartition("\n")[2]}
    said = re.findall(r'<participant number="(\d+)">(.*?)</participant>', request.prompt)
    new = {"topic": "other", "repeats": None, "replaces": []}
    facts = [{"message": int(number), "quote": text, "text": text, **new} for number, text in said]
    return {"facts": facts, "summary": said[-1][1]}


def create_pal(client):
    response = client.post("/v2/pals", json={"pal_name": "Echo", "system_prompt": "Repeat."})
    assert response.status_code == 200, response.text
    return response.json()["pal_id"]
