"""Cuts what is left of a transcript into passages that a model can read in one go."""

from datetime import datetime
from typing import NamedTuple

from django.db.models import Q, QuerySet

from memory.cutting import cut
from pals.models import Learning, Message, Role

PASSAGE_CHARS = 12_000
MAX_LINES = 60
# The PAL's words only show what the participant was answering.
MAX_REPLY_CHARS = 600
# The parts of one long message overlap, so that no sentence is only ever seen in halves.
OVERLAP_CHARS = 300
MIN_PASSAGE_CHARS = 4 * OVERLAP_CHARS


class Line(NamedTuple):
    message_id: int
    role: str
    text: str
    said_at: datetime
    # Where in its message the next passage starts; 0 if this line reaches the message's end.
    resume_at: int = 0


def unread(learning: Learning) -> QuerySet[Message]:
    """The first may be begun already."""
    messages = learning.conversation.messages.all()
    if until := learning.learned_until:
        read = Q(created_at=until, pk__lte=learning.learned_message)
        return messages.filter(created_at__gte=until).exclude(read)
    return messages


def unread_lines(learning: Learning) -> list[Line]:
    """More than enough for a passage."""
    rows = unread(learning).values_list("pk", "role", "content", "created_at")[: MAX_LINES + 1]
    return [Line(*row) for row in rows]


def passage(lines: list[Line], start: int, room: int) -> list[Line]:
    """As many lines as fit, the first of them from its character `start`."""
    taken: list[Line] = []
    for line in lines[:MAX_LINES]:
        offset = 0 if taken else start
        text = line.text[offset:] if line.role == Role.USER else cut(line.text, MAX_REPLY_CHARS)
        if len(text) > room:
            if line.role == Role.USER and not any(each.role == Role.USER for each in taken):
                resume_at = offset + room - OVERLAP_CHARS
                return [*taken, line._replace(text=text[:room], resume_at=resume_at)]
            break
        taken.append(line._replace(text=text))
        room -= len(text)
    # A question stays with its answer.
    if 1 < len(taken) < len(lines) and taken[-1].role == Role.ASSISTANT:
        taken.pop()
    return taken


def advance(learning: Learning, read: list[Line]) -> None:
    """Move a learning's place past a passage."""
    whole = [line for line in read if not line.resume_at]
    if whole:
        learning.learned_until, learning.learned_message = whole[-1].said_at, whole[-1].message_id
    learning.learned_chars = read[-1].resume_at if read else 0
