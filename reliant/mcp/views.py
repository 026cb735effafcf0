from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.http.request import split_domain_port, validate_host
from rest_framework.request import Request

from reliant.lib import jsontext
from reliant.projects.api import BearerKey, ProjectView, takes, unknown_key
from reliant.projects.errors import Refusal
from reliant.projects.fields import AnyJSON, Fields, Shape, Text
from reliant.projects.models import EndUser
from reliant.projects.permissions import Permission


class RpcMessage(Shape):
    """The package checks what is inside. With no session, a client has nothing to reply to."""

    jsonrpc = Text(help_text="2.0")
    id = AnyJSON(required=False, allow_null=True, help_text="A notification has none.")
    method = Text()
    params = AnyJSON(required=False, allow_null=True)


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

    @takes(body=RpcMessage)
    def post(self, request: Request, body: Fields) -> HttpResponse:
        """Answer a message of the Model Context Protocol."""
        from reliant.mcp.serving import answer

        # A key is trusted for a moment after it was read, and they may have been erased since.
        person = EndUser.objects.filter(pk=self.caller.person or 0, erased_at=None).first()
        if person is None:
            raise unknown_key()
        headers = {
            name.encode(): value.encode("latin-1", "replace")
            for name, value in request.headers.items()
            if name.lower().startswith("mcp-")
        }
        reply = answer(person, jsontext.dumps(body).encode(), headers)
        return HttpResponse(reply.content, "application/json", status=reply.status_code)
