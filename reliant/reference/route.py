"""What the reference has to be told about a route. The rest is read from its view."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Reply:
    description: str
    # A serializer, a JSON Schema, or None for no body.
    body: Any = None
    example: Any = None
    media_type: str = "application/json"


@dataclass(frozen=True)
class Route:
    """Its summary is the first sentence of its view's docstring."""

    # Such as "GET /schemas/{schema_id}".
    line: str
    # What generated clients call it.
    name: str
    # A serializer stands for the whole reply. Text is the reason for a refusal; those that any
    # route can give are added.
    replies: Mapping[int, Any]
    body: Any = None
    # Bodies by title, each of which works as it stands.
    examples: Mapping[str, Any] = field(default_factory=dict)
    query: Any = None
    idempotent: bool = False
    # The 200 that it gives instead when asked to stream.
    streamed: Reply | None = None
    # For a route whose view serves several, or has no docstring.
    summary: str = ""
    note: str = ""

    @property
    def method(self) -> str:
        return self.line.split()[0]

    @property
    def path(self) -> str:
        return self.line.split()[1]


@dataclass(frozen=True)
class Subject:
    name: str
    description: str
    routes: list[Route]


# The schema of an event stream is that of each of its events.
EVENT = {"type": "object", "properties": {"event": {"type": "string"}, "data": {"type": "string"}}}

DELETED = {204: Reply("Deleted.")}
