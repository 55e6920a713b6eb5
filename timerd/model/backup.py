"""The items that an export is made of."""

from msgspec import Struct

from timerd.model.callback import Callback, Secret
from timerd.model.dead_letter import DeadLetter
from timerd.model.lasting_reply import LastingReply
from timerd.model.options import TimerOptions
from timerd.model.owner import Owner
from timerd.model.run import Run
from timerd.model.series import Series


class TimerCopy(Struct, gc=False):
    """A timer outside any engine. With no runs and no series, it is a new one."""

    id: str
    payload: bytes
    options: TimerOptions
    start_us: int | None
    paused: bool
    runs: list[Run]
    series: Series | None


Item = TimerCopy | Callback | Secret | DeadLetter | Owner | LastingReply
