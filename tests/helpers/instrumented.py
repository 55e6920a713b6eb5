"""The real daemon behind another entry point, which lets a test see and bend a few things.

It logs when it opens the store and when it compacts, takes other values for constants, and adds
the seconds in a file to the wall clock.
"""

import json
import pkgutil
import sys
import time
from pathlib import Path

QUICK_BACKGROUND_TASKS = {"timerd.daemon:_BACKGROUND_PAUSE_S": 0.02}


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

    from timerd.store import sqlite
    from timerd.store.compactor import Compactor

    log, compact, lock = structlog.get_logger(), Compactor.compact, sqlite.lock

    async def logged_compact(*arguments):
        log.info("compaction_began")
        await compact(*arguments)
        log.info("compaction_ended")

    def logged_lock(folder):
        log.info("opening_store")
        return lock(folder)

    Compactor.compact, sqlite.lock = logged_compact, logged_lock


if __name__ == "__main__":
    from timerd.cli import main

    _, constants, clock_file, *arguments = sys.argv
    _set(json.loads(constants))
    _log_moments()
    if clock_file:
        _shift_clock(Path(clock_file))
    main(arguments, prog_name="timerd")
