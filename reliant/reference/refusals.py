"""The refusals that a route gives because of what kind of route it is."""

from typing import Any

from rest_framework import serializers

from pals.api.base import V2View
from reliant.projects.api import ProjectView
from reliant.reference.route import Reply, Route


class Error(serializers.Serializer[Any]):
    error = serializers.CharField(help_text="A short label.")
    message = serializers.CharField(help_text="What was wrong, and what to do about it.")


class InvalidToken(serializers.Serializer[Any]):
    message = serializers.CharField()


_IDEMPOTENCY = {
    409: "The first request with this Idempotency-Key is still running.",
    410: "The request with this Idempotency-Key was carried out, but its reply is not kept.",
    422: "This Idempotency-Key was used with another body or route.",
}
_EXAMPLES = {
    400: ("Validation Error", "prompt: This field is required."),
    401: ("Invalid API key", "The key is unknown or revoked."),
    403: ("Forbidden", "This route needs a key with can_manage."),
    404: ("Schema not found", "This project has no such schema."),
    409: ("Conflict", "The request with this key is still running."),
    410: ("Gone", "This request was carried out, but its reply is not kept."),
    413: ("Payload Too Large", "body: The limit is 2,097,152 bytes."),
    422: ("Idempotency key reused", "This key was used with another request."),
    429: ("Too Many Requests", "The server is at its limit of calls in flight."),
    502: ("Reply failed", "The model gave an empty reply. Nothing was stored."),
    503: ("Service Unavailable", "The database is unreachable or cannot be written to."),
    504: ("Reply failed", "The model did not answer in time. Nothing was stored."),
}


def needs_can_manage(route: Route, view: object) -> bool:
    return isinstance(view, ProjectView) and route.method not in view.any_key


def _common(route: Route, view: object) -> dict[int, str]:
    if not isinstance(view, ProjectView):
        return {}
    reasons = {
        401: "The key is missing, unknown or revoked.",
        429: "The key is past its rate limit, or the server at its limit of calls in flight.",
        503: "The database is unreachable.",
    }
    if needs_can_manage(route, view):
        reasons[403] = "The key lacks `can_manage`."
    if route.body or route.query:
        reasons[400] = "The request is invalid; `message` names the field."
    if route.body:
        reasons[413] = "The body is too large."
    if "{" in route.path:
        reasons[404] = "The path names nothing in this project."
    return reasons | (_IDEMPOTENCY if route.idempotent else {})


def refusals(route: Route, view: object) -> dict[int, Reply]:
    reasons = _common(route, view)
    for status, reason in route.replies.items():
        if isinstance(reason, str):
            reasons[status] = f"{reason} Or: {reasons[status]}" if status in reasons else reason
    replies = {
        status: Reply(why, Error, dict(zip(("error", "message"), _EXAMPLES[status], strict=True)))
        for status, why in reasons.items()
    }
    if isinstance(view, V2View):
        replies[401] = Reply(reasons[401], InvalidToken, {"message": "Invalid access token"})
    return replies
