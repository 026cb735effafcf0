import os

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

model = ChatOpenAI(
    model="gpt-6-luna",
    base_url=f"{os.environ['RELIANT_URL']}/v1",
    api_key=os.environ["RELIANT_KEY"],
    model_kwargs={"user": "ana-7391"},
)
print(model.invoke("I live in Ghent.").text)


def weather(city: str) -> str:
    """Today's weather."""
    return f"Rain in {city}."


agent = create_agent(model, tools=[weather])
question = {"messages": [{"role": "user", "content": "What is the weather where I live?"}]}
for piece, source in agent.stream(question, stream_mode="messages"):
    if source["langgraph_node"] == "model":
        print(piece.text, end="")
