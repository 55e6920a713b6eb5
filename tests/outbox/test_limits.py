"""The outbox checks rows with no daemon at hand, so it has its own copies of two limits."""

from datetime import timedelta

import pytest

from timerd.common import limits
from timerd.common.errors import ApiError
from timerd_client import InvalidArgument, NewTimer, _outbox

MOST = limits.NAME_BYTES


def is_taken(check, *arguments):
    try:
        check(*arguments)
    except (ApiError, InvalidArgument):
        return False
    return True


@pytest.mark.parametrize(
    "name", ["_-.:/@", "a b", "a*", "a" * MOST, "a" * (MOST + 1), "é" * (MOST // 2), "é" * MOST]
)
def test_it_takes_the_callbacks_that_the_daemon_takes(name):
    by_outbox = is_taken(_outbox.schedule, NewTimer(name, after=1), None)
    assert by_outbox == is_taken(limits.check_callback, name)


@pytest.mark.parametrize("beyond_s", [0, 1])
def test_it_takes_the_delays_that_the_daemon_takes(beyond_s):
    delay_us = limits.HORIZON_US + beyond_s * 10**6
    timer = NewTimer("jobs", after=timedelta(microseconds=delay_us))
    by_daemon = is_taken(limits.check_deadline, delay_us, 0, "delay")
    assert is_taken(_outbox.schedule, timer, None) == by_daemon == (not beyond_s)
