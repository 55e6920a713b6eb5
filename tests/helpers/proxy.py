"""A loopback TCP proxy that injects network faults."""

import socket
import threading
from contextlib import suppress

_POSTGRES_CANCEL_REQUEST = bytes.fromhex("00000010 04d2162e")


class Proxy:
    """Forwards connections to the address `target`, until a test tells it to misbehave."""

    def __init__(self, target):
        host, port = target.rsplit(":", 1)
        self._target = host, int(port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        self.refusing = False  # while it is, new connections are closed at once
        self.drops_cancel_requests = False  # PostgreSQL's
        self._connections = []  # the socket to the client and the one to the server, for each
        self._muted = set()  # sockets whose data is discarded
        self._drop_reply_to = None
        self._doomed = set()  # sockets whose next data ends the connection
        self._passing = threading.Event()
        self._passing.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def partition(self):
        """Nothing gets through and nothing is closed. What was sent arrives after `heal`."""
        self._passing.clear()

    def heal(self):
        self._passing.set()

    def lose_replies(self):
        """On the connections that are open, requests still pass and replies vanish."""
        self._muted.update(server for _, server in self._connections)

    def freeze(self):
        """The connections that are open stay open, and carry nothing."""
        self._muted.update(end for pair in self._connections for end in pair)

    def drop_reply_to(self, data):
        """The next request that holds these bytes is carried out, but then its connection ends."""
        self._drop_reply_to = data

    def cut(self):
        """Closes the connections that are open. Returns how many there were."""
        connections, self._connections = self._connections, []
        for pair in connections:
            _shut_down(*pair)
        return len(connections)

    def close(self):
        _shut_down(self._listener)
        self._listener.close()
        self.cut()
        self.heal()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                if self.refusing:
                    client.close()
                else:
                    threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        with suppress(OSError), client, socket.create_connection(self._target) as server:
            self._connections.append((client, server))
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            requests = threading.Thread(
                target=self._forward, args=[client, server, self._pass_request], daemon=True
            )
            requests.start()
            self._forward(server, client, lambda *_: server not in self._doomed)
            requests.join()

    def _forward(self, source, sink, passes):
        with suppress(OSError):
            while (data := source.recv(1 << 16)) and self._passing.wait() and passes(data, sink):
                if source not in self._muted:
                    sink.sendall(data)
        _shut_down(source, sink)

    def _pass_request(self, data, server):
        if self._drop_reply_to and self._drop_reply_to in data:
            self._drop_reply_to = None
            self._doomed.add(server)
        return not (self.drops_cancel_requests and data.startswith(_POSTGRES_CANCEL_REQUEST))


def _shut_down(*sockets):
    for end in sockets:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
