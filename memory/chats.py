"""A chat is a thread with no schema and no PAL. It reads and teaches its person's profile.

Its caller keeps the transcript, so a chat is shown only what that leaves out. A door that asks a
model calls `open_chat`, `load_chat`, and then `recorder.record` with a `recorder.chat_turn`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from django.utils import timezone

from memory import loading, profiles, recorder
from memory.models import MemoryStore, StoreFact
from memory.prompt import Memory
from memory.recorder import PastExchange, StatedFact
from memory.search.buckets import BucketState
from memory.search.turns import ThreadState, prepare_turns
from reliant.lib import sql
from reliant.lib.ids import digest, new_id
from reliant.lib.masking import Masker
from reliant.projects.errors import Conflict
from reliant.projects.people import ensure_person, lock_people, lock_to_store, locking_people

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
# The update changes nothing: it makes an existing row come back too.
_OPEN = f"""
WITH person AS ({locking_people("%(person)s")})
INSERT INTO memory_conversationthread (id, project_id, kind, end_user_id, external_id,
    external_digest, turn_count, revision, created_at, last_active_at)
SELECT %(id)s, %(project)s, 'chat', id, %(external_id)s, %(external)s, 0, 0, %(at)s, %(at)s
FROM person WHERE erased_at IS NULL AND NOT opted_out
ON CONFLICT (end_user_id, external_digest, project_id) WHERE kind = 'chat'
DO UPDATE SET external_id = excluded.external_id
RETURNING id, revision, turn_count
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
    return replace(chat, person=person, thread=open_thread(project_id, person, external_id))


def open_thread(
    project_id: int, person: int, external_id: str, turns: Sequence[PastExchange] = ()
) -> ThreadState | None:
    params = {
        "id": new_id(),
        "project": project_id,
        "person": person,
        "external_id": external_id,
        "external": digest(external_id),
        "at": min((turn.said_at for turn in turns), default=timezone.now()),
    }
    rows = sql.write([_OPEN], params)
    return ThreadState(*rows[0]) if rows else None


def load_chat(chat: Chat, said: str, held: Iterable[str] = (), *, recall: bool = True) -> Memory:
    """For `caching.in_parts`. `held` are the person's messages that the caller already has."""
    thread = chat.thread or ThreadState("", 0, 0)
    return loading.load_beside(said, thread, chat.buckets, held, recall=recall)


@dataclass(frozen=True, slots=True)
class Added:
    # None if no turn was given.
    thread_id: str | None
    turns: int
    # One for each that was given, and whether it is new.
    facts: list[tuple[StoreFact, bool]]
    # Then nothing was added.
    opted_out: bool = False


def add(
    project_id: int,
    person: int,
    masker: Masker,
    external_id: str = "",
    turns: Sequence[PastExchange] = (),
    facts: Sequence[StatedFact] = (),
) -> Added:
    """Turns to a chat and facts to the profile, all or none. What they have already is skipped.

    Raises Conflict if the person has been erased.
    """
    thread_id, count, stated = None, 0, []
    with sql.atomic():
        if not lock_to_store(person):
            if not lock_people([person]):
                raise Conflict("This person was erased meanwhile, so nothing was stored.")
            return Added(None, 0, [], opted_out=True)
        if turns and (thread := open_thread(project_id, person, external_id, turns)):
            thread_id, count = thread.id, recorder.add_turns(thread.id, turns, masker)
        if facts:
            profile, _ = MemoryStore.objects.get_or_create(
                project_id=project_id, pal=None, end_user_id=person
            )
            stated = recorder.add_facts(profile, facts, masker)
    if thread_id and count:
        prepare_turns(thread_id)
    return Added(thread_id, count, stated)
