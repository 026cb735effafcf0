"""Some providers count the output limit as spent, and refuse a prompt that has room to spare.

They say so only in the words of their errors.
"""

import re

from reliant.llm.types import ProviderError

# With less room than this for the answer, it is the prompt that must be shorter.
MIN_OUTPUT_TOKENS = 512

_NUMBER = r"(\d{1,9})\b"
# The most that a model can write, from Groq, OpenAI and Anthropic.
_MODEL_LIMIT = re.compile(
    rf"max_\w*tokens.*?(?:less than or equal to `?|supports at most |: \d+ > ){_NUMBER}"
)
# The context and the prompt's part of it, from vLLM and OpenRouter.
_CONTEXT = re.compile(rf"maximum context length is {_NUMBER}")
_PROMPT = re.compile(rf"(?<!at least )\b{_NUMBER} (?:in the messages|input tokens|of text input)")
# The tokens allowed in a minute and those asked for, from Groq and OpenAI.
_ALLOWANCE = re.compile(rf"Limit {_NUMBER}, Requested {_NUMBER}")
_NAMES_THE_LIMIT = re.compile(r"max_(completion_)?tokens|output tokens|in the (completion|output)")


def lowered_limit(error: ProviderError, limit: int) -> int | None:
    """An output limit with which the same prompt may be accepted, if there is one."""
    if error.kind not in ("context_too_long", "rejected"):
        return None
    said = error.message
    if most := _MODEL_LIMIT.search(said):
        room = int(most[1])
    elif allowance := _ALLOWANCE.search(said):
        allowed, asked = int(allowance[1]), int(allowance[2])
        # OpenAI, whose status this is, counts the larger of the prompt and the limit, not both.
        if error.status == 429 and asked > limit:
            return None
        room = min(allowed, limit) if error.status == 429 else limit - (asked - allowed)
        # A call that took the whole allowance would be let in only after an idle minute.
        room = max(room // 2, min(room, MIN_OUTPUT_TOKENS))
    elif error.kind != "context_too_long" or not _NAMES_THE_LIMIT.search(said):
        return None
    elif (context := _CONTEXT.search(said)) and (prompt := _PROMPT.search(said)):
        room = int(context[1]) - int(prompt[1])
    else:
        room = limit // 2
    return room if MIN_OUTPUT_TOKENS <= room < limit else None
