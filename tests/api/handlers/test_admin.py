"""The calls that act on the daemon itself."""

from tests.harness import seconds
from tests.helpers.grpc_calls import refusal


def test_the_clock_of_a_normal_daemon_cannot_be_moved(calls):
    assert refusal(calls.AdvanceClock, by=seconds(1))[0] == "FAILED_PRECONDITION"
