"""Finds the person's own words in messages of OpenAI's or Anthropic's shape.

Tools, libraries and chat apps also speak as the user, and add to what the person wrote.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from memory.context import without_blocks

Message = Mapping[str, Any]

TEXT_PARTS = ("text", "input_text", "output_text", "audio_transcription")
SYSTEM_ROLES = ("system", "developer")
TOOL_ROLES = ("tool", "function")

# What Instructor, Pydantic AI and Open WebUI send as the user's: a complaint about an answer that
# failed validation, or a file that a tool returned.
_LIBRARYS_WORDS = re.compile(
    r"Validation Error(s|\(s\))? (found|due to no tool invocation):\n"
    r"|Correct (your JSON ONLY RESPONSE|the following JSON response), based on"
    r"|(Validation feedback:|\d+ validation errors?:)\n(?s:.*)\nFix the errors and try again\.\Z"
    r"|<pyai:tool_result tool_name="
    r"|Here are the images from the tool results above\."
)
# Claude Code's notes to the model, and Open WebUI's list of files.
_APPS_TAGS = ("system-reminder", "attached_files")
# Pydantic AI and LangChain get a structured answer as a tool call, and give it this result.
_ANSWER_TAKEN = ("Final result processed.", "Returning structured response:")
# Claude Code puts this before what the person typed to stop a tool.
_INTERRUPTED = "[Request interrupted by user for tool use]"


def objects(value: Any) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def text_of(content: Any) -> str:
    """Of a string, or of the parts in a list that are text."""
    if isinstance(content, str):
        return content
    texts = (part.get("text") for part in objects(content) if part.get("type") in TEXT_PARTS)
    return "\n".join(text for text in texts if text and isinstance(text, str))


def words_of(message: Message) -> str:
    """Its text, less any memory block and what an app added to a user's."""
    text = without_blocks(text_of(message.get("content")))
    if message.get("role") != "user":
        return text
    words = text.rpartition(_INTERRUPTED)[2]
    if words.startswith("### Task:"):
        # Open WebUI puts its instructions and the documents before a question about them.
        words = words.rpartition("</context>\n")[2]
    for tag in _APPS_TAGS:
        words = without_blocks(words, f"<{tag}>", f"</{tag}>")
    return text if words == text else words.strip()


def by_person(messages: Sequence[Message], *, tools_run: bool = True) -> list[int]:
    """The positions of those that the person wrote.

    Without `tools_run`, every tool call was an answer, so the person speaks next.
    """
    found, after_tool = [], False
    for at, message in enumerate(messages):
        role = message.get("role")
        if role != "user":
            is_result = role in TOOL_ROLES or str(message.get("type")).endswith("_output")
            after_tool = is_result and not _takes_answer(message)
        elif _is_persons(message, after_tool=after_tool, tools_run=tools_run):
            found.append(at)
            after_tool = False
        else:
            after_tool = after_tool or not all(map(_takes_answer, _results(message)))
    return found


def _results(message: Message) -> list[dict[str, Any]]:
    return [part for part in objects(message.get("content")) if part.get("type") == "tool_result"]


def _takes_answer(result: Message) -> bool:
    return text_of(result.get("content") or result.get("output")).startswith(_ANSWER_TAKEN)


def _is_persons(message: Message, *, after_tool: bool, tools_run: bool) -> bool:
    content = message.get("content")
    parts, text, results = objects(content), text_of(content), _results(message)
    if (isinstance(content, list) and len(parts) < len(content)) or _LIBRARYS_WORDS.match(text):
        return False
    in_loop = bool(results) and _INTERRUPTED not in text and not any(map(_takes_answer, results))
    if words_of(message).strip():
        return not (in_loop and tools_run)
    # A tool's result cannot be a picture in some formats, so a screenshot follows it.
    attached = any(part.get("type") not in (*TEXT_PARTS, "tool_result") for part in parts)
    return attached and not (after_tool or in_loop)
