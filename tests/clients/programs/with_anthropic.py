import os

from anthropic import Anthropic

client = Anthropic(base_url=os.environ["RELIANT_URL"], api_key=os.environ["RELIANT_KEY"])
ana = {"model": "claude-haiku-5-5", "max_tokens": 1000, "metadata": {"user_id": "ana-7391"}}

messages = [{"role": "user", "content": "I live in Ghent."}]
print(client.messages.create(**ana, messages=messages).content[-1].text)

parameters = {"type": "object", "properties": {"city": {"type": "string"}}}
tools = [{"name": "weather", "input_schema": parameters}]
messages = [{"role": "user", "content": "What is the weather where I live?"}]
while True:
    with client.messages.stream(**ana, messages=messages, tools=tools) as stream:
        for text in stream.text_stream:
            print(text, end="")
        reply = stream.get_final_message()
    if reply.stop_reason != "tool_use":
        break
    results = [
        {"type": "tool_result", "tool_use_id": call.id, "content": f"Rain in {call.input['city']}."}
        for call in reply.content
        if call.type == "tool_use"
    ]
    messages.append({"role": "assistant", "content": reply.content})
    messages.append({"role": "user", "content": results})
