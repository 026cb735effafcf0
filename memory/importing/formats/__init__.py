"""Readers of what other products export. Each yields turns and facts, and writes nothing."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from memory.importing.formats import chatgpt, mem0, messages, zep
from memory.importing.formats.records import Exchange, Reading, Statement


class Format(NamedTuple):
    label: str
    read: Callable[[Reading], Iterator[Exchange | Statement]]
    names_people: bool


FORMATS = {
    "mem0": Format("a list of mem0 memories", mem0.read, names_people=True),
    "zep": Format("an export from Zep", zep.read, names_people=True),
    "chatgpt": Format("a ChatGPT export", chatgpt.read, names_people=False),
    "openai": Format("a file of OpenAI messages", messages.read_openai, names_people=False),
    "langchain": Format(
        "a dump of LangChain messages", messages.read_langchain, names_people=False
    ),
}
