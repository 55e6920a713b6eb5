"""Reloads tokens and certificates when their files change, without a restart."""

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
    """Caches in `value` what `load` makes of some files, keyed by the flags that name them.

    `load` gets their contents in order, and raises StartupError if they are invalid; `fallback`
    then gets the old value and those contents, and returns the value to use. Contents are compared,
    not times, so every way of replacing a file is noticed, a swapped symlink too.
    """

    def __init__(
        self,
        files: Mapping[str, Path],
        load: Callable[..., T],
        fallback: Callable[..., T] = lambda old, *_: old,
    ) -> None:
        self._fallback = fallback
        self._files = files
        self._load = load
        self._logged_error = ""
        self._contents = self._read()
        self.value = load(*self._contents)

    def refresh(self) -> bool:
        """Rereads the files, and returns whether `value` changed. Blocks."""
        try:
            contents = self._read()
            if contents == self._contents:
                self._logged_error = ""
                return False
            failure = None
            try:
                value = self._load(*contents)
            except StartupError as error:
                failure, value = error, self._fallback(self.value, *contents)
            time.sleep(_SETTLE_SECONDS)
            if self._read() != contents:
                return False
        except StartupError as error:
            failure, value = error, self.value
        if failure is None:
            self.value, self._contents, self._logged_error = value, contents, ""
            log.info("reloaded", flags=" ".join(self._files))
            return True
        if str(failure) != self._logged_error:
            self._logged_error = str(failure)
            log.error("reload_failed", error=self._logged_error, kept="the last good version")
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
