"""Makes and checks webhook secrets, and signs requests, as Standard Webhooks specifies."""

import hmac
from base64 import b64decode, b64encode
from collections.abc import Iterable
from functools import lru_cache
from secrets import token_bytes

from timerd.common.errors import InvalidArgument

_PREFIX = "whsec_"
_KEY_BYTES = range(24, 65)


def new_secret() -> str:
    return _PREFIX + b64encode(token_bytes(32)).decode()


def check_secret(secret: str) -> None:
    try:
        valid = secret.startswith(_PREFIX) and len(_key(secret)) in _KEY_BYTES
    except ValueError:
        valid = False
    if not valid:
        raise InvalidArgument(f'secret must be "{_PREFIX}" followed by 24 to 64 bytes in base64')


def sign(secrets: Iterable[str], event_id: str, timestamp: str, body: bytes) -> str:
    """The value of `webhook-signature`: one signature for each secret."""
    content = f"{event_id}.{timestamp}.".encode() + body
    signatures = []
    for secret in secrets:
        mac = _keyed(secret).copy()
        mac.update(content)
        signatures.append("v1," + b64encode(mac.digest()).decode())
    return " ".join(signatures)


@lru_cache(maxsize=4096)
def _keyed(secret: str) -> hmac.HMAC:
    return hmac.new(_key(secret), digestmod="sha256")


def _key(secret: str) -> bytes:
    text = secret.removeprefix(_PREFIX)
    return b64decode(text + "=" * (-len(text) % 4), validate=True)
