"""Opens the files of an import, and tells their format from how they begin."""

import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

from memory.importing.formats.records import plain
from reliant.lib import json_documents
from reliant.lib.jsontext import InvalidJSON
from reliant.projects.errors import Refusal

# Conversations pack to about a tenth. A small archive is let off.
MAX_EXPANSION = 100
SMALL_BYTES = 1024 * 1024
START_BYTES = 64 * 1024

_ZIP = b"PK\x03\x04"
_CONVERSATIONS = re.compile(r"(?:^|[/\\])conversations(?:-\d+)?\.json$", re.IGNORECASE)
# The first whose names are all there is the format.
_SIGNS = [
    ("chatgpt", {"mapping"}),
    ("chatgpt", {"title", "createtime"}),
    ("mem0", {"memory", "id"}),
    ("zep", {"fact", "uuid"}),
    ("zep", {"uuid", "role", "createdat"}),
    ("zep", {"uuid", "userid"}),
    ("zep", {"uuid", "useruuid"}),
    ("zep", {"uuid", "threaduuid"}),
    ("langchain", {"lc", "kwargs"}),
    ("langchain", {"type", "data"}),
    ("openai", {"role", "content"}),
    ("langchain", {"type", "content"}),
]
_ENVELOPE = re.compile(r"^(?:(?:item|items|results|memories|messages|edges|threads|users)\.)+")


def _start(file: io.BufferedReader) -> bytes:
    if not file.seekable():
        return file.peek(START_BYTES)
    start = file.read(START_BYTES)
    file.seek(-len(start), io.SEEK_CUR)
    return start


def format_of(file: io.BufferedReader) -> str | None:
    """None for lines of Reliant's own turns, and for anything unknown."""
    if (start := _start(file)).startswith(_ZIP):
        return "chatgpt"
    paths = {".".join(map(plain, path.split("."))) for path in json_documents.first_names(start)}
    if paths & {"input", "output", "turns"}:
        return None
    if paths & {"exportedat", "deletedmemories"}:
        return "reliant"
    names = {_ENVELOPE.sub("", path) for path in paths}
    return next((name for name, signs in _SIGNS if signs <= names), None)


def _unzipped(file: io.BufferedReader) -> Iterator[tuple[IO[bytes], str]]:
    if not file.seekable():
        raise Refusal("A zip cannot be read from a pipe. Give its path.")
    size = file.seek(0, io.SEEK_END)
    with zipfile.ZipFile(file) as archive:
        members = [each for each in archive.infolist() if _CONVERSATIONS.search(each.filename)]
        if not members:
            raise Refusal(f"{file.name} holds no conversations.json or conversations-000.json.")
        # zipfile stops at the size that a member states, but bounds no other method's memory.
        methods = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if any(each.flag_bits & 1 or each.compress_type not in methods for each in members):
            raise Refusal(f"{file.name} has a password or an unusual compression. Unzip it first.")
        packed = min(size, sum(each.compress_size for each in members))
        if sum(each.file_size for each in members) > max(SMALL_BYTES, MAX_EXPANSION * packed):
            raise Refusal(
                f"{file.name} expands more than {MAX_EXPANSION} times. "
                "If you trust it, unzip it and give its conversations files."
            )
        for member in sorted(members, key=lambda each: each.filename):
            with archive.open(member) as opened:
                yield opened, f"{file.name}, {member.filename}"


def documents(
    files: Iterable[io.BufferedReader], progress: Callable[[int], object]
) -> Iterator[tuple[Any, str]]:
    """Each JSON value with its place. `progress` is told of the bytes read."""
    for file in files:
        name, number = str(file.name), 0
        try:
            parts = _unzipped(file) if _start(file).startswith(_ZIP) else [(file, name)]
            for part, name in parts:
                number = 0
                for number, value in enumerate(json_documents.documents(part, progress), 1):
                    yield value, name if number == 1 else f"{name}, record {number}"
        except InvalidJSON as error:
            after = f" after record {number:,}" if number else ""
            raise Refusal(f"{name} cannot be read as JSON{after}: {error}.") from None
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise Refusal(f"{name} is damaged ({error}). Download it again.") from None
