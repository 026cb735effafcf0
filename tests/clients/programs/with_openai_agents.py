import asyncio
import os

import agents
from openai import AsyncOpenAI

reliant = AsyncOpenAI(base_url=f"{os.environ['RELIANT_URL']}/v1", api_key=os.environ["RELIANT_KEY"])
agents.set_default_openai_client(reliant, use_for_tracing=False)
# Otherwise it uploads every prompt to OpenAI, whatever the address.
agents.set_tracing_disabled(True)


@agents.function_tool
def weather(city: str) -> str:
    return f"Rain in {city}."


ana = agents.ModelSettings(extra_args={"user": "ana-7391"})
agent = agents.Agent("Helper", model="gpt-6-luna", model_settings=ana, tools=[weather])


async def main():
    print((await agents.Runner.run(agent, "I live in Ghent.")).final_output)
    reply = agents.Runner.run_streamed(agent, "What is the weather where I live?")
    async for event in reply.stream_events():
        if event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
            print(event.data.delta, end="")


asyncio.run(main())
