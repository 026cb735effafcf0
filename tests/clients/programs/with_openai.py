import json
import os

from openai import OpenAI

client = OpenAI(base_url=f"{os.environ['RELIANT_URL']}/v1", api_key=os.environ["RELIANT_KEY"])
ana = {"model": "gpt-6-luna", "user": "ana-7391"}

messages = [{"role": "user", "content": "I live in Ghent."}]
print(client.chat.completions.create(**ana, messages=messages).choices[0].message.content)

parameters = {"type": "object", "properties": {"city": {"type": "string"}}}
tools = [{"type": "function", "function": {"name": "weather", "parameters": parameters}}]
messages = [{"role": "user", "content": "What is the weather where I live?"}]
while True:
    # GPT-6 takes tools on this route only with reasoning off.
    with client.chat.completions.stream(
        **ana, messages=messages, tools=tools, reasoning_effort="none"
    ) as stream:
        for event in stream:
            if event.type == "content.delta":
                print(event.delta, end="")
        reply = stream.get_final_completion().choices[0].message
    if not reply.tool_calls:
        break
    messages.append(reply)
    for call in reply.tool_calls:
        city = json.loads(call.function.arguments)["city"]
        messages.append({"role": "tool", "tool_call_id": call.id, "content": f"Rain in {city}."})
