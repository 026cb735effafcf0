"""A chat is a thread with no schema and no PAL. It reads and teaches its person's profile.

Its caller keeps the transcript, so a chat is shown only what that leaves out. A door that asks a
model calls `open_chat`, `load_chat`, and then `recent_turns.record`. One that asks none uses
`adding.add`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from memory import loading, profiles, queries
from memory.prompt import Memory
from memory.search.buckets import BucketState
from memory.search.turns import ThreadState
from reliant.lib import sql
from reliant.lib.ids import digest
from reliant.projects.people import ensure_person

_FIND = f"""
SELECT person.id, person.opted_out, project.masked_kinds,
       thread.id, thread.revision, thread.turn_count, {profiles.columns("thread.id")}
FROM projects_project project
LEFT JOIN projects_enduser person ON person.project_id = project.id AND person.digest = %(person)s
LEFT JOIN memory_conversationthread thread ON thread.end_user_id = person.id
    AND thread.kind = 'chat' AND thread.external_digest = %(external)s AND NOT person.opted_out
{profiles.join("CASE WHEN NOT person.opted_out THEN person.id END")}
WHERE project.id = %(project)s
"""


@dataclass(frozen=True, slots=True)
class Chat:
    project_id: int
    external_id: str
    # None until their rows exist.
    person: int | None
    thread: ThreadState | None
    # The person's profile, if they have one.
    buckets: Sequence[BucketState]
    # Then it has no thread and no profile.
    opted_out: bool
    masked_kinds: str

    @property
    def thread_id(self) -> str | None:
        return self.thread.id if self.thread else None


def find_chat(project_id: int, end_user_id: str, external_id: str = "") -> Chat:
    """In one statement, which makes nothing."""
    names = {"project": project_id, "person": digest(end_user_id), "external": digest(external_id)}
    [(person, opted_out, masked_kinds, *row)] = sql.fetch(_FIND, names)
    thread = ThreadState(*row[:3]) if row[0] else None
    profile = profiles.states(*row[3:])
    return Chat(project_id, external_id, person, thread, profile, bool(opted_out), masked_kinds)


def open_chat(project_id: int, end_user_id: str, external_id: str = "") -> Chat:
    """With its person and thread made if need be. It has no thread if they were erased just now."""
    chat = find_chat(project_id, end_user_id, external_id)
    if chat.thread or chat.opted_out:
        return chat
    person = chat.person or ensure_person(project_id, end_user_id)
    return replace(chat, person=person, thread=queries.open_thread(project_id, person, external_id))


def load_chat(chat: Chat, said: str, held: Iterable[str] = ()) -> Memory:
    """For `caching.in_parts`. `held` are the person's messages that the caller already has."""
    thread = chat.thread or ThreadState("", 0, 0)
    return loading.load_beside(said, thread, chat.buckets, held)
