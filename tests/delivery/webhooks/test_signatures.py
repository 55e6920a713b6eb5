"""Webhook secrets and signatures, and the excerpts kept of replies."""

from base64 import b64encode
from datetime import UTC, datetime

import pytest
import standardwebhooks
from hypothesis import given
from hypothesis import strategies as st

from timerd.common.errors import InvalidArgument
from timerd.delivery.webhooks.excerpts import MAX_CHARACTERS, excerpt
from timerd.delivery.webhooks.signatures import check_secret, new_secret, sign


def secret_of(key):
    return "whsec_" + b64encode(key).decode()


@given(st.binary(min_size=24, max_size=64), st.binary(), st.booleans())
def test_signatures_equal_those_of_the_official_library(key, body, padded):
    secret = secret_of(key) if padded else secret_of(key).rstrip("=")
    check_secret(secret)
    moment = datetime.fromtimestamp(1_800_000_000, UTC)
    expected = standardwebhooks.Webhook(secret).sign("event-1", moment, body)
    assert sign([secret], "event-1", "1800000000", body) == expected


def test_new_secrets_are_valid_and_differ():
    check_secret(new_secret())
    assert new_secret() != new_secret()


@pytest.mark.parametrize(
    "secret",
    [
        secret_of(b"k" * 23),
        secret_of(b"k" * 65),
        secret_of(b"k" * 32).removeprefix("whsec_"),
        secret_of(b"k" * 32) + "\n",
        "whsec_" + "é" * 40,
        "whsec_" + "a-b_" * 10,
    ],
)
def test_a_bad_secret_is_refused_and_not_repeated(secret):
    with pytest.raises(InvalidArgument, match=r"^secret.*24 to 64 bytes") as refused:
        check_secret(secret)
    assert secret[8:20] not in str(refused.value)


@pytest.mark.parametrize(
    ("reply", "shown"),
    [
        (b"database is down", "database is down"),
        (b"Cannot POST /hooks/T0K3N?k=42", "Cannot POST /***/***?***=***"),
        (b"no route %2Fhooks%2Ft0k3n", "no route /***/***"),
        (b"bad key 'sesame12...'", "bad key '***...'"),
        (rb'{"input": "J\u00fcrgen\nSmith"}', '{"input": "*** ***"}'),
        (b"<p>&quot;J&uuml;rgen&quot;</p>", '<p>"***"</p>'),
        (b"too\r\n\tbusy\x1b[2J\\ud800", "too busy [2J "),
        (b"x" * 100_000, "x" * MAX_CHARACTERS),
    ],
    ids=lambda value: value[:20],
)
def test_an_excerpt_keeps_the_servers_words_and_masks_echoes_of_the_request(reply, shown):
    sent = ["/hooks/T0K3N?k=42", "Bearer sesame123456"]
    assert excerpt(reply, sent, '{"name": "Jürgen Smith"}'.encode()) == shown


def test_an_echo_from_the_end_of_a_large_payload_is_masked():
    assert excerpt(b"bad card 4242", [], b"." * 200_000 + b"4242") == "bad card ***"
