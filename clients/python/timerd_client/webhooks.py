"""For receivers of timerd's webhooks. Imports only the standard library."""

import base64
import hmac
import time
from collections.abc import Iterable
from typing import Protocol

from timerd_client._units import positive_seconds
from timerd_client.errors import InvalidArgument, InvalidSignature
from timerd_client.values import Duration

_HEADERS = ("webhook-id", "webhook-timestamp", "webhook-signature")


class Headers(Protocol):
    """A request's headers, from any web framework."""

    def items(self) -> Iterable[tuple[str, str]]:
        """The name and value of each header."""


def verify_webhook(secret: str, headers: Headers, body: bytes, *, tolerance: Duration = 300) -> str:
    """Checks a request's Standard Webhooks signature, and returns its event id.

    `body` is the bytes as they arrived. Raises InvalidSignature if the request was not signed
    with `secret`, or at a time within `tolerance` of now.
    """
    key = _key(secret)
    if not isinstance(body, bytes | bytearray | memoryview):
        raise InvalidArgument(f"body must be the request's bytes, not {type(body).__name__}")
    found = {name.lower(): value for name, value in headers.items()}
    for name in _HEADERS:
        if not found.get(name) or not found[name].isascii():
            raise InvalidSignature(f"the request has no valid {name} header")
    event_id, timestamp, signatures = (found[name] for name in _HEADERS)
    if not timestamp.isdigit() or len(timestamp) > 12:
        raise InvalidSignature("the request has no valid webhook-timestamp header")
    if abs(time.time() - int(timestamp)) > positive_seconds("tolerance", tolerance):
        raise InvalidSignature("webhook-timestamp is too far from this machine's clock")
    digest = hmac.digest(key, f"{event_id}.{timestamp}.".encode() + body, "sha256")
    expected = "v1," + base64.b64encode(digest).decode()
    if not any(hmac.compare_digest(expected, signature) for signature in signatures.split()):
        raise InvalidSignature("no signature of the request matches the secret")
    return event_id


def _key(secret: str) -> bytes:
    text = secret.strip().removeprefix("whsec_").rstrip("=")
    try:
        key = base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        key = b""
    if not key:
        raise InvalidArgument('secret must be "whsec_" and base64, as `timerd secret` prints it')
    return key
