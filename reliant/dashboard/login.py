"""Whose failed logins are counted together."""

from django.conf import settings
from django.http import HttpRequest


def client_address(request: HttpRequest) -> str:
    """The address that the outermost proxy saw. Whatever stands before it, the client wrote."""
    forwarded = request.headers.get("X-Forwarded-For", "").split(",")
    hops = [address.strip() for address in forwarded if address.strip()]
    hops.append(request.META.get("REMOTE_ADDR", ""))
    return hops[max(0, len(hops) - 1 - settings.PROXY_COUNT)]
