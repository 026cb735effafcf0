"""The refusals that a route gives because of what kind of route it is."""

from typing import Any

from rest_framework import serializers

from pals.api.base import V2View
from reliant.mcp.views import McpView
from reliant.projects.api import ProjectView
from reliant.projects.permissions import Permission, needed_by
from reliant.reference.route import Reply, Route
from reliant.relay.views import RelayView


class Error(serializers.Serializer[Any]):
    error = serializers.CharField(help_text="A short label.")
    message = serializers.CharField(help_text="What was wrong, and what to do about it.")


class InvalidToken(serializers.Serializer[Any]):
    message = serializers.CharField()


_TEXT = {"type": "string"}
# What OpenAI's and Anthropic's shapes have in common.
_SDK_ERROR = {
    "type": "object",
    "properties": {
        "error": {
            "type": "object",
            "properties": {"type": _TEXT, "message": _TEXT},
            "required": ["type", "message"],
        }
    },
    "required": ["error"],
}
_IDEMPOTENCY = {
    409: "The first request with this Idempotency-Key is still running, or a repeat took over.",
    410: "The request with this Idempotency-Key was carried out, but its reply is not kept.",
    422: "This Idempotency-Key was used with another body or route.",
}
_FORBIDDEN = {
    Permission.MANAGE: "The key lacks `can_manage`.",
    Permission.CALL_MODELS: "The key is bound to one person, or the project may not use the model.",
    Permission.OWN_MEMORY: "The key lacks a person to whom it is bound, or the Origin is foreign.",
}
# Only for the refusals that read the same on every route.
_EXAMPLES = {
    401: {"error": "Invalid API key", "message": "The key is unknown or revoked."},
    413: {"error": "Payload Too Large", "message": "body: The limit is 2,097,152 bytes."},
}
# An unknown id is a 400 here, as it is for Tavus.
_NO_404_FOR_UNKNOWN = ("/v2/pals/", "/v2/personas/", "/v2/conversations/")


def _common(route: Route, view: object) -> dict[int, str]:
    if not isinstance(view, ProjectView):
        return {}
    reasons = {
        400: "The request is invalid, or has an unknown name; `message` names the field.",
        413: "The body is too large.",
        401: "The key is missing, unknown or revoked.",
        429: "The key is past its rate limit.",
        503: "The database is unreachable, or cannot be written to.",
    }
    if route.method == "POST":
        reasons[429] += " Or: The server is at its limit of calls in flight."
    reasons[403] = _FORBIDDEN.get(needed_by(view, route.method), "The key is bound to one person.")
    if route.path.startswith(_NO_404_FOR_UNKNOWN) or route.name == "add_tag_memory":
        reasons[404] = "The path holds a NUL."
    elif "{" in route.path:
        reasons[404] = "The path names nothing in this project."
    return reasons | (_IDEMPOTENCY if route.idempotent else {})


def refusals(route: Route, view: object) -> dict[int, Reply]:
    reasons = _common(route, view)
    for status, reason in route.replies.items():
        if isinstance(reason, str):
            reasons[status] = f"{reason} Or: {reasons[status]}" if status in reasons else reason
    if isinstance(view, RelayView):
        return {status: Reply(why, _SDK_ERROR) for status, why in reasons.items()}
    examples = _EXAMPLES if isinstance(view, ProjectView) else {}
    replies = {status: Reply(why, Error, examples.get(status)) for status, why in reasons.items()}
    if isinstance(view, McpView):
        replies[400] = Reply(f"{reasons[400]} Or: A JSON-RPC error.", {"type": "object"})
        replies[404] = Reply("A JSON-RPC error: there is no such method.", {"type": "object"})
    if isinstance(view, V2View):
        replies[401] = Reply(reasons[401], InvalidToken, {"message": "Invalid access token"})
    return replies
