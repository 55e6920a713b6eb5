"""The answers to recent requests, by request id, so that a resent one takes effect once."""

from collections import deque

from timerd.common import limits
from timerd.common.errors import InvalidArgument
from timerd.common.units import SECOND
from timerd.core.context import Context
from timerd.core.journal.records import Answer
from timerd.core.table import Table
from timerd.timing.deadline_queue import SLICE

# The promise is 60 s. The rest covers a resend that is slow to arrive.
WINDOW_US = 75 * SECOND
ANSWER_BYTES = 330


class IdempotencyCache:
    def __init__(self, context: Context) -> None:
        self.table: Table[Answer] = Table()
        self._context = context
        # Two queues and not one of pairs, which the collector would have to visit.
        self._answers: deque[Answer] = deque()
        self._ends_us: deque[int] = deque()  # in monotonic time

    def __len__(self) -> int:
        return len(self._answers)

    def recall(self, request_id: str, fingerprint: int) -> bytes | None:
        limits.check_size("request_id", len(request_id.encode()), limits.REQUEST_ID_BYTES)
        answer = self.table.get(request_id)
        if answer and answer.fingerprint != fingerprint:
            raise InvalidArgument("request_id was used for a different request; give each its own")
        return answer.reply if answer else None

    def remember(self, request_id: str, fingerprint: int, reply: bytes) -> None:
        answer = Answer(request_id, fingerprint, reply, self._context.now.wall_us)
        self.add(answer)
        self._context.log.write(answer)

    def add(self, answer: Answer) -> None:
        context = self._context
        if answer.at_us + WINDOW_US < context.now.wall_us:
            return
        if not self._answers:
            context.after(WINDOW_US, self._forget)
        self.table.put(answer.request_id, answer)
        self._answers.append(answer)
        self._ends_us.append(context.now.monotonic_us + WINDOW_US)
        context.charge(_size_bytes(answer))

    def _forget(self) -> int:
        context, ends_us = self._context, self._ends_us
        count = 0
        while ends_us and ends_us[0] <= context.now.monotonic_us and count < SLICE:
            ends_us.popleft()
            answer = self._answers.popleft()
            if self.table.get(answer.request_id) is answer:
                self.table.pop(answer.request_id)
            context.charge(-_size_bytes(answer))
            count += 1
        if ends_us:
            wait_us = ends_us[0] - context.now.monotonic_us
            context.after(max(wait_us, SECOND) if wait_us > 0 else 0, self._forget)
        return count


def _size_bytes(answer: Answer) -> int:
    return ANSWER_BYTES + len(answer.reply)
