"""One HTTP/1.1 request and its reply, within limits of time and size.

A webhook needs a status and little else. Reading just that, with llhttp, costs a fraction of
what a general client spends on each request. llhttp is strict, and so can vouch that a connection
is fit for reuse. Where it refuses the headers, or they never end, the status line still decides.
"""

import asyncio
import re
from enum import Enum, auto

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from timerd.common.units import KIB

MAX_REPLY_BYTES = 64 * KIB
# The status decides an attempt, so a slow body is not worth a receiver's slot for long.
BODY_WAIT_SECONDS = 1.0

_SWITCHING_PROTOCOLS = 101
_WITHOUT_BODY = (204, 304)
_STATUS_LINE = re.compile(rb"HTTP/\d(?:\.\d)?[ \t]+([1-9]\d\d)\s", re.IGNORECASE)
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_RETRY_AFTER = re.compile(rb"\nretry-after[ \t]*:(.*)\n", re.IGNORECASE)


class EndReason(Enum):
    """Why an exchange ended, which decides whether its connection can be reused."""

    REUSABLE = auto()  # the whole reply came, and the connection can take another request
    COMPLETE = auto()
    CLOSED = auto()
    TIMED_OUT = auto()
    MALFORMED = auto()  # or too long


class Exchange:
    """Writes one request and parses its reply.

    `status` is 0 until the final status line has come, and then counts however the exchange ends.
    """

    status = 0
    retry_after = b""
    body = b""
    received = 0
    _head = b""  # all that has come, less interim replies, while the parser has no final head
    _head_parsed = False
    _announces_body = False
    _complete = False
    _reusable = False
    _parser: HttpResponseParser | None = None
    _timer: asyncio.TimerHandle | None = None

    def __init__(self, request: bytes, loop: asyncio.AbstractEventLoop, deadline_s: float) -> None:
        self.ended: asyncio.Future[EndReason] = loop.create_future()
        self.request = request
        self.deadline_s = deadline_s
        self._loop = loop

    @property
    def succeeded(self) -> bool:
        return 200 <= self.status < 300

    def start(self, transport: asyncio.Transport) -> None:
        transport.write(self.request)
        self._parser = HttpResponseParser(self)
        # Small servers get this wrong, and only a proxy could be misled by it.
        self._parser.set_dangerous_leniencies(lenient_optional_cr_before_lf=True)
        self._timer = self._loop.call_at(self.deadline_s, self.end, EndReason.TIMED_OUT)

    def feed(self, data: bytes) -> None:
        if self._timer is None:
            return
        had_status = self.status
        self.received += len(data)
        try:
            if self._parser is not None:
                self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade):
            self._parser = None
        head_done = self._head_parsed or self._read_head(data)
        if self._parser is None and head_done:
            self.end(EndReason.MALFORMED)
        elif self._complete:
            self.end(EndReason.REUSABLE if self._reusable else EndReason.COMPLETE)
        elif self.received > MAX_REPLY_BYTES:
            self.end(EndReason.MALFORMED)
        elif self.status and not had_status:
            self._timer.cancel()
            deadline_s = min(self.deadline_s, self._loop.time() + BODY_WAIT_SECONDS)
            self._timer = self._loop.call_at(deadline_s, self.end, EndReason.TIMED_OUT)

    def end(self, reason: EndReason) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._parser = self._timer = None  # both point back here, and would wait for the collector
        if not self.ended.done():
            self.ended.set_result(reason)

    def _read_head(self, data: bytes) -> bool:
        """Parses unfinished or invalid headers leniently. Returns whether to stop waiting."""
        text = self._head = (self._head + data).lstrip()
        while line := _STATUS_LINE.match(text):
            status, end = int(line[1]), _END_OF_HEAD.search(text)
            if status >= 200:
                self.status = status
                if header := _RETRY_AFTER.search(text, 0, end.end() if end else len(text)):
                    self.retry_after = header[1].strip()
                self.body = text[end.end() :] if end else b""
                return end is not None
            if end is None or status == _SWITCHING_PROTOCOLS:
                return status == _SWITCHING_PROTOCOLS
            text = self._head = text[end.end() :].lstrip()
        return b"\n" in text or not b"HTTP/".startswith(text[:5].upper())

    # The parser's callbacks.

    def on_message_begin(self) -> None:
        if self._complete:
            raise ValueError("a second reply, which must not be taken for the next request's")

    def on_header(self, name: bytes, value: bytes) -> None:
        name = name.lower()
        if name == b"retry-after":
            self.retry_after = value
        elif name in (b"content-length", b"transfer-encoding"):
            self._announces_body = value != b"0"

    def on_headers_complete(self) -> None:
        assert self._parser is not None
        if (status := self._parser.get_status_code()) >= 200:  # a lower one is only an interim
            self.status, self._head_parsed = status, True

    def on_body(self, part: bytes) -> None:
        if len(self.body) < 4 * KIB:  # more than any excerpt shows
            self.body += part[: 4 * KIB]

    def on_message_complete(self) -> None:
        assert self._parser is not None
        self._complete = self._head_parsed
        # A body that must not be there may yet come, and would be taken for the next reply.
        stray_body = self._announces_body and self.status in _WITHOUT_BODY
        self._reusable = self._parser.should_keep_alive() and not stray_body
