"""The two wire formats: Anthropic's Messages and OpenAI's Chat Completions.

A reader returns None for a body that is not a completion.
"""

import json
import re
from typing import Any

from reliant.lib import jsontext
from reliant.lib.text import storable
from reliant.llm.profiles import PROFILES
from reliant.llm.reasoning import without_reasoning
from reliant.llm.types import Completion, Finish, ModelRef, Prompt

MAX_TOKEN_COUNT = 10**8
# Of its four, the system prompt has one.
MAX_ANTHROPIC_MARKS = 3

_ANTHROPIC_MARK = {"cache_control": {"type": "ephemeral"}}
_OPENAI_MARK = {"prompt_cache_breakpoint": {"mode": "explicit"}}
_GPT_VERSION = re.compile(r"(?:ft:)?gpt-(\d)(?:\.(\d+))?(?!\d)")


def request(prompt: Prompt, *, stream: bool) -> tuple[str, bytes]:
    """The path and the body to send."""
    if prompt.model.provider == "anthropic":
        path, body = "/v1/messages", _anthropic_request(prompt)
    else:
        path, body = "/chat/completions", _openai_request(prompt)
        if stream and PROFILES[prompt.model.provider].asks_for_stream_usage:
            body["stream_options"] = {"include_usage": True}
    if stream:
        body["stream"] = True
    return path, jsontext.dumps(body).encode()


def decode(content: bytes) -> Any:
    try:
        return json.loads(content.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None


def takes_cache_marks(model: ModelRef) -> bool:
    """Earlier GPT models, and the other providers, cache by themselves and refuse a mark."""
    if model.provider == "openai" and (version := _GPT_VERSION.match(model.name)):
        return (int(version[1]), int(version[2] or 0)) >= (5, 6)
    return model.provider == "anthropic"


def _marked(text: str, length: int, mark: dict[str, Any]) -> list[dict[str, Any]]:
    """Text as parts, the first of which ends the prefix that the provider may cache."""
    rest = [{"type": "text", "text": text[length:]}] if text[length:] else []
    return [{"type": "text", "text": text[:length], **mark}, *rest]


def _with_marks(prompt: Prompt, marks: dict[int, int], mark: dict[str, Any]) -> list[Any]:
    messages: list[Any] = list(prompt.messages)
    for index, length in marks.items():
        message = messages[index]
        messages[index] = {**message, "content": _marked(message["content"], length, mark)}
    return messages


def _anthropic_request(prompt: Prompt) -> dict[str, Any]:
    system, marks = prompt.system, prompt.cache_marks
    latest = dict(list(marks.items())[-MAX_ANTHROPIC_MARKS:]) if marks else {}
    body: dict[str, Any] = {
        "model": prompt.model.name,
        "max_tokens": prompt.max_tokens,
        "messages": _with_marks(prompt, latest, _ANTHROPIC_MARK),
    }
    if system:
        body["system"] = system if marks is None else _marked(system, len(system), _ANTHROPIC_MARK)
    if prompt.native_schema:
        body["output_config"] = {"format": {"type": "json_schema", "schema": prompt.native_schema}}
    if effort := prompt.reasoning_effort:
        lowest = effort in ("none", "minimal")
        body.setdefault("output_config", {})["effort"] = "low" if lowest else effort
    return body


def anthropic_completion(reply: Any) -> Completion | None:
    if not isinstance(reply, dict) or not isinstance(reply.get("content"), list):
        return None
    text = without_reasoning(text_of(reply["content"]))
    finish: Finish = "stop"
    match reply.get("stop_reason"):
        case "max_tokens" | "model_context_window_exceeded":
            finish = "truncated"
        case "refusal":
            finish = "refused"
        case "schema_enforcement_failed":
            # The output is not to be used, but its tokens were spent.
            text = ""
    usage = reply.get("usage")
    read = _count(usage, "cache_read_input_tokens")
    written = _count(usage, "cache_creation_input_tokens")
    input_tokens = _count(usage, "input_tokens") + read + written
    output_tokens = _count(usage, "output_tokens")
    thinking = _count(usage, "output_tokens_details", "thinking_tokens")
    return Completion(text, input_tokens, output_tokens, finish, read, written, thinking)


def _openai_request(prompt: Prompt) -> dict[str, Any]:
    provider, system, marks = prompt.model.provider, prompt.system, prompt.cache_marks
    if marks:
        # It takes no mark on an assistant's message. Those have the odd indexes.
        on_users = {i - 1: len(prompt.messages[i - 1]["content"]) for i in marks if i % 2}
        marks = {i: length for i, length in marks.items() if not i % 2} | on_users
    # OpenAI looks in its cache only at marks, so a mark that has moved on by one exchange since
    # the last call is repeated where it was.
    earlier = {i - 2: len(prompt.messages[i - 2]["content"]) for i in marks or () if i >= 2}
    messages = _with_marks(prompt, earlier | (marks or {}), _OPENAI_MARK)
    if system:
        content = system if marks is None else _marked(system, len(system), _OPENAI_MARK)
        messages.insert(0, {"role": "system", "content": content})
    body: dict[str, Any] = {
        "model": prompt.model.name,
        "messages": messages,
        PROFILES[provider].limit_field: prompt.max_tokens,
    }
    if marks is not None:
        # Otherwise it charges extra to cache the last message, which no later call repeats.
        body["prompt_cache_options"] = {"mode": "explicit"}
    if prompt.reasoning_effort:
        body["reasoning_effort"] = prompt.reasoning_effort
    if provider == "openai":
        # The compatible servers refuse fields that they do not know.
        body["store"] = False
    if prompt.temperature is not None:
        body["temperature"] = prompt.temperature
    if prompt.native_schema:
        body["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "output", "strict": True, "schema": prompt.native_schema},
        }
    return body


def openai_completion(reply: Any) -> Completion | None:
    match reply:
        case {"choices": [dict(choice), *_]}:
            message, reason = choice.get("message"), str(choice.get("finish_reason"))
        case _:
            return None
    finish = _finish_of(reason)
    if reason == "error" or (finish == "stop" and not isinstance(message, dict)):
        return None
    match message:
        case {"refusal": str(refusal)} if refusal:
            text, finish = storable(refusal), "refused"
        case {"content": content}:
            text = without_reasoning(text_of(content))
        case _:
            text = ""
    usage = reply.get("usage")
    input_tokens = _count(usage, "prompt_tokens")
    reported = _count(usage, "completion_tokens")
    # Gemini may count its thinking only in the total.
    output_tokens = max(reported, _count(usage, "total_tokens") - input_tokens)
    thinking = _count(usage, "completion_tokens_details", "reasoning_tokens")
    thinking = thinking or output_tokens - reported
    read = min(_count(usage, "prompt_tokens_details", "cached_tokens"), input_tokens)
    written = min(_count(usage, "prompt_tokens_details", "cache_write_tokens"), input_tokens - read)
    return Completion(text, input_tokens, output_tokens, finish, read, written, thinking)


def rejected_generation(reply: Any) -> Completion | None:
    """An error reply that only says how the model's turn ended."""
    match reply:
        # Azure's filter has stopped the prompt.
        case {"error": {"code": "content_filter"}}:
            return Completion("", 0, 0, "refused")
        # The output of Groq's model has missed the schema.
        case {"error": {"code": "json_validate_failed"} as error}:
            text = text_of(error.get("failed_generation"))
            cut = text.startswith("max completion tokens reached")
            return Completion(
                "" if cut else without_reasoning(text), 0, 0, "truncated" if cut else "stop"
            )
    return None


def _finish_of(reason: str) -> Finish:
    if reason in ("length", "model_length"):
        return "truncated"
    return "refused" if reason.startswith("content_filter") else "stop"


def text_of(content: Any) -> str:
    """The answer in a string, or in a list of blocks of which some are thinking."""
    if isinstance(content, list):
        content = "".join(
            block["text"]
            for block in content
            if isinstance(block, dict)
            and block.get("type") == "text"
            and isinstance(block.get("text"), str)
        )
    return storable(content) if isinstance(content, str) else ""


def _count(usage: Any, *path: str) -> int:
    for name in path:
        usage = usage.get(name) if isinstance(usage, dict) else None
    return usage if type(usage) is int and 0 <= usage <= MAX_TOKEN_COUNT else 0
