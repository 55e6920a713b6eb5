"""Sets up the Python process for a daemon that holds millions of objects and must not pause."""

import ctypes
import gc
import resource
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from timerd.common.units import MIB

_CGROUPS = Path("/sys/fs/cgroup")
_MEMORY_SHARE = 0.7
_LEAST_MEMORY_SHARE = 0.25
_UNCOUNTED_BYTES = 256 * MIB  # Python and its libraries, history, and requests in flight
_DESCRIPTORS = 1 << 20
_QUICK_TO_COLLECT_BYTES = 32 * MIB
_WORTH_RETURNING_BYTES = 16 * MIB
_M_MXFAST, _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = 1, -1, -3  # from malloc.h
_LIBC = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_LIBC, "malloc_trim")


def tune() -> None:
    """Tunes the garbage collector and the GIL for latency. Call it once everything is imported."""
    gc.freeze()  # the collector need not visit the modules again
    gc.set_threshold(20_000)
    # The store's thread needs the GIL for a moment round each sync, and would wait 5 ms for it.
    sys.setswitchinterval(0.0005)


def raise_descriptor_limit() -> int:
    """Raises the limit on open files as far as is allowed, and returns it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        wanted = _DESCRIPTORS if hard == resource.RLIM_INFINITY else hard
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return _DESCRIPTORS if soft == resource.RLIM_INFINITY else soft


def default_max_memory(*, with_store: bool) -> int:
    """The default of --max-memory: a share of the machine's memory, or of the cgroup's limit."""
    limits = [psutil.virtual_memory().total]
    files = [_CGROUPS / "memory/memory.limit_in_bytes", _CGROUPS / "memory.max"]
    with suppress(OSError):
        own = Path(Path("/proc/self/cgroup").read_text().rpartition("::/")[2].strip())
        files += [_CGROUPS / group / "memory.max" for group in (own, *own.parents)]
    for file in files:
        with suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int(file.read_text()))
    # With a store the limit is on the whole process, and without one on its timers.
    return int(min(limits) * _MEMORY_SHARE) if with_store else max_memory_within(min(limits))


def max_memory_within(allowed: int) -> int:
    """The share of `allowed` bytes for timers. A small limit leaves more for everything else."""
    spare = max(allowed - _UNCOUNTED_BYTES, allowed * _LEAST_MEMORY_SHARE)
    return int(min(allowed * _MEMORY_SHARE, spare))


def trim_heap() -> None:
    """Returns freed memory to the operating system. Other threads cannot allocate meanwhile."""
    if _IS_GLIBC:
        _LIBC.malloc_trim(0)


class MemoryTrimmer:
    """Decides when to trim the heap, as glibc does most of that only when asked."""

    def __init__(self) -> None:
        self._process = psutil.Process()
        self._at_rest = False
        self._peak = self._used = self._trimmed_to = 0
        if _IS_GLIBC:
            # By itself it keeps up to 64 MiB at the top of each thread's heap, even when asked.
            _LIBC.mallopt(_M_TRIM_THRESHOLD, 4 * MIB)
            _LIBC.mallopt(_M_MMAP_THRESHOLD, 8 * MIB)
            # Or it merges the million small blocks of a checkpoint's sort in one step. That holds
            # SQLite's lock on memory, for which another thread may wait with the GIL.
            _LIBC.mallopt(_M_MXFAST, 0)

    def is_due(self, used: int) -> bool:
        """Once what is counted has halved, or has come to rest with much more resident."""
        self._peak, self._at_rest, self._used = max(self._peak, used), used == self._used, used
        if self._at_rest and self._resident() > self._trimmed_to + _WORTH_RETURNING_BYTES:
            return True
        return used < self._peak / 2 and self._peak > _WORTH_RETURNING_BYTES

    def trim(self) -> None:
        """Blocks for a while, so call it outside the event loop."""
        self._peak = self._used
        if self._used < _QUICK_TO_COLLECT_BYTES:
            gc.collect()  # which empties Python's free lists: each entry can hold on to a megabyte
        trim_heap()
        self._trimmed_to = self._resident() if self._at_rest else 0

    def _resident(self) -> int:
        try:
            return int(self._process.memory_info().rss)
        except OSError:  # no descriptor is left
            return 0
