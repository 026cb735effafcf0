"""Where a delivery may go. Nothing here touches the network."""

import socket
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from django.conf import settings
from yarl import URL

from reliant.projects.errors import Invalid

MAX_URL_CHARS = 2048
NOT_PUBLIC = (
    "The address is not public. The operator can allow it in RELIANT_WEBHOOK_ALLOWED_NETWORKS."
)

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Not public, though some releases of `ipaddress` say so. The last is Azure's host agent.
_SPECIAL = [
    ip_network(network)
    for network in (
        "192.0.0.0/24",
        "192.88.99.0/24",
        "224.0.0.0/4",
        "2001::/23",
        "2002::/16",
        "3fff::/20",
        "168.63.129.16/32",
    )
]


def is_allowed(address: str, networks: Sequence[IPv4Network | IPv6Network]) -> bool:
    """Whether an IP address is public, or in one of the operator's networks."""
    ip = ip_address(address)
    if isinstance(ip, IPv6Address) and (ip.ipv4_mapped or ip in _NAT64):
        ip = IPv4Address(ip.packed[-4:])
    if any(ip in network for network in networks):
        return True
    if ip.version == 6 and ip not in _GLOBAL_UNICAST:
        return False
    return ip.is_global and not any(ip in network for network in _SPECIAL)


def _evident_addresses(host: str) -> list[str]:
    if host == "localhost" or host.endswith(".localhost"):
        return ["127.0.0.1", "::1"]
    if ":" in host:
        return [str(ip_address(host))]
    try:
        # Also reads the old spellings, such as 2130706433 and 0x7f.1.
        return [socket.inet_ntoa(socket.inet_aton(host))]
    except OSError:
        return []


def check_url(url: str, field: str = "url") -> None:
    """Refuse a URL that evidently cannot be delivered to. Names are judged when connecting."""
    malformed = Invalid(field, f"Give an http or https URL of up to {MAX_URL_CHARS} characters.")
    if len(url) > MAX_URL_CHARS or not url.isprintable() or " " in url:
        raise malformed
    try:
        parsed = URL(url)
        host = (parsed.raw_host or "").rstrip(".")
        addresses = _evident_addresses(host)
    except ValueError:
        raise malformed from None
    if parsed.scheme not in ("http", "https") or not host or parsed.port == 0:
        raise malformed
    allowed = settings.WEBHOOK_ALLOWED_NETWORKS
    if addresses and not any(is_allowed(address, allowed) for address in addresses):
        raise Invalid(field, NOT_PUBLIC)
