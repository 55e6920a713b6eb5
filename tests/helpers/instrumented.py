"""The real daemon behind another entry point, which lets a test see and bend a few things.

It logs when it opens the store and when it checkpoints, takes other values for constants, and adds
the seconds in a file to the wall clock.
"""

import json
import pkgutil
import sys
import time
from pathlib import Path

QUICK_BACKGROUND_TASKS = {
    "timerd.daemon:_BACKGROUND_PAUSE_S": 0.02,
    "timerd.runtime.checkpointer:_TICK_S": 0.02,
    "timerd.runtime.checkpointer:_AGE_S": 0.1,
    "timerd.runtime.checkpointer:_SMALL_AGE_S": 0.1,
    "timerd.runtime.checkpointer:_BUSY_AGE_S": 0.1,
}
NO_CHECKPOINTS = {"timerd.runtime.checkpointer:_TICK_S": 3600}
# Every timer that is not due within a moment goes to disk at the next checkpoint.
TINY_WINDOW = QUICK_BACKGROUND_TASKS | {
    "timerd.runtime.checkpointer:RESIDENT_BYTES": 0,
    "timerd.core.window:_KEEP_US": 0,
    "timerd.core.window:LOAD_AHEAD_US": 50_000,
    "timerd.core.queues.registry:LOAD_AHEAD_US": 50_000,
}


def instrumented(constants=QUICK_BACKGROUND_TASKS, clock_file=""):
    """The `command` for a Daemon that runs with these constants, by "module:name"."""
    return [sys.executable, __file__, json.dumps(constants), str(clock_file)]


class WallClock:
    """The wall clock of a daemon that is `instrumented` with this file."""

    def __init__(self, file):
        self.file = file
        self.shift(0)

    def shift(self, seconds):
        draft = self.file.with_suffix(".new")
        draft.write_text(str(seconds))
        draft.replace(self.file)


def _set(constants):
    for name, value in constants.items():
        holder, attribute = name.split(":")
        holder = pkgutil.resolve_name(holder)
        if isinstance(value, dict):
            assert value.keys() <= getattr(holder, attribute).keys(), name
            value = getattr(holder, attribute) | value
        assert hasattr(holder, attribute), name
        setattr(holder, attribute, value)


def _shift_clock(file):
    real_ns = time.time_ns
    time.time_ns = lambda: real_ns() + int(file.read_text()) * 10**9


def _log_moments():
    import structlog

    from timerd.runtime.checkpointer import Checkpointer
    from timerd.store.sqlite import files

    log, checkpoint, lock = structlog.get_logger(), Checkpointer.checkpoint, files.lock

    async def logged_checkpoint(*arguments):
        log.info("checkpoint_began")
        await checkpoint(*arguments)
        log.info("checkpoint_ended")

    def logged_lock(folder):
        log.info("opening_store")
        return lock(folder)

    Checkpointer.checkpoint, files.lock = logged_checkpoint, logged_lock


if __name__ == "__main__":
    from timerd.cli import main

    _, constants, clock_file, *arguments = sys.argv
    _set(json.loads(constants))
    _log_moments()
    if clock_file:
        _shift_clock(Path(clock_file))
    main(arguments, prog_name="timerd")
