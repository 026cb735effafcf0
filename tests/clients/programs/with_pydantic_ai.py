import asyncio
import os

from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

reliant = OpenAIProvider(f"{os.environ['RELIANT_URL']}/v1", os.environ["RELIANT_KEY"])
model = OpenAIResponsesModel("gpt-6-luna", provider=reliant)
agent = Agent(model, model_settings={"openai_user": "ana-7391"})


@agent.tool_plain
def weather(city: str) -> str:
    return f"Rain in {city}."


async def main():
    print((await agent.run("I live in Ghent.")).output)
    async with agent.run_stream("What is the weather where I live?") as reply:
        async for text in reply.stream_text(delta=True):
            print(text, end="")


asyncio.run(main())
