"""A loopback HTTP proxy in front of a daemon, which holds back or loses the replies of an RPC."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.harness import PATIENCE
from tests.helpers.http_calls import request


class Gateway:
    """Stands between the browser and a daemon, and records the calls."""

    def __init__(self, daemon):
        self.daemon = daemon
        self.calls = []  # the RPC and request of each call that the daemon has answered
        self.held = []  # the RPCs whose replies were held back
        self.down = False  # while it is, all replies are held back
        self._faults = {}
        self._released = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.gateway = self
        self.http_address = f"127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def spoil(self, rpc, *faults):
        """For each of its next calls but dry runs: "hold", "cut", or a status and a body."""
        self._faults[rpc] = list(faults)

    def release(self):
        self._released.set()

    def sent(self, rpc):
        return [body for name, body in self.calls if name == rpc and not body.get("dryRun")]

    def close(self):
        self.release()
        self._server.shutdown()
        self._server.server_close()

    def answer(self, rpc, body, reply):
        """What to send in place of `reply`."""
        self.calls.append((rpc, body))
        faults = [] if body.get("dryRun") else self._faults.get(rpc)
        fault = "hold" if self.down else faults.pop(0) if faults else None
        if fault == "hold":
            self.held.append(rpc)
            self._released.wait(2 * PATIENCE)
        elif fault == "cut":
            return reply.status, reply.text[:1]
        elif fault:
            return fault
        return reply.status, reply.text


class _Handler(BaseHTTPRequestHandler):
    """Forwards one request to the daemon."""

    def do_GET(self):
        reply = request(self.server.gateway.daemon, "GET", self.path, None, self.headers.items())
        self._send(reply.status, reply.text, reply.headers["Content-Type"])

    def do_POST(self):
        gateway = self.server.gateway
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if body:
            reply = request(gateway.daemon, "POST", self.path, body, self.headers.items())
            rpc = self.path.removeprefix("/v1/")
            self._send(*gateway.answer(rpc, json.loads(body), reply), "application/json")

    def _send(self, status, text, content_type):
        with suppress(OSError):
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.end_headers()
            self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass
