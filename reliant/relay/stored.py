"""Refuses whatever names something that is kept at the provider.

All projects share the operator's account there, so one project's id would open another's data.
"""

from typing import Any

from memory.message_text import objects
from reliant.projects.errors import Invalid
from reliant.relay.dialect import Json

_HISTORY = "Send the whole conversation in each call."
_INLINE = "Send the file's content in the request, as base64 or by a public URL."
_SEARCH = "Search your documents yourself, and send what you find as text."
_CONTAINER = "Leave it out, to get a new container for each call."
_LEAVE_OUT = "Leave it out."
_ITEM = (
    "Send the item itself. With the Vercel AI SDK, set "
    "providerOptions: { openai: { store: false } }."
)

_AT_THE_TOP = {
    "previous_response_id": _HISTORY,
    "conversation": _HISTORY,
    "thread": f"{_LEAVE_OUT} {_HISTORY}",
    "prompt": "Send the prompt's text as instructions.",
    "background": "Leave it out, and stream the reply if it takes long.",
}
_ANYWHERE = {
    **dict.fromkeys(("file_id", "file_ids", "video_id"), _INLINE),
    **dict.fromkeys(("vector_store_ids", "library_ids"), _SEARCH),
    **dict.fromkeys(("cached_content", "cachedContent"), "Send the content itself."),
    "container_id": "Leave out the items of an earlier call's container.",
    "previous_message_id": _LEAVE_OUT,
    **dict.fromkeys(("continuation_id", "tunnel_id", "memory_store_id"), _LEAVE_OUT),
    **dict.fromkeys(("user_profile_id", "workspace_id"), _LEAVE_OUT),
}
# The app's own schemas and values, in which any name may occur, and notes on earlier replies.
_NOT_READ = frozenset(
    (
        *("parameters", "input_schema", "output_schema", "schema", "json_schema", "input"),
        *("input_examples", "arguments", "metadata", "headers", "annotations", "citations"),
        *("variables", "logit_bias", "guided_json", "chat_template_kwargs"),
    )
)
_GEMINI_FILES = "https://generativelanguage.googleapis.com/"


def refuse_stored_ids(body: Json) -> None:
    # Pydantic AI sends this unasked. It only asks why the cache missed, so it can simply go.
    if isinstance(options := body.get("prompt_cache_options"), dict):
        options.pop("comparison_response_id", None)
        if not options:
            del body["prompt_cache_options"]
    for name, advice in _AT_THE_TOP.items():
        if body.get(name):
            raise _refusal(name, advice)
    _look_through(body, "")
    if items := objects(body.get("input")):
        for at, item in enumerate(items):
            # An item with nothing but an id is a reference too.
            kind = item.get("type") or item.get("role") or "item_reference"
            if kind == "item_reference" and "id" in item:
                raise _refusal(f"input[{at}] (item_reference)", _ITEM)
            if kind == "image_generation_call" and not item.get("result"):
                raise _refusal(f"input[{at}] ({kind})", _INLINE)
        _look_through(items, "input")


def _look_through(value: Any, path: str) -> None:
    if isinstance(value, list):
        for at, each in enumerate(value):
            _look_through(each, f"{path}[{at}]")
    elif isinstance(value, dict):
        for name, each in value.items():
            if each and name not in _NOT_READ:
                if advice := _advice(name, each, value):
                    raise _refusal(f"{path}.{name}", advice)
                if isinstance(each, dict | list):
                    _look_through(each, f"{path}.{name[:80]}")


def _advice(name: str, value: Any, parent: Json) -> str | None:
    has_id = isinstance(value, dict) and bool(value.get("id"))
    match name:
        case "container" if has_id or isinstance(value, str):
            return _CONTAINER
        case "audio" if has_id:
            return "Send the transcript of that reply as its content."
        case "voice" if has_id:
            return "Name one of the provider's own voices."
        case "resumption" if isinstance(value, dict) and value.get("token"):
            return f"Leave its token out. {_HISTORY}"
        case "skill_id" if parent.get("type") != "anthropic":
            return "Put the skill's instructions in the prompt."
        case "url" | "image_url" | "file_url" if str(value).startswith(_GEMINI_FILES):
            return _INLINE
    return _ANYWHERE.get(name)


def _refusal(path: str, advice: str) -> Invalid:
    why = "This relies on data stored at the provider, whose account all projects here share."
    return Invalid(path.removeprefix("."), f"{why} {advice}")
