"""The two wire formats: Anthropic's Messages and OpenAI's Chat Completions.

A reader returns None for a body that is not a completion.
"""

from typing import Any

from reliant.lib.text import storable
from reliant.llm.profiles import PROFILES
from reliant.llm.reasoning import without_reasoning
from reliant.llm.types import Completion, Finish, Prompt

MAX_TOKEN_COUNT = 10**8


def anthropic_request(prompt: Prompt) -> dict[str, Any]:
    body: dict[str, Any] = {
        "model": prompt.model.name,
        "max_tokens": prompt.max_tokens,
        "messages": prompt.messages,
    }
    if prompt.system:
        body["system"] = prompt.system
    if prompt.native_schema:
        body["output_config"] = {"format": {"type": "json_schema", "schema": prompt.native_schema}}
    return body


def anthropic_completion(reply: Any) -> Completion | None:
    if not isinstance(reply, dict) or not isinstance(reply.get("content"), list):
        return None
    text = without_reasoning(_text_of(reply["content"]))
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
    input_tokens = (
        _count(usage, "input_tokens")
        + _count(usage, "cache_creation_input_tokens")
        + _count(usage, "cache_read_input_tokens")
    )
    return Completion(text, input_tokens, _count(usage, "output_tokens"), finish)


def openai_request(prompt: Prompt) -> dict[str, Any]:
    provider = prompt.model.provider
    body: dict[str, Any] = {
        "model": prompt.model.name,
        "messages": prompt.chat(),
        PROFILES[provider].limit_field: prompt.max_tokens,
    }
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
    finish = finish_of(reason)
    if reason == "error" or (finish == "stop" and not isinstance(message, dict)):
        return None
    match message:
        case {"refusal": str(refusal)} if refusal:
            text, finish = storable(refusal), "refused"
        case {"content": content}:
            text = without_reasoning(_text_of(content))
        case _:
            text = ""
    usage = reply.get("usage")
    input_tokens = _count(usage, "prompt_tokens")
    # Gemini may count its thinking only in the total.
    output_tokens = max(
        _count(usage, "completion_tokens"), _count(usage, "total_tokens") - input_tokens
    )
    return Completion(text, input_tokens, output_tokens, finish)


def rejected_generation(reply: Any) -> Completion | None:
    """Groq answers 400 when its model's output misses the schema. That is an ordinary attempt."""
    match reply:
        case {"error": {"code": "json_validate_failed"} as error}:
            text = _text_of(error.get("failed_generation"))
            cut = text.startswith("max completion tokens reached")
            return Completion(
                "" if cut else without_reasoning(text), 0, 0, "truncated" if cut else "stop"
            )
    return None


def finish_of(reason: str) -> Finish:
    if reason in ("length", "model_length"):
        return "truncated"
    return "refused" if reason.startswith("content_filter") else "stop"


def _text_of(content: Any) -> str:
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


def _count(usage: Any, name: str) -> int:
    count = usage.get(name) if isinstance(usage, dict) else None
    return count if type(count) is int and 0 <= count <= MAX_TOKEN_COUNT else 0
