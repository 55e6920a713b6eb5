"""The reply to a request with `dedupe_for`."""

from msgspec import Struct

from timerd.common.errors import Code
from timerd.common.units import DAY

LONGEST_US = 30 * DAY
# Any other error is judged afresh: it finds fault with the request, or asks to try again later.
LASTING_ERRORS = (Code.NOT_FOUND, Code.ALREADY_EXISTS)


class LastingReply(Struct, array_like=True, gc=False, order=True, tag=13):
    """A first reply that is kept in the tables. They sort by when they expire."""

    expires_us: int
    request_id: str
    fingerprint: int
    reply: bytes  # a `Result` of the API
    seq: int = 0
