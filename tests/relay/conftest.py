"""The real SDKs, each used as an app would use it."""

import json

import anthropic
import httpx2
import openai
import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState

from memory.models import Turn

WEATHER = {"type": "object", "properties": {"file_id": {"type": "string"}}}


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def turns():
    return list(Turn.objects.order_by("pk").values_list("input", "output"))


def sent(request):
    return json.dumps(request.body, ensure_ascii=False)


class App:
    def __init__(self, api, stream=False, url=None):
        from reliant.wsgi import application

        transport = None if url else httpx2.WSGITransport(app=application)
        self.stream, self.client = (
            stream,
            self.sdk(
                base_url=(url or "http://localhost") + self.base,
                api_key=api.key,
                max_retries=0,
                http_client=httpx2.Client(transport=transport, trust_env=False),
            ),
        )

    def ask(self, *messages, person="ana", model="test-model", **options):
        """The reply as the SDK gives it."""
        messages = [user(each) if isinstance(each, str) else each for each in messages]
        return self.create(messages, model=model, **self.naming(person), **options)

    def say(self, *messages, **options):
        return self.text(self.ask(*messages, **options))

    def naming(self, person):
        return {"user": person} if person else {}


class ChatApp(App):
    sdk, base, error = openai.OpenAI, "/v1", openai.APIError
    tools = [{"type": "function", "function": {"name": "weather", "parameters": WEATHER}}]
    forced = {"type": "function", "function": {"name": "weather"}}

    def create(self, messages, **options):
        if not self.stream:
            return self.client.chat.completions.create(messages=messages, **options)
        state = ChatCompletionStreamState()
        for chunk in self.client.chat.completions.create(messages=messages, stream=True, **options):
            if not (chunk.choices and chunk.choices[0].finish_reason == "content_filter"):
                state.handle_chunk(chunk)
        return state.current_completion_snapshot

    def text(self, reply):
        return reply.choices[0].message.content

    def after_tools(self, reply, result):
        message = reply.choices[0].message
        answer = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": result}
        return [message.model_dump(exclude_none=True), answer]


class ResponsesApp(App):
    sdk, base, error = openai.OpenAI, "/v1", openai.APIError
    tools = [{"type": "function", "name": "weather", "parameters": WEATHER}]
    forced = {"type": "function", "name": "weather"}

    def create(self, messages, **options):
        reply = self.client.responses.create(input=messages, stream=self.stream, **options)
        return list(reply)[-1].response if self.stream else reply

    def text(self, reply):
        return reply.output_text

    def after_tools(self, reply, result):
        answer = {"type": "function_call_output", "call_id": reply.output[-1].call_id}
        said = [item.model_dump(exclude_none=True) for item in reply.output]
        return [*said, answer | {"output": result}]


class MessagesApp(App):
    sdk, base, error = anthropic.Anthropic, "", anthropic.APIError
    tools = [{"name": "weather", "input_schema": WEATHER}]
    forced = {"type": "tool", "name": "weather"}

    def naming(self, person):
        return {"metadata": {"user_id": person}} if person else {}

    def create(self, messages, **options):
        if not self.stream:
            return self.client.messages.create(messages=messages, max_tokens=99, **options)
        with self.client.messages.stream(messages=messages, max_tokens=99, **options) as stream:
            return stream.get_final_message()

    def text(self, reply):
        return "".join(block.text for block in reply.content if block.type == "text")

    def after_tools(self, reply, result):
        [call] = [block for block in reply.content if block.type == "tool_use"]
        answer = {"type": "tool_result", "tool_use_id": call.id, "content": result}
        said = [block.model_dump(exclude_none=True) for block in reply.content]
        return [assistant(said), user([answer])]


APPS = [ChatApp, ResponsesApp, MessagesApp]


@pytest.fixture(params=APPS)
def kind(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def app(request, kind, api):
    return kind(api, stream=request.param)


@pytest.fixture
def chat(api):
    return ChatApp(api)


@pytest.fixture
def claude(api):
    return MessagesApp(api)
