"""A one-node LangGraph with the PostgreSQL checkpointer as its memory, behind FastAPI."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from typing import Annotated, Any

from fastapi import FastAPI, Header, HTTPException
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, SystemMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import START, MessagesState, StateGraph
from openai import DefaultAioHttpClient
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

from benchmarks.peers import common
from benchmarks.peers.common import Call, Contact, Result
from benchmarks.workload import SYSTEM_PROMPT, WINDOW


class State(MessagesState):
    output: dict[str, Any]


@cache
def structured_model(name: str) -> Runnable:
    model = ChatOpenAI(
        model=name, use_responses_api=False, http_async_client=DefaultAioHttpClient()
    )
    return model.with_structured_output(Contact)


async def answer(state: State, config: RunnableConfig) -> dict[str, Any]:
    model = structured_model(config["configurable"]["model"])
    contact = await model.ainvoke([SystemMessage(SYSTEM_PROMPT), *state["messages"]])
    # Dropping what has left the window keeps each checkpoint small. Earlier ones still hold it.
    expired = [RemoveMessage(id=message.id) for message in state["messages"][: 1 - 2 * WINDOW]]
    return {
        "messages": [*expired, AIMessage(contact.model_dump_json())],
        "output": contact.model_dump(),
    }


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    settings = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    async with AsyncConnectionPool(
        common.DATABASE_URL, min_size=common.POOL_SIZE, kwargs=settings, open=False
    ) as pool:
        async with pool.connection() as connection:
            await connection.execute(common.CREATE_KEYS)
            await connection.execute("INSERT INTO api_keys VALUES (%s, 1)", [common.KEY_DIGEST])
        checkpointer = AsyncPostgresSaver(pool)
        await checkpointer.setup()
        graph = StateGraph(State).add_node(answer).add_edge(START, "answer")
        app.state.pool = pool
        app.state.graph = graph.compile(checkpointer=checkpointer)
        yield


app = FastAPI(lifespan=lifespan)


@app.get("/health")
async def health() -> None:
    return None


@app.post("/execute")
async def execute(call: Call, x_api_key: Annotated[str, Header()]) -> Result:
    async with app.state.pool.connection() as connection:
        found = await connection.execute(
            "SELECT project_id FROM api_keys WHERE digest = %s", [common.digest(x_api_key)]
        )
        key = await found.fetchone()
    if key is None:
        raise HTTPException(401)
    thread_id = f"{key['project_id']}:{call.end_user_id}"
    state = await app.state.graph.ainvoke(
        {"messages": [HumanMessage(call.prompt)]},
        {"configurable": {"thread_id": thread_id, "model": call.model}},
        durability="exit",  # The cheapest mode: one checkpoint a call, written before the reply.
    )
    return Result(output=state["output"])
