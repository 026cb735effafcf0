"""Proxies and private certificate authorities, all on loopback."""

import os
import select
import socket
import ssl
import threading
from socketserver import StreamRequestHandler, ThreadingTCPServer

import pytest
import trustme

from reliant.llm import remote
from tests.llm.asking import ask, failure


class Relay(StreamRequestHandler):
    def relay(self, port, start=b""):
        with socket.create_connection(("127.0.0.1", port)) as upstream:
            upstream.sendall(start)
            other = {self.request: upstream, upstream: self.request}
            while data := (source := select.select(list(other), [], [])[0][0]).recv(65536):
                other[source].sendall(data)


class Proxy(Relay):
    rbufsize = 0

    def handle(self):
        method, target, version = self.rfile.readline().decode().split()
        self.server.methods.append(method)
        if method == "CONNECT":
            while self.rfile.readline().strip():
                pass
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            self.relay(int(target.rpartition(":")[2]))
        else:
            port, path = target.rpartition(":")[2].split("/", 1)
            self.relay(int(port), f"{method} /{path} {version}\r\n".encode())


class TlsFront(Relay):
    def handle(self):
        try:
            self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        except OSError:
            return  # The client did not trust the certificate.
        with self.request:
            self.relay(self.server.upstream)


@pytest.fixture(autouse=True)
def _fresh_client(provider, monkeypatch):
    """A client reads the environment once, when it is built."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)
    monkeypatch.setattr(remote, "_clients", {})
    provider.respond_with(lambda request: "Hi")


@pytest.fixture
def listen():
    servers = []

    def listen(handler, **attributes):
        server = ThreadingTCPServer(("127.0.0.1", 0), handler)
        vars(server).update(attributes, daemon_threads=True)
        server.address = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        servers.append(server)
        return server

    yield listen
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def proxy(listen):
    return listen(Proxy, methods=[])


@pytest.fixture
def authority(provider, settings, listen, tmp_path):
    """Puts OpenAI behind TLS, and gives the file of the authority that vouches for it."""
    issuer, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    issuer.issue_cert("127.0.0.1").configure_cert(tls)
    front = listen(TlsFront, tls=tls, upstream=int(provider.base_url.rpartition(":")[2]))
    settings.LLM_PROVIDERS["openai"]["base_url"] = f"https://{front.address}/openai"
    issuer.cert_pem.write_to_path(tmp_path / "ca.pem")
    return str(tmp_path / "ca.pem")


@pytest.mark.parametrize("scheme", ["http://", ""])
def test_a_call_goes_through_the_proxy(proxy, monkeypatch, scheme):
    monkeypatch.setenv("HTTP_PROXY", scheme + proxy.address)
    assert (ask().text, proxy.methods) == ("Hi", ["POST"])


def test_a_host_in_no_proxy_is_called_directly(proxy, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"http://{proxy.address}")
    monkeypatch.setenv("NO_PROXY", "example.com,127.0.0.1")
    assert (ask().text, proxy.methods) == ("Hi", [])


def test_a_proxy_that_is_down_is_named_and_never_bypassed(provider, monkeypatch):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{silent.getsockname()[1]}")
        assert "proxy" in str(failure())
    assert not provider.requests


def test_an_unknown_authority_is_not_trusted(authority, provider):
    assert "TLS" in str(failure())
    assert not provider.requests


def test_tls_is_tunnelled_and_trusts_the_named_authority(authority, proxy, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", authority)
    monkeypatch.setenv("HTTPS_PROXY", f"http://{proxy.address}")
    assert (ask().text, proxy.methods) == ("Hi", ["CONNECT"])


def test_a_missing_certificate_file_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent.pem"))
    error = failure()
    assert error.kind == "unconfigured"
    assert "SSL_CERT_FILE" in str(error)
