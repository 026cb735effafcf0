"""What the two FastAPI peers share."""

import hashlib
import os
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from benchmarks.workload import EMAIL_PATTERN

DATABASE_URL = os.environ["DATABASE_URL"]
POOL_SIZE = 10
CREATE_KEYS = "CREATE TABLE api_keys (digest text PRIMARY KEY, project_id bigint NOT NULL)"


def digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()


KEY_DIGEST = digest(os.environ["API_KEY"])


# The workload's SCHEMA, in the form that Instructor and LangChain validate against.
class Contact(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str
    email: str = Field(pattern=EMAIL_PATTERN)
    phone: str | None


class Call(BaseModel):
    prompt: str
    model: str
    end_user_id: str


class Result(BaseModel):
    status: Literal["SUCCESS"] = "SUCCESS"
    output: Contact
