"""The server's enums have the numbers of the proto's."""

import pytest

from timerd.model.history import Outcome
from timerd.model.options import IfExists
from timerd.model.results import CancelOutcome, ScheduleOutcome
from timerd.model.timer import State
from timerd_client.v1 import timers_pb2 as pb


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (Outcome, pb.Outcome),
        (CancelOutcome, pb.CancelOutcome),
        (IfExists, pb.IfExists),
        (ScheduleOutcome, pb.ScheduleOutcome),
        (State, pb.TimerState),
    ],
)
def test_the_numbers_of_the_core_are_those_of_the_proto(ours, theirs):
    ours = [member for member in ours if member is not State.ENDED]  # which is never shown
    assert len(ours) == len(theirs.keys()) - 1
    assert all(theirs.Name(member).endswith(f"_{member.name}") for member in ours)
