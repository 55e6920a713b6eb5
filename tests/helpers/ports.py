"""Free loopback ports for the servers that tests and benchmarks start."""

import contextlib
import itertools
import os
import socket

# Below the ports that the system hands out, and apart for each xdist worker, so that nothing
# takes a server's port while it restarts.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "").removeprefix("gw") or os.getpid()) % 20
_PORTS = itertools.cycle(range(12_000 + 1_000 * _WORKER, 13_000 + 1_000 * _WORKER))


def free_port():
    for port in itertools.islice(_PORTS, 1_000):
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("no free port")
