"""What callers and a subscriber were told, checked against the promises as it comes in."""

import zlib
from collections import defaultdict

from timerd_client.v1 import timers_pb2 as pb

SERIES, SERIES_EVERY_US = "series", 200_000


def payload_of(timer_id):
    """Some are large, so that the journal soon wants compacting."""
    repeats = 2_000 if timer_id.endswith("large") else zlib.crc32(timer_id.encode()) % 30
    return timer_id.encode() * repeats


class HistoryChecker:
    """Records replies and events, and lists each broken promise in `faults`."""

    def __init__(self):
        self.faults = []
        self.live = {}  # deadlines, by the id of each confirmed timer that has not ended
        self.confirmed = self.repeats = 0
        self.ended = set()
        self.cancelled = set()  # in time
        self.sent = set()
        self.acked = set()  # event ids
        self.maybe_acked = set()  # timer ids
        self._event_ids = {}
        self._runs = {}
        self._deadlines_us = defaultdict(set)

    def answered(self, request, response):
        for operation, result in zip(request.operations, response.results, strict=True):
            if result.HasField("error"):
                self.faults.append(f"refused, or applied twice: {result.error.message}")
            elif result.HasField("schedule"):
                self._scheduled(result.schedule.id, result.schedule.deadline.ToMicroseconds())
            else:
                self._cancelled(operation.cancel.id, result.cancel.outcome)

    def received(self, event, now_us):
        run = timer_id, deadline_us = event.timer_id, event.deadline.ToMicroseconds()
        self.repeats += run in self._event_ids
        self.sent.add(timer_id)
        self._deadlines_us[timer_id].add(deadline_us)
        broken = {
            "came early": now_us < deadline_us,
            "came after its cancel": timer_id in self.cancelled,
            "came after its ack": event.id in self.acked,
            "came again with another id": self._event_ids.setdefault(run, event.id) != event.id,
            "has the id of another run": self._runs.setdefault(event.id, run) != run,
            "has another payload": event.payload != payload_of(timer_id),
        }
        self.faults += [f"{timer_id} {words}" for words, found in broken.items() if found]

    def acknowledged(self, event):
        self.acked.add(event.id)
        if event.timer_id != SERIES:
            self.ended.add(event.timer_id)

    def restarted(self, stored):
        """`stored` has the deadlines that the daemon lists, by id, while nobody else calls it."""
        self.ended |= self.maybe_acked - stored.keys() - {SERIES}
        self.maybe_acked.clear()
        self.live = {key: due for key, due in self.live.items() if key not in self.ended}
        self.faults += [f"{key} was lost" for key in self.live.keys() - stored.keys()]
        self.faults += [f"{key} came back" for key in stored.keys() - self.live.keys()]
        kept = self.live.keys() & stored.keys() - {SERIES}
        self.faults += [f"{key} has moved" for key in kept if stored[key] != self.live[key]]

    def overdue(self, now_us):
        waiting = self.live.keys() - self.ended - {SERIES}
        return [key for key in waiting if self.live[key] <= now_us]

    def close(self):
        runs_us = sorted(self._deadlines_us.pop(SERIES, ()))
        first_us = self.live[SERIES]
        if not runs_us or runs_us != [*range(first_us, runs_us[-1] + 1, SERIES_EVERY_US)]:
            self.faults.append("the series left out a run, or left its phase")
        twice = [key for key, deadlines_us in self._deadlines_us.items() if len(deadlines_us) > 1]
        self.faults += [f"{key} fired for two deadlines" for key in twice]

    def _scheduled(self, timer_id, deadline_us):
        self.confirmed += 1
        self.live[timer_id] = deadline_us

    def _cancelled(self, timer_id, outcome):
        self.ended.add(timer_id)
        if outcome == pb.CANCEL_OUTCOME_CANCELLED:
            self.cancelled.add(timer_id)
            if timer_id in self.sent:
                self.faults.append(f"{timer_id} was sent, and then cancelled in time")
        elif outcome == pb.CANCEL_OUTCOME_NOT_FOUND and timer_id not in self.sent:
            self.faults.append(f"{timer_id} was lost before its cancel")
