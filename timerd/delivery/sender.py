"""One webhook attempt: sign it, send it, and say what came of it."""

import asyncio
import errno
import os
import socket
import ssl
import string
import time
from base64 import b64encode
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import mktime_tz, parsedate_tz
from functools import lru_cache
from http.client import responses
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

import aiohttp
import msgspec
from multidict import CIMultiDict
from yarl import URL

from timerd.core.errors import StartupError
from timerd.core.reply import Contact, Reply
from timerd.core.units import DAY, KIB, SECOND
from timerd.delivery.addresses import URL_PARTS, AddressPolicy, Reach
from timerd.delivery.connections import Progress, open_session, progress
from timerd.delivery.excerpts import excerpt
from timerd.delivery.signing import sign

MAX_REPLY_BYTES = 64 * KIB
# The status decides an attempt, so a slow body is not worth a receiver's slot for long.
BODY_WAIT_SECONDS = 1.0
# A connection that the server had already closed fails within a round trip. A later failure
# is more likely the handler's, and counts as an attempt.
STALE_WITHIN_SECONDS = 0.5

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LONGEST_RETRY_AFTER_US = 36_500 * DAY
_DEFAULT_HEADERS = CIMultiDict({"User-Agent": "timerd", "Accept-Encoding": "identity"})
_SAFE_IN_ID = string.punctuation.replace("%", "")
_OUT_OF_RESOURCES = {errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM}
_DROPPED = (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, ConnectionError)


class Post(msgspec.Struct, gc=False):
    """One attempt. `origin` is what `AddressPolicy.check` made of `url`."""

    namespace: str
    url: str
    origin: str
    method: str
    headers: tuple[tuple[str, str], ...]
    body: bytes
    event_id: str
    timer_id: str
    deadline_us: int
    attempt: int
    missed: int
    secrets: tuple[str, ...]
    timeout_us: int


class Sender:
    def __init__(self, policy: AddressPolicy, ca_file: Path | None) -> None:
        self._policy = policy
        self._tls = _trust(ca_file)
        self._loop = asyncio.get_running_loop()
        self._sessions: dict[tuple[Reach, bool], aiohttp.ClientSession] = {}
        self._session = lru_cache(maxsize=16_384)(self._find_session)

    async def send(self, post: Post) -> Reply:
        """Raises nothing but cancellation."""
        started = self._loop.time()
        ends = started + post.timeout_us / SECOND
        reuse = True
        while True:
            progress.set(so_far := Progress())
            try:
                return await self._exchange(post, ends, reuse)
            except Exception as error:
                stale = so_far.reused and isinstance(error, _DROPPED)
                if not stale or self._loop.time() - started > STALE_WITHIN_SECONDS:
                    return _failure(post, so_far, error)
            # Not on another pooled connection: a request that crashes its handler would be
            # sent on every one of them.
            reuse = False

    async def close(self) -> None:
        for session in list(self._sessions.values()):
            await session.close()

    async def _exchange(self, post: Post, ends: float, reuse: bool) -> Reply:
        url, credentials = _target(post.origin, post.url)
        headers = _headers(post, credentials)
        session = self._session(post.namespace, post.origin, reuse)
        async with asyncio.timeout_at(ends):
            response = await session.request(
                post.method, url, headers=headers, data=post.body, allow_redirects=False
            )
        status = response.status
        try:
            if not 200 <= status < 300:
                body = await self._read_body(response, ends)
                return Reply(
                    Contact.ANSWERED,
                    status,
                    f"{post.origin} answered {status} {responses.get(status, '')}".rstrip(),
                    excerpt(body, _private_parts(post, headers), post.body),
                    _retry_after_us(response.headers.get("Retry-After", "")),
                )
            if not response.content.is_eof():
                await self._read_body(response, ends)  # so that the connection can be reused
            return Reply(Contact.ANSWERED, status)
        finally:
            response.release()

    async def _read_body(self, response: aiohttp.ClientResponse, ends: float) -> bytes:
        """As much of the body as comes within the limits of time and size."""
        body = bytearray()
        with suppress(Exception):  # a broken body does not change the status
            async with asyncio.timeout_at(min(ends, self._loop.time() + BODY_WAIT_SECONDS)):
                while len(body) < MAX_REPLY_BYTES and (part := await response.content.readany()):
                    body += part
        return bytes(body)

    def _find_session(self, namespace: str, origin: str, reuse: bool) -> aiohttp.ClientSession:
        # A pooled connection is not checked again, so each reach has a pool of its own.
        reach = self._policy.reach(namespace, URL(origin).raw_host or "")
        if (reach, reuse) not in self._sessions:
            self._sessions[reach, reuse] = open_session(self._policy, reach, self._tls, reuse=reuse)
        return self._sessions[reach, reuse]


def _trust(ca_file: Path | None) -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.set_alpn_protocols(["http/1.1"])
    if ca_file is not None:
        try:
            context.load_verify_locations(ca_file)
        except ssl.SSLError:
            raise StartupError(f"--webhook-ca {ca_file} must hold certificates as PEM") from None
        except OSError as error:
            raise StartupError(f"--webhook-ca {ca_file} cannot be read: {error.strerror}") from None
    return context


@lru_cache(maxsize=1024)
def _target(origin: str, url: str) -> tuple[URL, str]:
    """Where to send, and the Authorization that the URL's user and password stand for."""
    parts = URL_PARTS.match(url)
    assert parts is not None
    # What is already escaped stays as it is, or a presigned URL would lose its signature.
    target = URL(origin + quote(parts["target"], safe=string.punctuation), encoded=True)
    if not parts["userinfo"]:
        return target, ""
    user, _, password = parts["userinfo"].partition(":")
    return target, "Basic " + b64encode(unquote_to_bytes(f"{user}:{password}")).decode()


def _headers(post: Post, credentials: str) -> CIMultiDict[str]:
    headers = _DEFAULT_HEADERS.copy()
    if credentials:
        headers["Authorization"] = credentials
    headers.update(post.headers)
    timestamp = str(int(time.time()))
    deadline = _EPOCH + timedelta(microseconds=post.deadline_us)
    headers["webhook-id"] = post.event_id
    headers["webhook-timestamp"] = timestamp
    headers["webhook-signature"] = sign(post.secrets, post.event_id, timestamp, post.body)
    headers["timerd-timer-id"] = quote(post.timer_id, safe=_SAFE_IN_ID)
    headers["timerd-deadline"] = msgspec.to_builtins(deadline)
    headers["timerd-attempt"] = str(post.attempt)
    if post.missed:
        headers["timerd-missed"] = str(post.missed)
    return headers


def _private_parts(post: Post, headers: CIMultiDict[str]) -> list[str]:
    parts = URL_PARTS.match(post.url)
    assert parts is not None
    return [
        parts["userinfo"] or "",
        parts["target"],
        headers.get("Authorization", ""),
        headers["webhook-signature"],
        *(value for _, value in post.headers),
        *post.secrets,
    ]


def _retry_after_us(value: str) -> int | None:
    try:
        date = parsedate_tz(value)
        seconds = float(value) if date is None else max(0.0, mktime_tz(date) - time.time())
        return int(min(seconds * SECOND, _LONGEST_RETRY_AFTER_US)) if seconds >= 0 else None
    except (ValueError, OverflowError):
        return None


def _failure(post: Post, so_far: Progress, error: Exception) -> Reply:
    """Puts a failure in words of our own, since an exception's text can hold the URL."""
    cause = error.os_error if isinstance(error, aiohttp.ClientConnectorError) else error
    code = getattr(cause, "errno", None)
    contact = Contact.SILENT if so_far.connected else Contact.UNREACHABLE
    # With IPv6 the same code also means that this machine has no such address at all.
    out_of_ports = code == errno.EADDRNOTAVAIL and socket.AF_INET6 not in so_far.families

    if isinstance(error, TimeoutError):
        step = "answer" if so_far.connected else "accept a connection"
        what = f"did not {step} within {post.timeout_us / SECOND:g} s"
    elif isinstance(error, aiohttp.ClientResponseError):
        what = "sent a reply that is not valid HTTP"
    elif so_far.connected:
        what = "closed the connection without an answer"
    elif so_far.objection and not so_far.families:
        what = so_far.objection
    elif isinstance(cause, ssl.SSLCertVerificationError):
        what = f"has a certificate that is not trusted ({cause.verify_message}); see --webhook-ca"
    elif isinstance(cause, ssl.SSLError):
        what = f"failed the TLS handshake ({cause.reason})"
    elif isinstance(cause, socket.gaierror):
        what = f"was not found in DNS ({cause.strerror})"
    elif code and (code in _OUT_OF_RESOURCES or out_of_ports):
        contact, what = Contact.NOT_TRIED, f"was not tried ({os.strerror(code)})"
    else:
        what = f"could not be reached ({os.strerror(code) if code else type(cause).__name__})"
    return Reply(contact, error=f"{post.origin} {what}")
