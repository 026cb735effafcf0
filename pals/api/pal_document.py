"""A PAL as the JSON document that clients send and patch, and the way to its model's fields."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import jsonpatch
from jsonpointer import JsonPointerException, resolve_pointer
from rest_framework import serializers

from pals.api.base import UNSUPPORTED, V2Shape
from pals.models import Pal
from reliant import llm
from reliant.lib import jsontext
from reliant.lib.text import storable
from reliant.projects import ignored
from reliant.projects.errors import Invalid, Refusal
from reliant.projects.fields import AnyJSON, Boolean, List, OwnId, Shape, Text, validated

MAX_OPERATIONS = 100
# In all of one patch. Copying a value into itself doubles it each time.
MAX_COPIED_CHARS = 250_000

_OLD_NAMES = {"persona_name": "pal_name", "default_replica_id": "default_face_id"}
_READ_ONLY = ("pal_id", "persona_id", "created_at", "updated_at")
_SWITCHES = ("memory_profile", "memory_recall")
_EXTRAS: dict[str, Any] = {
    "pipeline_mode": "full",
    "default_face_id": None,
    "document_ids": [],
    "document_tags": [],
}
# Keys for other services are of no use here, so they are not kept.
_SECRETS = ("api_key", "headers")


class OptionalText(Text):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(required=False, allow_blank=True, allow_null=True, **kwargs)


class ModelLayer(V2Shape):
    ignored = ignored.MODEL_LAYER
    unsupported = {
        **UNSUPPORTED,
        "extra_body": "It would not be sent to the model. Leave it out.",
        **dict.fromkeys(
            ("base_url", "api_key"),
            "Providers are set up on the server. Name a model as provider:model, with one "
            f"of {', '.join(llm.PROVIDERS)}.",
        ),
    }

    model = OptionalText(max_length=255, help_text="provider:model")


class Layers(V2Shape):
    """The video and voice layers are shown again as they were sent, and otherwise unused."""

    ignored = ignored.LAYERS
    unsupported = UNSUPPORTED

    llm = ModelLayer(required=False, allow_null=True)

    def to_internal_value(self, data: Any) -> Any:
        super().to_internal_value(data)
        return data


class PalDocument(V2Shape):
    ignored = ignored.PAL
    unsupported = UNSUPPORTED

    pal_name = OptionalText(max_length=255)
    persona_name = OptionalText(max_length=255, help_text="The older name of pal_name.")
    system_prompt = Text()
    context = OptionalText(help_text="For every participant.")  # type: ignore[assignment]
    greeting = OptionalText(help_text="The first message of each conversation.")
    memories = List(
        child=Text(), required=False, allow_null=True, help_text="Lines to add to the context."
    )
    model = OptionalText(max_length=255, help_text="Short for layers.llm.model.")
    memory_profile = Boolean(
        required=False,
        allow_null=True,
        help_text="Read a named participant's profile, and learn into it.",
    )
    memory_recall = Boolean(
        required=False,
        allow_null=True,
        help_text="Recall turns of this PAL's earlier conversations with a named participant.",
    )
    layers = Layers(required=False, allow_null=True)
    pipeline_mode = OptionalText(max_length=64)
    default_face_id = OptionalText(max_length=255)
    default_replica_id = OptionalText(max_length=255)


class NewPal(PalDocument):
    pal_id = OwnId(required=False, allow_null=True, help_text="An id that callers already use.")
    persona_id = OwnId(required=False, allow_null=True)


class Operation(V2Shape):
    op = serializers.ChoiceField(["add", "remove", "replace", "move", "copy", "test"])
    path = Text(allow_blank=True)
    value = AnyJSON(required=False, allow_null=True)

    def get_fields(self) -> dict[str, Any]:
        return {**super().get_fields(), "from": Text(required=False, allow_blank=True)}


class Patch(Shape):
    patch = List(child=Operation(), max_length=MAX_OPERATIONS)


def _is_hosted_by_tavus(model: str) -> bool:
    return model.startswith("tavus-")


def of(pal: Pal) -> dict[str, Any]:
    document = deepcopy({**_EXTRAS, "layers": {}, **pal.extras})
    layer = document["layers"].setdefault("llm", {})
    layer["model"] = pal.model or layer.get("model")
    own = {
        name: getattr(pal, name) for name in ("system_prompt", "context", "greeting", *_SWITCHES)
    }
    return {**document, **own, "pal_name": pal.name}


def model_fields(sent: Mapping[str, Any]) -> dict[str, Any]:
    """From a validated document."""
    sent = {
        **sent,
        **{new: sent[old] for old, new in _OLD_NAMES.items() if not sent.get(new) and old in sent},
    }
    layers = {
        name: {key: value for key, value in layer.items() if key not in _SECRETS}
        if isinstance(layer, dict)
        else layer
        for name, layer in (sent.get("layers") or {}).items()
    }
    model = storable(sent.get("model") or (layers.get("llm") or {}).get("model") or "")
    hosted = _is_hosted_by_tavus(model)
    layers["llm"] = {**(layers.get("llm") or {}), "model": model if hosted else None}
    lines = [sent.get("context"), *(sent.get("memories") or [])]
    return {
        "name": sent.get("pal_name") or "",
        "system_prompt": sent["system_prompt"],
        "context": "\n".join(line for line in lines if line),
        "greeting": sent.get("greeting") or "",
        "model": "" if hosted else model,
        **{name: bool(sent.get(name)) for name in _SWITCHES},
        "extras": {name: sent.get(name) or empty for name, empty in _EXTRAS.items()}
        | {"layers": layers},
    }


def _bad_patch(message: str) -> Refusal:
    return Refusal(message, error="Invalid patch", status=422)


def _under_new_name(pointer: str) -> str:
    name = pointer.removeprefix("/")
    return f"/{_OLD_NAMES[name]}" if name in _OLD_NAMES else pointer


def operations(body: Any) -> list[dict[str, Any]]:
    try:
        checked: list[dict[str, Any]] = validated(Patch, {"patch": body})["patch"]
    except Invalid as error:
        raise _bad_patch(f"Send a JSON Patch, which is a list of operations. {error}") from None
    for operation in checked:
        for key in ("path", "from"):
            if key in operation:
                operation[key] = _under_new_name(operation[key])
        if operation["op"] != "test" and operation["path"].removeprefix("/") in _READ_ONLY:
            raise _bad_patch(f"{operation['path']} cannot be changed.")
    return checked


def _applied(document: Any, patch: list[dict[str, Any]]) -> Any:
    copied = 0
    for number, operation in enumerate(patch):
        try:
            if operation["op"] == "copy":
                copied += len(jsontext.dumps(resolve_pointer(document, operation["from"])))
            if copied > MAX_COPIED_CHARS:
                raise _bad_patch(f"patch[{number}]: The PAL would be too large.")
            document = jsonpatch.apply_patch(document, [operation], in_place=True)
        except jsonpatch.JsonPatchTestFailed:
            raise _bad_patch(f"patch[{number}]: The test failed.") from None
        except RecursionError:
            raise _bad_patch(f"patch[{number}]: The PAL would be nested too deeply.") from None
        # The library lets the last two through where a path leads into a value of another type.
        except (jsonpatch.JsonPatchException, JsonPointerException, TypeError, LookupError):
            message = f"patch[{number}]: It lacks a member, or names a path that does not exist."
            raise _bad_patch(message) from None
    if jsontext.depth(document) > jsontext.MAX_DEPTH:
        raise _bad_patch("The PAL would be nested too deeply.")
    return document


def _changed(after: Any, before: Any) -> Any:
    if not (isinstance(after, dict) and isinstance(before, dict)):
        return after
    return {
        name: _changed(value, before.get(name))
        for name, value in after.items()
        if name not in before or before[name] != value
    }


def patched(pal: Pal, patch: list[dict[str, Any]]) -> dict[str, Any]:
    """The model's fields after the patch."""
    ids = {"pal_id": pal.public_id, "persona_id": pal.public_id}
    document = _applied(of(pal) | ids, patch)
    if not isinstance(document, dict):
        raise Invalid("body", "The PAL must stay a JSON object.")
    # Only what the patch changes is checked: a stored PAL may hold what a new one cannot.
    changes = _changed(document, of(pal) | ids) | {"system_prompt": document.get("system_prompt")}
    checked = validated(PalDocument, changes)
    return model_fields(document | checked | {"layers": document.get("layers")})
