"""Addresses are judged by pure functions. Whatever is sent goes to the test's own receiver."""

import socket
from ipaddress import ip_network

import pytest

from reliant.projects.errors import Invalid
from reliant.webhooks.targets import NOT_PUBLIC, check_url, is_allowed
from tests.integrations.helpers import add_webhook

NOT_PUBLIC_ADDRESSES = """
    0.0.0.0 0.1.2.3 10.1.2.3 100.64.0.1 127.0.0.1 127.9.9.9 169.254.1.1 172.16.0.1 172.31.255.255
    192.0.0.100 192.0.2.1 192.88.99.1 192.168.1.1 198.18.0.1 224.0.0.1 239.1.1.1 240.0.0.1
    255.255.255.255 :: ::1 ::ffff:10.0.0.1 ::ffff:127.0.0.1 ::10.0.0.1 64:ff9b::a00:1 64:ff9b:1::1
    2002:a00:1:: 2001::1 2001:db8::1 fc00::1 fd12::1 fe80::1 fe80::1%eth0 fec0::1 ff0e::1
"""
PRIVATE_HOSTS = """
    127.0.0.1 localhost LOCALHOST. a.localhost 2130706433 0x7f.1 0177.0.0.1 127.1 [::1]
    [::ffff:7f00:1] 10.0.0.1:8080 example.com@127.0.0.1 １２７.０.０.１
"""
PUBLIC_ADDRESSES = (
    "93.184.216.34 172.32.0.1 2606:2800:220::1 ::ffff:93.184.216.34 64:ff9b::5db8:d822"
)


@pytest.mark.parametrize("address", NOT_PUBLIC_ADDRESSES.split())
def test_an_address_that_is_not_public_is_refused(address):
    assert not is_allowed(address, [])


@pytest.mark.parametrize("address", PUBLIC_ADDRESSES.split())
def test_a_public_address_is_allowed(address):
    assert is_allowed(address, [])


def test_the_operator_allows_only_the_networks_listed():
    networks = [ip_network("10.1.0.0/16"), ip_network("fd12::/16")]
    assert all(is_allowed(each, networks) for each in ("10.1.2.3", "::ffff:10.1.2.3", "fd12::1"))
    assert not any(is_allowed(each, networks) for each in ("10.2.0.1", "127.0.0.1", "fd13::1"))


@pytest.mark.parametrize("host", PRIVATE_HOSTS.split())
def test_an_evidently_private_url_is_refused(host):
    with pytest.raises(Invalid, match="not public"):
        check_url(f"http://{host}/hook")


@pytest.mark.parametrize(
    "url",
    ["", "example.com", "file:///etc", "http://", "http://[::1", "http://[zz]/", "http://a:99999",
     "http://a:0", "http://a b", "http://a/\r\nX: y", "http://a/\0", "http://a/" + "x" * 2048],
)  # fmt: skip
def test_a_malformed_url_is_refused(url):
    with pytest.raises(Invalid, match="callback_url: Give an http"):
        check_url(url, "callback_url")


def send_test(api, webhook):
    return api.post(f"/webhooks/{webhook['id']}/test").json()


def test_loopback_is_refused_on_save_by_default(api, receiver, settings):
    settings.WEBHOOK_ALLOWED_NETWORKS = []
    response = api.post("/webhooks", json={"name": "Ops", "url": receiver.url})
    assert (response.status_code, response.json()["message"]) == (400, f"url: {NOT_PUBLIC}")


@pytest.mark.parametrize("host", ["127.0.0.1", "hooks.test"])
def test_the_resolved_address_is_judged_before_connecting(
    api, receiver, settings, monkeypatch, host
):
    address = (socket.AF_INET, socket.SOCK_STREAM, 6, "", receiver.server_address)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *args, **kwargs: [address, address])
    webhook = add_webhook(api, f"http://{host}:{receiver.server_port}")
    assert send_test(api, webhook)["success"]
    settings.WEBHOOK_ALLOWED_NETWORKS = []
    result = send_test(api, webhook)
    assert (result["success"], result["status_code"], result["error"]) == (False, None, NOT_PUBLIC)
    assert receiver.connections == 1


def test_a_redirect_is_a_failure_and_is_not_followed(api, receiver):
    result = send_test(api, add_webhook(api, f"{receiver.url}/redirect"))
    assert (result["success"], result["status_code"]) == (False, 307)
    assert [each.path for each in receiver.received] == ["/redirect"]


def test_a_proxy_in_the_environment_is_not_used(api, receiver, monkeypatch):
    for name in "no_proxy", "NO_PROXY":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", receiver.url)
    send_test(api, add_webhook(api, f"{receiver.url}/direct"))
    # A proxy would have been asked for the whole URL.
    assert [each.path for each in receiver.received] == ["/direct"]


def test_only_the_start_of_an_endless_answer_is_read(api, receiver):
    result = send_test(api, add_webhook(api, f"{receiver.url}/endless"))
    assert (result["success"], len(result["response_body"])) == (True, 2048)


def test_the_timeout_covers_the_whole_exchange(api, receiver, settings):
    settings.WEBHOOK_TIMEOUT_SECONDS = 0.5
    assert "No answer" in send_test(api, add_webhook(api, f"{receiver.url}/hang"))["error"]
    dripped = send_test(api, add_webhook(api, f"{receiver.url}/drip"))
    assert dripped["success"]
    assert len(dripped["response_body"]) < 100
