"""One HTTP/1.1 request and its reply, within limits of time and size.

A webhook needs a status and little else. Reading just that, with llhttp, costs a fraction of
what a general client spends on each request.
"""

import asyncio
from enum import Enum, auto

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from timerd.core.units import KIB

MAX_REPLY_BYTES = 64 * KIB
# The status decides an attempt, so a slow body is not worth a receiver's slot for long.
BODY_WAIT_SECONDS = 1.0


class Ending(Enum):
    REUSABLE = auto()  # the whole reply came, and the connection can take another request
    COMPLETE = auto()
    CLOSED = auto()
    TIMED_OUT = auto()
    MALFORMED = auto()  # or too long


class Exchange:
    """`status` is 0 until the head of the final reply has come. It counts whatever the ending."""

    status = 0
    retry_after = b""
    body = b""
    received = 0
    _complete = False
    _reusable = False
    _parser: HttpResponseParser | None = None
    _timer: asyncio.TimerHandle | None = None

    def __init__(self, request: bytes, loop: asyncio.AbstractEventLoop, ends: float) -> None:
        self.ended: asyncio.Future[Ending] = loop.create_future()
        self.request = request
        self.ends = ends
        self._loop = loop

    @property
    def succeeded(self) -> bool:
        return 200 <= self.status < 300

    def start(self, transport: asyncio.Transport) -> None:
        transport.write(self.request)
        self._parser = HttpResponseParser(self)
        # Small servers get these wrong, and only a proxy could be misled by them.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True, lenient_optional_cr_before_lf=True
        )
        self._timer = self._loop.call_at(self.ends, self.end, Ending.TIMED_OUT)

    def feed(self, data: bytes) -> None:
        if self._parser is None:
            return
        had_status = self.status
        self.received += len(data)
        try:
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade):
            self.end(Ending.MALFORMED)
            return
        if self._complete:
            self.end(Ending.REUSABLE if self._reusable else Ending.COMPLETE)
        elif self.received > MAX_REPLY_BYTES:
            self.end(Ending.MALFORMED)
        elif self.status and not had_status and self._timer is not None:
            self._timer.cancel()
            ends = min(self.ends, self._loop.time() + BODY_WAIT_SECONDS)
            self._timer = self._loop.call_at(ends, self.end, Ending.TIMED_OUT)

    def end(self, ending: Ending) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._parser = self._timer = None  # both point back here, and would wait for the collector
        if not self.ended.done():
            self.ended.set_result(ending)

    # The parser calls the rest.

    def on_message_begin(self) -> None:
        if self._complete:
            raise ValueError("a second reply, which must not be taken for the next request's")

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == b"retry-after":
            self.retry_after = value

    def on_headers_complete(self) -> None:
        assert self._parser is not None
        if (status := self._parser.get_status_code()) >= 200:  # a lower one is only an interim
            self.status = status

    def on_body(self, part: bytes) -> None:
        if len(self.body) < 4 * KIB:  # more than any excerpt shows
            self.body += part

    def on_message_complete(self) -> None:
        assert self._parser is not None
        self._complete = self.status != 0
        self._reusable = self._parser.should_keep_alive()
