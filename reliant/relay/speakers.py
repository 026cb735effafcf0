"""Finds whose memory a call uses, and takes their id out of it."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from django.utils.crypto import salted_hmac
from rest_framework import serializers

from memory.message_text import text_of
from reliant.lib.text import encodable
from reliant.projects import names
from reliant.projects.errors import Invalid
from reliant.projects.fields import Identifier
from reliant.relay.dialect import Dialect, Json

_IDENTIFIER = Identifier()
_OPEN_WEBUI_USER = "X-OpenWebUI-User-Id"
_ID_NAMES = ("end_user_id", "user_id")


class Speaker(NamedTuple):
    end_user_id: str
    external_id: str


def refuse_misplaced_ids(sent: Iterable[str], also: Iterable[str] = ()) -> None:
    """Such a call would go on without memory, and take the id to the provider."""
    known = [*_ID_NAMES, "external_id", *also]
    for name in sent:
        if names.respelled(name, known):
            advice = "Name the person in X-End-User-Id or the body's user, and a thread in"
            raise Invalid(name[: names.MAX_NAME_CHARS], f"{advice} X-External-Id.")


def take_speaker(
    dialect: Dialect, body: Json, environ: Mapping[str, Any], project_id: int
) -> Speaker | None:
    """None if the call is to read and store nothing."""
    metadata = body["metadata"] if isinstance(body.get("metadata"), dict) else {}
    sent = {
        "X-End-User-Id": _id_header(environ, "X-End-User-Id"),
        "user": body.pop("user", None),
        "safety_identifier": body.pop("safety_identifier", None),
        "metadata.user_id": metadata.pop("user_id", None),
        _OPEN_WEBUI_USER: _header(environ, _OPEN_WEBUI_USER),
    }
    for name in [name for name in metadata if names.respelled(name, _ID_NAMES)]:
        sent[f"metadata.{name[: names.MAX_NAME_CHARS]}"] = metadata.pop(name)
    given = {name: value for name, value in sent.items() if value not in (None, "")}
    _hide(dialect, body, [str(each) for each in given.values()], project_id)
    if not _wants_memory(dialect, body, environ) or not given:
        return None
    thread = _id_header(environ, "X-External-Id")
    person = _checked(*next(iter(given.items())))
    return Speaker(person, _checked("X-External-Id", thread) if thread else "")


def _header(environ: Mapping[str, Any], name: str) -> str | None:
    return environ.get(f"HTTP_{name.upper().replace('-', '_')}")


def _id_header(environ: Mapping[str, Any], name: str) -> str | None:
    # Granian empties a header that is not ASCII. Passing over it would use the wrong memory.
    value = _header(environ, name)
    if value is not None and not (value and value.isascii()):
        raise Invalid(name, "Must be ASCII, and not empty. An id in the body may be any text.")
    return value


def _checked(name: str, value: Any) -> str:
    try:
        return str(_IDENTIFIER.run_validation(value))
    except serializers.ValidationError as error:
        raise Invalid(name, " ".join(map(str, error.detail))) from None


def _hide(dialect: Dialect, body: Json, ids: list[str], project_id: int) -> None:
    """Apps repeat the id in other fields."""
    if isinstance(metadata := body.get("metadata"), dict):
        body["metadata"] = {
            name: value
            for name, value in metadata.items()
            if not any(each in name or each in str(value) for each in ids)
        }
        if not body["metadata"]:
            del body["metadata"]
    for item in dialect.items(body):
        if item.get("role") == "user" and item.get("name") in ids:
            del item["name"]
    if isinstance(key := body.get("prompt_cache_key"), str):
        scoped = encodable(f"{project_id} {key}")
        body["prompt_cache_key"] = salted_hmac("cache key", scoped, algorithm="sha256").hexdigest()


def _wants_memory(dialect: Dialect, body: Json, environ: Mapping[str, Any]) -> bool:
    switch = (_header(environ, "X-Memory") or "on").lower()
    if switch not in ("on", "off"):
        raise Invalid("X-Memory", "Must be on or off.")
    if switch == "off" or _header(environ, "X-OpenWebUI-Task"):
        return False
    if _header(environ, _OPEN_WEBUI_USER) and (items := dialect.items(body)):
        # For a setup without that header. A question about a document has only the same opening.
        text = text_of(items[-1].get("content"))
        return not (text.startswith("### Task:") and "<chat_history>" in text)
    return True
