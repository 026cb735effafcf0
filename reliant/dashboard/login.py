"""Whose failed logins are counted together, and how many are too many."""

from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from axes.attempts import get_cool_off_threshold
from axes.models import AccessAttempt
from django.conf import settings
from django.db.models import Sum
from django.http import HttpRequest

FAILURES_FOR_AN_ACCOUNT = 5
FAILURES_FROM_AN_ADDRESS = 25
# Stands for every client whose proxy wrote something else than an address.
_UNKNOWN = "::"


def client_address(request: HttpRequest) -> str:
    """The address that the outermost proxy saw. Whatever stands before it, the client wrote."""
    forwarded = request.headers.get("X-Forwarded-For", "").split(",")
    hops = [address.strip() for address in forwarded if address.strip()]
    hops.append(request.META.get("REMOTE_ADDR", ""))
    hop = hops[max(0, len(hops) - 1 - settings.PROXY_COUNT)]
    try:
        # Some proxies add the client's port, which is another on each connection.
        has_port = hop.startswith("[") or hop.count(":") == 1
        host = urlsplit(f"//{hop}").hostname or "" if has_port else hop
        return str(ip_address(host.partition("%")[0]))
    except ValueError:
        return _UNKNOWN


def failure_limit(request: HttpRequest, credentials: Any) -> int:
    """For one account from one address: none, once the address has failed too often in all."""
    recent = AccessAttempt.objects.filter(
        ip_address=client_address(request), attempt_time__gte=get_cool_off_threshold(request)
    )
    failures = recent.aggregate(total=Sum("failures_since_start", default=0))["total"]
    return FAILURES_FOR_AN_ACCOUNT if failures < FAILURES_FROM_AN_ADDRESS else 0
