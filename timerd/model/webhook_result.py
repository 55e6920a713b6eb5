"""What came of one webhook attempt."""

from enum import Enum, auto

from msgspec import Struct


class Contact(Enum):
    """How far the attempt got."""

    ANSWERED = auto()
    SILENT = auto()  # connected, but no status line came in time
    UNREACHABLE = auto()  # no such host, refused, bad certificate, or an address not allowed
    NOT_TRIED = auto()  # this machine was out of descriptors or ports: no fault of the event's


class WebhookResult(Struct, frozen=True, gc=False):
    """The response, or why there was none."""

    contact: Contact
    status: int = 0
    # Empty exactly when the status is 2xx. Safe to log: it names the origin at most.
    error: str = ""
    # The start of a failing reply's body, without the request's own path, headers and payload.
    excerpt: str = ""
    retry_after_us: int | None = None
