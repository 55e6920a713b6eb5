"""Settings that live in files, and change while the daemon runs."""

import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Generic, TypeVar

import structlog

from timerd.common.errors import StartupError

T = TypeVar("T")

# A file that is rewritten in place is empty or cut short for a moment.
_SETTLE_SECONDS = 0.05

log = structlog.get_logger()


class WatchedFiles(Generic[T]):
    """What `load` last made of some files, which are given by the flags that name them.

    `load` gets their contents in order, and raises StartupError if they will not do. Contents are
    compared, not times, so every way of replacing a file is noticed, a swapped symlink too.
    `despite_error` gets the old value and a bad change's contents, and returns the value to use.
    """

    def __init__(
        self,
        files: Mapping[str, Path],
        load: Callable[..., T],
        despite_error: Callable[..., T] = lambda old, *_: old,
    ) -> None:
        self._despite_error = despite_error
        self._files = files
        self._load = load
        self._complaint = ""
        self._contents = self._read()
        self.value = load(*self._contents)

    def refresh(self) -> bool:
        """Whether there is a new value. Blocks."""
        try:
            contents = self._read()
            if contents == self._contents:
                self._complaint = ""
                return False
            fault = None
            try:
                value = self._load(*contents)
            except StartupError as error:
                fault, value = error, self._despite_error(self.value, *contents)
            time.sleep(_SETTLE_SECONDS)
            if self._read() != contents:
                return False
        except StartupError as error:
            fault, value = error, self.value
        if fault is None:
            self.value, self._contents, self._complaint = value, contents, ""
            log.info("reloaded", flags=" ".join(self._files))
            return True
        if str(fault) != self._complaint:
            self._complaint = str(fault)
            log.error("reload_failed", error=self._complaint, kept="the last good version")
        if value == self.value:
            return False
        self.value, self._contents = value, []  # so that undoing the change counts as one
        return True

    def _read(self) -> list[bytes]:
        contents = []
        for flag, path in self._files.items():
            try:
                contents.append(path.read_bytes())
            except OSError as error:
                raise StartupError(
                    f"{flag} {path} cannot be read: {error.strerror}; check the path, and that"
                    f" user {os.getuid()} may read it"
                ) from None
        return contents
