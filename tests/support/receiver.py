"""An endpoint on loopback that records the webhooks and callbacks that it is sent."""

import hmac
import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Received:
    path: str
    headers: Message
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    def is_signed_with(self, secret):
        signature = hmac.new(secret.encode(), self.body, "sha256").hexdigest()
        return self.headers["X-Reliant-Signature"] == f"sha256={signature}"


class Receiver(ThreadingHTTPServer):
    """Answers `status`. The paths /hang, /redirect, /endless and /drip misbehave as named."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.status = 200
        self.received = []
        self.connections = 0
        self.let_go = threading.Event()

    def verify_request(self, request, client_address):
        self.connections += 1
        return True

    def at(self, path):
        return [each for each in self.received if each.path == path]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = self.rfile.read(int(self.headers["Content-Length"]))
        server.received.append(Received(self.path, self.headers, body))
        if self.path == "/hang":
            server.let_go.wait()
        with suppress(ConnectionError):
            self.send_response(307 if self.path == "/redirect" else server.status)
            self.send_header("Location", f"{server.url}/moved")
            self.end_headers()
            self.wfile.write(b"" if server.status == 204 else b"thanks")
            while self.path == "/endless":
                self.wfile.write(b"x" * 65536)
            while self.path == "/drip" and not server.let_go.wait(0.05):
                self.wfile.write(b"x")

    def log_message(self, format, *args):
        pass


@contextmanager
def receiving():
    with Receiver() as receiver:
        threading.Thread(target=receiver.serve_forever, args=(0.02,), daemon=True).start()
        yield receiver
        receiver.let_go.set()
        receiver.shutdown()
