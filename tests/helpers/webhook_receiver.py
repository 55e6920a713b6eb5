"""A real HTTP or HTTPS server on loopback, which keeps what it is sent."""

import queue
import socket
import ssl
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import standardwebhooks

from tests.harness import PATIENCE


@dataclass
class Request:
    """A webhook request that arrived, with ways to answer it."""

    method: str
    target: str
    headers: Message
    body: bytes
    connection: socket.socket
    arrived: float

    @property
    def timer_id(self):
        return self.headers["timerd-timer-id"]

    @property
    def attempt(self):
        return int(self.headers["timerd-attempt"])

    def is_signed_with(self, secret):
        try:
            standardwebhooks.Webhook(secret).verify(self.body, dict(self.headers), json_parse=False)
        except standardwebhooks.WebhookVerificationError:
            return False
        return True

    def answer(self, status=200, body=b"", headers=None):
        fields = {"Content-Length": len(body), **(headers or {})}
        head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        self.write(f"HTTP/1.1 {status} Whatever\r\n{head}\r\n".encode() + body)

    def write(self, data):
        self.connection.sendall(data)

    def hang_up(self):
        with suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)


def hold(request):
    """Leaves the request open, for the test to answer or not."""


class Receiver(ThreadingHTTPServer):
    """Gives each request to `respond`, which answers 200 unless the test says otherwise."""

    request_queue_size = 512

    def __init__(self, respond=Request.answer, certificate=None, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.respond = respond
        self.requests = []
        self.connections = []
        self.port = self.server_address[1]
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.port}"
        self._unread = queue.Queue()
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            certificate.configure_cert(context)
            self.socket = context.wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False
            )
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def next(self):
        """Waits for a request that the test has not yet looked at."""
        return self._unread.get(timeout=PATIENCE)

    def take(self, count):
        return [self.next() for _ in range(count)]

    def close(self):
        self.shutdown()
        self.server_close()
        for connection in self.connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def record(self, request):
        respond = self.respond
        self.requests.append(request)
        self._unread.put(request)
        respond(request)


class _Handler(BaseHTTPRequestHandler):
    """Reads the requests of one connection."""

    protocol_version = "HTTP/1.1"

    def handle(self):
        self.server.connections.append(self.connection)
        with suppress(OSError):  # the sender hangs up on some receivers, as it should
            super().handle()

    def receive(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        target = self.requestline.split()[1]
        self.server.record(
            Request(self.command, target, self.headers, body, self.connection, time.time())
        )

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET = receive
