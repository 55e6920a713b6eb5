"""One run of a timer, from its first attempt to its last."""

from msgspec import Struct


class Run(Struct, array_like=True, gc=False, tag=0):
    """A one-shot timer has one only once something out of the ordinary has happened to it."""

    event_id: str
    deadline_us: int
    due_us: int  # when its next attempt may start
    missed: int = 0
    sent: bool = False  # or may have been
    in_flight: bool = False
    attempts: int = 0  # that have ended
    disconnects: int = 0
    forgiven: int = 0  # attempts that were lost through no fault of this event
    last_error: str = ""
    paused: bool = False  # of a one-shot timer
    timer_id: str = ""  # what its events call it, if another timer has taken that id
    kept: bool = False  # an `if_exists` of KEEP counts on an attempt that has yet to start
    owed: bool = False  # under an earlier schedule with `catch_up`, so it never folds
