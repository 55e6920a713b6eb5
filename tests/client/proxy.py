"""A loopback TCP proxy that loses replies and freezes, as a bad network does."""

import contextlib
import socket
import threading


def free_address():
    """A loopback address that refuses connections, and the socket that keeps it ours."""
    holder = socket.socket()
    holder.bind(("127.0.0.1", 0))
    return f"127.0.0.1:{holder.getsockname()[1]}", holder


class Proxy:
    def __init__(self, target):
        host, port = target.rsplit(":", 1)
        self._target = host, int(port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.refusing = False
        self._sockets = []
        self._muted = set()
        threading.Thread(target=self._accept, daemon=True).start()

    def lose_replies(self):
        """On the connections that are open, requests still pass and replies vanish."""
        self._muted.update(upstream for _, upstream in self._sockets)

    def freeze(self):
        """The connections that are open stay open, and carry nothing."""
        self._muted.update(end for pair in self._sockets for end in pair)

    def cut(self):
        pairs, self._sockets = self._sockets, []
        for pair in pairs:
            for end in pair:
                _hang_up(end)

    def close(self):
        _hang_up(self._listener)
        self.cut()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                if self.refusing:
                    client.close()
                    continue
                upstream = socket.create_connection(self._target)
                self._sockets.append((client, upstream))
                for ends in (client, upstream), (upstream, client):
                    ends[1].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if source not in self._muted:
                    sink.sendall(data)
        _hang_up(sink)


def _hang_up(end):
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
    end.close()
