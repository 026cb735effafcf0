"""Schemas as people write and generate them."""

from datetime import date
from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, Field

TEXT = {"type": "string"}


def record(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


class Mood(StrEnum):
    CALM = "calm"
    CROSS = "cross"


class Call(BaseModel):
    kind: Literal["call"]
    number: str = Field(pattern=r"^\d+$")


class Letter(BaseModel):
    kind: Literal["letter"]


class Visit(BaseModel):
    name: str = Field(max_length=5000)
    age: int = Field(ge=0, examples=[31])
    mood: Mood = Field(description="How they seemed.")
    follow_up: Call | Letter = Field(discriminator="kind")
    day: date | None = None
    tags: list[str] = []


ZOD = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    **record(
        name=TEXT | {"minLength": 1},
        age={"type": "integer", "minimum": -(2**53) + 1, "maximum": 2**53 - 1},
        email=TEXT | {"format": "email", "pattern": r"^(?!\.)[\w.]+@[a-z.]+$"},
        size={"anyOf": [TEXT | {"enum": ["S", "L"]}, {"type": "null"}]},
    ),
}
