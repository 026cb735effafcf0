"""How an app says something through each door.

Each function returns the texts that it was told are stored, or raises NotDone.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from uuid import uuid4

# In system text and tool results, which no door may store.
UNKEPT = "zqunkept"
# Close in meaning to "dog", and in no text itself.
QUERY = "parrot"
# Of a request that is stored whole or not at all.
PART, PARTS = ", part ", 3
# How a call is made, where its door has that way: sent once, sent twice, or as a tool loop.
ONCE, RETRIED, WITH_TOOLS = MANNERS = ("once", "retried", "with tools")
_AS_IF_ERASED = ("erased", "no such memory", "turned memory off")


class NotDone(Exception):
    def __init__(self, response, as_if_erased=False):
        super().__init__(response.status_code, response.text[:1000])
        # Whether an erasure or an opt-out during the call would explain it.
        self.response, self.as_if_erased = response, as_if_erased


@dataclass
class Visit:
    # Takes a path, a body and headers, and returns the response.
    send: Callable
    person: str
    manner: str = ONCE
    schema: str = "echo"
    external_id: str = ""
    provider: str = "openai"
    recall: bool = False
    pal: str = ""
    # Its conversation uses this legacy tag in place of a store.
    tag: str = ""
    # Gives a key that is bound to the person.
    key: Callable = str
    tool_result: Callable = str
    memory_off: bool = False

    def post(self, path, body, headers=None, erased=()):
        """`erased` are the statuses that mean that the person was erased meanwhile."""
        self.response = self.send(path, body, headers or {})
        if self.response.status_code != 200:
            raise NotDone(self.response, self.response.status_code in erased)
        return self.response.text

    def post_in_manner(self, path, body, erased=()):
        """A retry has an idempotency key. Returns the last reply."""
        if self.manner != RETRIED:
            return self.post(path, body, erased=erased)
        headers = {"Idempotency-Key": str(uuid4())}
        self.post(path, body, headers, erased)
        return self.post(path, body, headers, (*erased, 410))

    def expect(self, condition, as_if_erased=False):
        if not condition:
            raise NotDone(self.response, as_if_erased)

    @property
    def chat(self):
        return {"end_user_id": self.person, "external_id": self.external_id}

    @property
    def thread(self):
        return self.chat | {"schema_id": self.schema}

    @property
    def call(self):
        return self.thread | {"provider": self.provider, "model": "test-model"}


def _is_stored(result):
    return not result["metadata"].get("opted_out") and result["metadata"]["memory"]["stored"]


def execute(visit, text):
    body = visit.call | {"prompt": text, "options": {"recall": visit.recall}}
    reply = json.loads(visit.post_in_manner("/execute", body))
    assert reply["output"] == {"said": text}
    return [text] if _is_stored(reply) else []


def batch(visit, text):
    texts = [f"{text}, item {number}" for number in range(3)]
    reply = json.loads(visit.post_in_manner("/execute-batch", visit.call | {"prompts": texts}))
    visit.expect(reply["summary"]["success"] == len(texts))
    assert [each["output"]["said"] for each in reply["results"]] == texts
    return texts if all(map(_is_stored, reply["results"])) else []


def open_conversation(visit):
    memory = {"participant_tags": [visit.person]}
    if visit.tag:
        memory = {"memory_stores": [visit.tag], "end_user_id": visit.person}
    opened = json.loads(visit.post("/v2/conversations", {"pal_id": visit.pal, **memory}))
    return f"/v2/conversations/{opened['conversation_id']}"


def respond(visit, text, path, stream=False):
    reply = visit.post_in_manner(f"{path}/respond", {"text": text, "stream": stream}, [400])
    if stream:
        _, done, reply = reply.partition("event: done\ndata: ")
        visit.expect(done)
    reply = json.loads(reply)
    assert json.loads(reply["text"]) == {"said": text}
    return [text] if reply["stored"] else []


def converse(visit, text, stream=False):
    """A conversation of one message, which is then learned."""
    path = open_conversation(visit)
    stored = respond(visit, text, path, stream)
    visit.post(f"{path}/end", {}, erased=[400])
    return stored


def chat_request(person, said, result):
    call = {"id": "call_0", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    step = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call_0", "content": result},
    ]
    messages = [{"role": "system", "content": UNKEPT}, said, *(step if result else ())]
    tool = {"type": "function", "function": {"name": "look"}}
    return "/v1/chat/completions", {"user": person, "messages": messages}, tool, "data: [DONE]"


def _responses_request(person, said, result):
    step = [
        {"type": "function_call", "call_id": "call_0", "name": "look", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "call_0", "output": result},
    ]
    body = {"user": person, "instructions": UNKEPT, "input": [said, *(step if result else ())]}
    return "/v1/responses", body, {"type": "function", "name": "look"}, "event: response.completed"


def _messages_request(person, said, result):
    call = {"type": "tool_use", "id": "call_0", "name": "look", "input": {}}
    answer = {"type": "tool_result", "tool_use_id": "call_0", "content": result}
    step = [{"role": "assistant", "content": [call]}, {"role": "user", "content": [answer]}]
    body = {"metadata": {"user_id": person}, "system": UNKEPT, "max_tokens": 999}
    body["messages"] = [said, *(step if result else ())]
    tool = {"name": "look", "input_schema": {"type": "object"}}
    return "/v1/messages", body, tool, "event: message_stop"


def _relay(request, visit, text, stream=False):
    headers = {"X-External-Id": visit.external_id} if visit.external_id else {}
    if visit.memory_off:
        headers["X-Memory"] = "off"

    def ask(result=""):
        path, body, tool, ending = request(visit.person, {"role": "user", "content": text}, result)
        body |= {"model": "test-model", "stream": stream}
        if visit.manner == WITH_TOOLS:
            body["tools"] = [tool]
        reply = visit.post(path, body, headers)
        visit.expect(not stream or ending in reply)
        return reply

    reply = ask()
    if visit.manner != ONCE:
        reply = ask(f"{UNKEPT} {visit.tool_result()}" if visit.manner == WITH_TOOLS else "")
    assert text.split()[-1] in reply
    return [] if visit.memory_off else [text]


def _parts(text):
    return [f"{text}{PART}{number}" for number in range(PARTS)]


def add(visit, text):
    *turns, fact = texts = _parts(text)
    messages = [{"role": "system", "content": UNKEPT}]
    for said in turns:
        answer = {"role": "assistant", "content": json.dumps({"said": said})}
        messages += [{"role": "user", "content": said}, answer]
    body = visit.chat | {"messages": messages, "facts": [fact]}
    for _ in range(2 if visit.manner == RETRIED else 1):
        reply = json.loads(visit.post("/memory/add", body, erased=[409]))
    return [] if reply.get("opted_out") else texts


def import_turns(visit, text):
    texts = _parts(text)
    body = visit.thread | {"turns": [{"input": each, "output": {"said": each}} for each in texts]}
    for _ in range(2 if visit.manner == RETRIED else 1):
        visit.post("/memory/import", body, erased=[409])
    return texts


def context(visit, text):
    visit.post("/memory/context", visit.chat | {"query": text if visit.recall else QUERY})


def search(visit, text):
    visit.post("/memory/search", visit.thread | {"query": text if visit.recall else QUERY})


def use_tool(visit, name, **arguments):
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call"}
    message["params"] = {"name": name, "arguments": arguments}
    headers = {"Authorization": f"Bearer {visit.key()}"}
    result = json.loads(visit.post("/mcp", message, headers, erased=[401]))["result"]
    if result.get("isError"):
        why = result["content"][0]["text"]
        raise NotDone(visit.response, any(each in why for each in _AS_IF_ERASED))
    return result["structuredContent"]


def remember(visit, text):
    for _ in range(2 if visit.manner == RETRIED else 1):
        use_tool(visit, "remember", text=text)
    return [text]


def recall(visit, text):
    use_tool(visit, "recall", query=text if visit.recall else QUERY)


def forget(visit, text):
    use_tool(visit, "forget", memory_id=use_tool(visit, "remember", text=text)["memory_id"])
    assert text not in use_tool(visit, "recall", query=text)["context"]


def _both_ways(name, door):
    return {name: door, f"{name} streamed": partial(door, stream=True)}


RESPOND = _both_ways("respond", converse)
RELAY = {
    **_both_ways("relay chat", partial(_relay, chat_request)),
    **_both_ways("relay responses", partial(_relay, _responses_request)),
    **_both_ways("relay messages", partial(_relay, _messages_request)),
}
ASKING = {"execute": execute, "batch": batch, **RESPOND, **RELAY}
WRITING = {**ASKING, "add": add, "import": import_turns, "mcp remember": remember}
READING = {"context": context, "search": search, "mcp recall": recall, "mcp forget": forget}
DOORS = WRITING | READING
