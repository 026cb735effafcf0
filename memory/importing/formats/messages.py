"""Lists of messages, as OpenAI and LangChain write them, and how any messages become turns."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from itertools import groupby
from typing import Any, NamedTuple

from memory import message_text
from memory.importing.formats.records import Exchange, Reading, Record, plain
from reliant.lib.ids import digest
from reliant.lib.json_documents import is_array
from reliant.lib.text import storable

TOOL_TRAFFIC = "tool calls and results"
_SPEAKERS = {"user": "user", "human": "user", "assistant": "assistant", "ai": "assistant"}
_NOT_SAID = {
    **dict.fromkeys(message_text.SYSTEM_ROLES, "system messages"),
    **dict.fromkeys(message_text.TOOL_ROLES, TOOL_TRAFFIC),
}


class Message(NamedTuple):
    role: str
    text: str
    at: datetime | None = None
    id: str = ""


def text_of(record: Record, name: str, reading: Reading) -> str:
    """Of a field that is a string, or a list of strings and typed parts."""
    if not is_array(parts := record.get(name)):
        return record.text(name)
    texts = []
    for part in parts:
        if isinstance(part, str):
            texts.append(storable(part))
        elif part is not None:
            typed = Record(part, f"{record.place}, {name}")
            if (typed.word("type") or typed.word("content_type")) in message_text.TEXT_PARTS:
                texts.append(typed.text("text"))
            else:
                reading.skipped["parts of messages that are not text, such as images"] += 1
    return "\n".join(filter(None, texts))


def _spoken(messages: Iterable[Message], reading: Reading) -> Iterator[Message]:
    for message in messages:
        role = plain(message.role)
        if role not in _SPEAKERS:
            other = f"messages with the role {role[:40]!r}, which is neither user nor assistant"
            reading.skipped[_NOT_SAID.get(role, other)] += 1
        elif not message.text.strip():
            reading.skipped["messages with no text"] += 1
        else:
            yield message._replace(role=_SPEAKERS[role])


def _turns(messages: Iterable[Message]) -> Iterator[list[Message]]:
    turn: list[Message] = []
    for message in messages:
        if turn and message.role == "user":
            yield turn
            turn = []
        turn.append(message)
    if turn:
        yield turn


def exchanges(person: str, messages: Iterable[Message], reading: Reading) -> Iterator[Exchange]:
    """Of one conversation. Each of the person's messages begins a turn."""
    identity, at = "", None
    for turn in _turns(_spoken(messages, reading)):
        first = turn[0]
        said = first.text if first.role == "user" else ""
        answer = "\n\n".join(message.text for message in turn if message.role == "assistant")
        at = next((message.at for message in turn if message.at), at)
        # With no id, a turn is known by all that its conversation has said so far.
        known_by = first.id or f"{identity} {first.at}"
        identity = digest(f"{known_by}\0{said}\0{answer}")
        yield Exchange(person, said, answer, at, identity, first.id)


def _openai_message(record: Record, reading: Reading) -> Message:
    # The Responses API lists its tool calls and reasoning among the messages.
    if not record.has("role") and record.word("type").endswith(("call", "output", "reasoning")):
        return Message("tool", "")
    if not record.has("role"):
        raise record.fault("Not an OpenAI message: it has no role.")
    return _message(record.word("role"), record, reading)


def _langchain_message(record: Record, reading: Reading) -> Message:
    """Read as data. LangChain's own loader would build whatever class the file names."""
    kind, fields = record.word("type"), record
    if kind == "constructor" and isinstance(path := record.get("id"), list) and path:
        kind, fields = str(path[-1]).lower(), record.part("kwargs")
    elif record.has("data"):
        fields = record.part("data")
    if not kind or not fields.has("content"):
        raise record.fault("Not a LangChain message: it needs a type and content.")
    kind = kind.removesuffix("chunk").removesuffix("message")
    return _message(fields.word("role") if kind == "chat" else kind, fields, reading)


def _message(role: str, record: Record, reading: Reading) -> Message:
    text = text_of(record, "content", reading)
    if not text.strip() and (record.get("tool_calls") or record.get("function_call")):
        role = "tool"
    return Message(role, text, record.time("created_at", "timestamp"))


def _whose(record: Record) -> str:
    return record.id("end_user_id", "user_id", "user", "safety_identifier")


def _conversations(
    values: Iterable[tuple[Any, str]],
) -> Iterator[tuple[str, str, Iterable[Record]]]:
    """The person, place and messages of each list of messages, bare or as `messages`."""

    def is_message(entry: tuple[Any, str]) -> bool:
        return not (is_array(entry[0]) or Record(*entry).has("messages"))

    for are_messages, entries in groupby(values, is_message):
        if are_messages:
            yield "", "A list of messages", (Record(*entry) for entry in entries)
            continue
        for value, place in entries:
            if is_array(value):
                items = ((item, f"{place}[{position}]") for position, item in enumerate(value))
                yield from _conversations(items)
            else:
                record = Record(value, place)
                yield _whose(record), place, record.each("messages")


def _read(reading: Reading, message: Callable[[Record, Reading], Message]) -> Iterator[Exchange]:
    def with_people(named: str, records: Iterable[Record]) -> Iterator[tuple[str, Message]]:
        """A reply that names nobody is for the person whom it answers."""
        whose = named
        for record in records:
            found = message(record, reading)
            begins_turn = _SPEAKERS.get(plain(found.role)) == "user"
            whose = _whose(record) or (named if begins_turn else whose)
            yield from ((whose, spoken) for spoken in _spoken([found], reading))

    for file in reading.files():
        for named, place, records in _conversations(file):
            for whose, theirs in groupby(with_people(named, records), lambda pair: pair[0]):
                messages = (each for _, each in theirs)
                yield from exchanges(reading.person(whose, place), messages, reading)


def read_openai(reading: Reading) -> Iterator[Exchange]:
    return _read(reading, _openai_message)


def read_langchain(reading: Reading) -> Iterator[Exchange]:
    return _read(reading, _langchain_message)
