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
    if learning.for_profile:
        # Its thread is open, and a slow call or an import adds turns with earlier dates. Ids rise
        # in the order of committing, since each writer holds the thread's lock.
        return turns.filter(for_profile=True, pk__gt=learning.learned_turn).order_by("pk")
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
    if lines and not learning.learned_chars and (last := _turn_before(learning, lines[0])):
        lines.insert(0, Line(last.pk, False, last.output, last.created_at))
    if (
        learning.tag_id
        and Turn.objects.filter(thread=learning.thread_id, for_profile=True).exists()
    ):
        # A reply may repeat the profile, and a tag is or may become other people's too.
        return [line for line in lines if line.is_theirs]
    return lines


def _turn_before(learning: Learning, first: Line) -> Turn | None:
    turns = Turn.objects.filter(thread=learning.thread_id)
    if learning.learned_until:
        read = Q(pk=learning.learned_turn) if learning.for_profile else _learned(learning)
        return turns.filter(read).exclude(output="").order_by("pk").last()
    # A greeting is not for the profile, and its first line may answer one.
    opening = list(turns.order_by("created_at", "pk")[:2]) if learning.for_profile else []
    greeted = len(opening) == 2 and not opening[0].input and opening[1].pk == first.turn_id
    return opening[0] if greeted else None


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


def pass_over(learning: Learning) -> None:
    """Move a learning's place past all that it has not read."""
    if last := unread(learning).last():
        advance(learning, [Line(last.pk, False, "", last.created_at)])


def advance(learning: Learning, read: list[Line]) -> None:
    """Move a learning's place past a passage."""
    whole = [line for line in read if not line.resume_at]
    if whole:
        learning.learned_until, learning.learned_turn = whole[-1].said_at, whole[-1].turn_id
    learning.learned_chars = read[-1].resume_at if read else 0
