import base64
from datetime import UTC, datetime, timedelta

import pytest
import standardwebhooks

from timerd_client import InvalidArgument, InvalidSignature, verify_webhook

SECRET, OTHER = ("whsec_" + base64.b64encode(bytes([n]) * 32).decode() for n in (1, 2))
BODY = '{"name": "é"}'


def signed(*secrets, age=0):
    time = datetime.now(UTC) - timedelta(seconds=age)
    signatures = [standardwebhooks.Webhook(secret).sign("e1", time, BODY) for secret in secrets]
    return {
        "Webhook-Id": "e1",
        "Webhook-Timestamp": str(int(time.timestamp())),
        "Webhook-Signature": " ".join(signatures),
    }


@pytest.mark.parametrize("secret", [SECRET, OTHER, f"{SECRET}\n", SECRET[6:].rstrip("=")])
def test_what_the_official_library_signs_is_accepted(secret):
    assert verify_webhook(secret, signed(OTHER, SECRET), BODY.encode()) == "e1"


@pytest.mark.parametrize(
    "change",
    [
        {"Webhook-Id": "e2"},
        {"Webhook-Id": ""},
        {"Webhook-Timestamp": "soon"},
        {"Webhook-Timestamp": "9" * 5000},
        {"Webhook-Signature": "v1,é"},
        {"Webhook-Signature": "v1"},
    ],
)
def test_changed_headers_are_refused(change):
    with pytest.raises(InvalidSignature):
        verify_webhook(SECRET, signed(SECRET) | change, BODY.encode())


@pytest.mark.parametrize(
    ("secret", "age", "body"),
    [(OTHER, 0, BODY), (SECRET, 0, BODY + " "), (SECRET, 400, BODY), (SECRET, -400, BODY)],
)
def test_another_secret_body_or_time_is_refused(secret, age, body):
    with pytest.raises(InvalidSignature):
        verify_webhook(SECRET, signed(secret, age=age), body.encode())


@pytest.mark.parametrize("secret", ["", "whsec_", "not base64!"])
def test_a_bad_secret_is_the_receivers_own_fault(secret):
    with pytest.raises(InvalidArgument, match="secret"):
        verify_webhook(secret, signed(SECRET), BODY.encode())
