import threading
from functools import cache

from csp.decorators import csp_update
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe
from rest_framework.request import Request

from reliant.lib import jsontext
from reliant.projects.api import PublicView

# drf-spectacular keeps its options in a global while it works.
_building = threading.Lock()


@cache
def _document() -> bytes:
    # Imported here, so that a server that is never asked never loads drf-spectacular.
    from reliant.reference.document import build

    return jsontext.dumps(build()).encode()


class DocumentView(PublicView):
    def get(self, request: Request) -> HttpResponse:
        """This reference, as OpenAPI 3.1. Needs no key."""
        with _building:
            return HttpResponse(_document(), content_type="application/json")


@require_safe
# Swagger UI's stylesheet holds its icons. Scripts and styles stay as strict as in the dashboard.
@csp_update({"img-src": ["data:"]})
def page(request: HttpRequest) -> HttpResponse:
    return render(request, "reference/page.html")
