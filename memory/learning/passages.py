"""Cuts what is left of a transcript into passages that a model can read in one go."""

from datetime import datetime
from typing import NamedTuple

from django.db.models import Q, QuerySet

from memory.cutting import cut
from memory.models import Learning, Turn

PASSAGE_CHARS = 12_000
MAX_LINES = 60
# The assistant's words only show what the participant was answering.
MAX_REPLY_CHARS = 600
# The parts of one long message overlap, so that no sentence is only ever seen in halves.
OVERLAP_CHARS = 300
MIN_PASSAGE_CHARS = 4 * OVERLAP_CHARS


class Line(NamedTuple):
    turn_id: int
    # The participant's, and not the assistant's.
    is_theirs: bool
    text: str
    said_at: datetime
    # Where in its message the next passage starts; 0 if this line reaches the message's end.
    resume_at: int = 0


def _learned(learning: Learning) -> Q:
    """Of the turns at the time where it stands, those that it has read."""
    return Q(created_at=learning.learned_until, pk__lte=learning.learned_turn)


def unread(learning: Learning) -> QuerySet[Turn]:
    """In order. The first may be begun already."""
    turns = Turn.objects.filter(thread=learning.thread_id).order_by("created_at", "pk")
    if until := learning.learned_until:
        return turns.filter(created_at__gte=until).exclude(_learned(learning))
    return turns


def unread_lines(learning: Learning) -> list[Line]:
    """More than enough for a passage, after the reply that the first of them answers."""
    lines = [
        Line(turn.pk, message.role == "user", message.content, turn.created_at)
        for turn in unread(learning)[: MAX_LINES // 2 + 1]
        for message in turn.messages
    ]
    if learning.learned_until and not learning.learned_chars:
        learned = Turn.objects.filter(_learned(learning), thread=learning.thread_id)
        if last := learned.exclude(output="").order_by("pk").last():
            lines.insert(0, Line(last.pk, False, last.output, last.created_at))
    return lines


def _both_ends(reply: str) -> str:
    """A long reply's question is usually its last sentence."""
    half = MAX_REPLY_CHARS // 2
    return cut(reply[:-half], half) + reply[-half:]


def passage(lines: list[Line], start: int, room: int) -> list[Line]:
    """As many lines as fit, the first of them from its character `start`."""
    taken: list[Line] = []
    for line in lines[:MAX_LINES]:
        offset = 0 if taken else start
        text = line.text[offset:] if line.is_theirs else _both_ends(line.text)
        if len(text) > room:
            if line.is_theirs and not any(each.is_theirs for each in taken):
                resume_at = offset + room - OVERLAP_CHARS
                return [*taken, line._replace(text=text[:room], resume_at=resume_at)]
            break
        taken.append(line._replace(text=text))
        room -= len(text)
    # A question stays with its answer.
    if 1 < len(taken) < len(lines) and not taken[-1].is_theirs:
        taken.pop()
    return taken


def advance(learning: Learning, read: list[Line]) -> None:
    """Move a learning's place past a passage."""
    whole = [line for line in read if not line.resume_at]
    if whole:
        learning.learned_until, learning.learned_turn = whole[-1].said_at, whole[-1].turn_id
    learning.learned_chars = read[-1].resume_at if read else 0
