"""A loopback TCP proxy that stands for the network between a node and its database."""

import socket
import threading
from contextlib import suppress

_CANCEL_REQUEST = bytes.fromhex("00000010 04d2162e")


class Proxy:
    def __init__(self, target_port):
        self._target = ("127.0.0.1", target_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets = []
        self._open = threading.Event()
        self._open.set()
        self._drop_reply_to = None
        self.drops_cancel_requests = False
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Nothing gets through and nothing is closed. What was sent arrives after `heal`."""
        self._open.clear()

    def heal(self):
        self._open.set()

    def hang_up(self):
        """Closes the connections that are open. Returns how many there were."""
        sockets, self._sockets = self._sockets, []
        _shut(sockets)
        return len(sockets) // 2

    def drop_reply_to(self, data):
        """The next request that holds these bytes is carried out, but then its connection ends."""
        self._drop_reply_to = data

    def close(self):
        _shut([self._listener])
        self._listener.close()
        self.hang_up()
        self.heal()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                threading.Thread(target=self._join, args=[near], daemon=True).start()

    def _join(self, near):
        with suppress(OSError), near, socket.create_connection(self._target) as far:
            self._sockets += [near, far]
            doomed = threading.Event()
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            asking = threading.Thread(target=self._ask, args=[near, far, doomed], daemon=True)
            asking.start()
            with suppress(OSError):
                while (data := far.recv(1 << 16)) and self._open.wait() and not doomed.is_set():
                    near.sendall(data)
            _shut([near, far])
            asking.join()

    def _ask(self, near, far, doomed):
        with suppress(OSError):
            while (data := near.recv(1 << 16)) and self._open.wait():
                if self.drops_cancel_requests and data.startswith(_CANCEL_REQUEST):
                    break
                if self._drop_reply_to and self._drop_reply_to in data:
                    self._drop_reply_to = None
                    doomed.set()
                far.sendall(data)
        _shut([near, far])


def _shut(sockets):
    for end in sockets:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
