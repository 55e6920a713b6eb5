"""Settings that live in files, and change while the daemon runs."""

import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Generic, TypeVar

import structlog

from timerd.core.errors import StartupError

T = TypeVar("T")

# A file that is rewritten in place is empty or cut short for a moment.
_SETTLE_SECONDS = 0.05

log = structlog.get_logger()


class Watched(Generic[T]):
    """What `load` last made of some files, which are given by the flags that name them.

    `load` gets their contents in order, and raises StartupError if they will not do. Contents are
    compared, not times, so every way of replacing a file is noticed, a swapped symlink too.
    """

    def __init__(self, files: Mapping[str, Path], load: Callable[..., T]) -> None:
        self._files = files
        self._load = load
        self._complaint = ""
        self._contents = self._read()
        self.value = load(*self._contents)

    def refresh(self) -> bool:
        """Whether there is a new value. A bad change keeps the old one. Blocks."""
        try:
            contents = self._read()
            if contents == self._contents:
                self._complaint = ""
                return False
            value = self._load(*contents)
            time.sleep(_SETTLE_SECONDS)
            if self._read() != contents:
                return False
        except StartupError as error:
            if str(error) != self._complaint:
                self._complaint = str(error)
                log.error("reload_failed", error=self._complaint, kept="the last good version")
            return False
        self.value, self._contents, self._complaint = value, contents, ""
        log.info("reloaded", flags=" ".join(self._files))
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
