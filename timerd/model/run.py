"""One firing of a timer, from its first attempt to its last. Receivers know it as an event."""

from msgspec import Struct


class Run(Struct, array_like=True, gc=False, tag=0, omit_defaults=True):
    """The progress of one event. Most one-shot timers fire and are acked without needing one."""

    event_id: str
    deadline_us: int
    due_us: int  # when its next attempt may start
    missed: int = 0  # earlier runs of its series that are folded into it
    sent: bool = False  # an attempt has left, or may have before a restart
    in_flight: bool = False
    attempts: int = 0  # that have ended
    disconnects: int = 0  # attempts that ended with their subscriber's stream
    forgiven: int = 0  # attempts that do not count, as they were lost through no fault of its own
    last_error: str = ""
    paused: bool = False  # only for a one-shot timer
    timer_id: str = ""  # the id that its events carry, if another timer has taken that
    kept: bool = False  # a caller was told KEPT, so late acks are ignored until the next attempt
    from_backlog: bool = False  # of an earlier schedule with `catch_up`, so it never folds
    key: str = ""  # its timer's key, if it holds that or is blocked by it
    blocked: bool = False
