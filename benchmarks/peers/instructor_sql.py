"""FastAPI, Instructor and three hand-written SQL statements."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

import asyncpg
import instructor
from fastapi import FastAPI, Header, HTTPException
from openai import AsyncOpenAI, DefaultAioHttpClient

from benchmarks.peers import common
from benchmarks.peers.common import Call, Contact, Result
from benchmarks.workload import SYSTEM_PROMPT, WINDOW

CREATE_TURNS = """
    CREATE TABLE turns (
        id bigserial PRIMARY KEY,
        project_id bigint NOT NULL,
        end_user_id text NOT NULL,
        input text NOT NULL,
        output jsonb NOT NULL,
        created_at timestamptz NOT NULL DEFAULT now()
    );
    CREATE INDEX ON turns (project_id, end_user_id, id)
"""
AUTHENTICATE = "SELECT project_id FROM api_keys WHERE digest = $1"
LOAD = """
    SELECT input, output FROM turns WHERE project_id = $1 AND end_user_id = $2
    ORDER BY id DESC LIMIT $3
"""
STORE = "INSERT INTO turns (project_id, end_user_id, input, output) VALUES ($1, $2, $3, $4)"

# Prepared once; given the plain model, Instructor would do this on every call.
RESPONSE_MODEL = instructor.openai_schema(Contact)


async def keep_session(connection: asyncpg.Connection) -> None:
    """Spare the pool its reset query on every release: nothing here changes a session."""


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    size = common.POOL_SIZE
    async with (
        asyncpg.create_pool(
            common.DATABASE_URL, min_size=size, max_size=size, reset=keep_session
        ) as pool,
        AsyncOpenAI(http_client=DefaultAioHttpClient()) as openai,
    ):
        await pool.execute(common.CREATE_KEYS)
        await pool.execute(CREATE_TURNS)
        await pool.execute("INSERT INTO api_keys VALUES ($1, 1)", common.KEY_DIGEST)
        app.state.pool = pool
        app.state.llm = instructor.from_openai(openai)
        yield


app = FastAPI(lifespan=lifespan)


@app.get("/health")
async def health() -> None:
    return None


@app.post("/execute")
async def execute(call: Call, x_api_key: Annotated[str, Header()]) -> Result:
    async with app.state.pool.acquire() as connection:
        project_id = await connection.fetchval(AUTHENTICATE, common.digest(x_api_key))
        if project_id is None:
            raise HTTPException(401)
        turns = await connection.fetch(LOAD, project_id, call.end_user_id, WINDOW)
    messages = [{"role": "system", "content": SYSTEM_PROMPT}]
    for said, answered in reversed(turns):
        messages.append({"role": "user", "content": said})
        messages.append({"role": "assistant", "content": answered})
    messages.append({"role": "user", "content": call.prompt})
    contact = await app.state.llm.create(
        model=call.model, messages=messages, response_model=RESPONSE_MODEL, max_retries=3
    )
    await app.state.pool.execute(
        STORE, project_id, call.end_user_id, call.prompt, contact.model_dump_json()
    )
    return Result(output=contact)
