"""What the commands on timers return. The numbers of the outcomes are the proto's."""

from enum import IntEnum

from msgspec import Struct

from timerd.common.errors import ApiError


class ScheduleOutcome(IntEnum):
    """What `Schedule` did."""

    CREATED = 1
    REPLACED = 2
    KEPT = 3


class CancelOutcome(IntEnum):
    """Whether `Cancel` was in time."""

    CANCELLED = 1
    TOO_LATE = 2
    NOT_FOUND = 3


class Results(Struct, gc=False):
    """The result of each row of a command. To stay small, it has only what was not as asked."""

    outcomes: bytearray  # for each row; 0 if it is in `errors`
    errors: dict[int, ApiError]
    deadlines_us: dict[int, int]
    id_prefix: str = ""  # with the row, gives an id that was left empty

    @classmethod
    def all(cls, outcome: int, rows: int, errors: dict[int, ApiError]) -> "Results":
        results = cls(bytearray((outcome,)) * rows, errors, {})
        for row in errors:
            results.outcomes[row] = 0
        return results

    def truncate(self, rows: int) -> None:
        del self.outcomes[rows:]
        self.errors = {row: error for row, error in self.errors.items() if row < rows}

    def fail(self, row: int, error: ApiError) -> None:
        self.outcomes[row] = 0
        self.errors[row] = error.with_traceback(None)
