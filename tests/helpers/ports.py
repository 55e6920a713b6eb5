"""Free loopback ports for the servers that tests and benchmarks start."""

import contextlib
import functools
import itertools
import socket

# Below the ports that the system hands out, and in a block for each process, so that nothing takes
# a server's port before it has started or while it restarts.
_BLOCK = 250
_BLOCKS = range(10_000, 32_000, _BLOCK)


@functools.cache
def _claim_block():
    """The socket that holds a block's first port while this process lives, and the other ports."""
    for first in _BLOCKS:
        with contextlib.suppress(OSError):
            claim = socket.create_server(("127.0.0.1", first))
            return claim, itertools.cycle(range(first + 1, first + _BLOCK))
    raise AssertionError("no free block of ports")


def free_port():
    _, ports = _claim_block()
    for port in itertools.islice(ports, _BLOCK):
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError("no free port")
