from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.http.request import split_domain_port, validate_host
from rest_framework.request import Request

from reliant.lib import jsontext
from reliant.projects.api import BearerKey, ProjectView, takes
from reliant.projects.errors import Invalid, Refusal
from reliant.projects.models import EndUser
from reliant.projects.permissions import Permission


def _one_message(data: Any) -> bytes:
    if not isinstance(data, dict) or not data:
        raise Invalid("body", "Must be one JSON-RPC message.")
    return jsontext.dumps(data).encode()


def _is_own(origin: str, request: HttpRequest) -> bool:
    host = request.META.get("HTTP_HOST", "")
    known = validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS)
    return known and origin.partition("://")[2] == host


class McpView(ProjectView):
    authentication_classes = [BearerKey]
    # For any method: a client learns from the 405 for a GET that there is no stream to open.
    needs = Permission.OWN_MEMORY

    def admit(self, request: HttpRequest) -> None:
        # The protocol requires this, against DNS rebinding, and the package leaves it out.
        if (origin := request.META.get("HTTP_ORIGIN")) and not _is_own(origin, request):
            raise Refusal("Another site's page may not call /mcp.", error="Forbidden", status=403)
        super().admit(request)

    @takes(body=_one_message)
    def post(self, request: Request, body: bytes) -> HttpResponse:
        """Answer a message of the Model Context Protocol."""
        from reliant.mcp.serving import answer

        # A key is trusted for a moment after it was read, and they may have been erased since.
        person = EndUser.objects.filter(pk=self.caller.person or 0, erased_at=None).first()
        if person is None:
            raise Refusal("The key is unknown or revoked.", error="Invalid API key", status=401)
        headers = {
            name.encode(): value.encode("latin-1", "replace")
            for name, value in request.headers.items()
            if name.lower().startswith("mcp-")
        }
        reply = answer(person, body, headers)
        return HttpResponse(reply.content, "application/json", status=reply.status_code)
