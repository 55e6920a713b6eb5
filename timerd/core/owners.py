"""Remembers each owner's version, and which of its series have finished."""

from collections.abc import Iterator, Mapping

from timerd.common.errors import ApiError, Code
from timerd.common.slicing import Sliced
from timerd.core.context import Context
from timerd.model.history import HistoryFilter
from timerd.model.owner import FinishedSeries, Owner
from timerd.model.timer import Timer
from timerd.timing.deadline_queue import SLICE

_OWNER_BYTES = 300


class Owners:
    """What `Apply` must know of each owner. It is all in memory, and outlasts their timers."""

    def __init__(self, context: Context) -> None:
        self.versions: dict[str, int] = {}
        self._context = context
        self._finished: dict[str, dict[str, FinishedSeries]] = {}  # by owner, and then by id

    def finished(self, owner: str) -> Mapping[str, FinishedSeries]:
        return self._finished.get(owner, {})

    def walk_finished(self) -> Iterator[FinishedSeries]:
        """Each as it is when its turn comes."""
        for owner in list(self._finished):
            for timer_id in list(self.finished(owner)):
                if finished := self.finished(owner).get(timer_id):
                    yield finished

    def check_version(self, owner: str, version: int) -> None:
        if version < (last := self.versions.get(owner, 0)):
            raise ApiError(
                Code.FAILED_PRECONDITION,
                f"version {version} is lower than {last}, the last that the owner {owner!r} "
                "applied; to go back to an older list, apply it with a higher version",
            )
        if owner not in self.versions:
            self._context.shared.budget.require(_OWNER_BYTES)

    def set_version(self, owner: str, version: int | None) -> None:
        if self.versions.get(owner) != version:
            self._write(Owner(owner, version))

    def finish(self, timer: Timer) -> None:
        self._write(FinishedSeries(timer.id, timer.options, timer.series))

    def forget(self, owner: str, timer_id: str) -> None:
        if finished := self.finished(owner).get(timer_id):
            self._write(finished.forgotten())

    def purge(self, wanted: HistoryFilter) -> Sliced[None]:
        """Forgets the finished series that match."""
        for count, finished in enumerate(self.walk_finished(), 1):
            if wanted.is_about(finished.id, finished.options):
                self._write(finished.forgotten())
            if count % SLICE == 0:
                yield None

    def delete_versions(self) -> Sliced[None]:
        for count, owner in enumerate(list(self.versions), 1):
            self.set_version(owner, None)
            if count % SLICE == 0:
                yield None

    def restore(self, record: Owner | FinishedSeries) -> None:
        """Applies a record, and writes none."""
        charge = self._context.charge
        if isinstance(record, Owner):
            if self.versions.pop(record.name, None) is not None:
                charge(-_OWNER_BYTES)
            if record.version is not None:
                self.versions[record.name] = record.version
                charge(_OWNER_BYTES)
            return
        finished = self._finished.setdefault(record.options.owner, {})
        if old := finished.pop(record.id, None):
            charge(-old.options.size_bytes - len(old.id))
        if record.series:
            finished[record.id] = record
            charge(record.options.size_bytes + len(record.id))
        elif not finished:
            del self._finished[record.options.owner]

    def _write(self, record: Owner | FinishedSeries) -> None:
        self._context.journal.write(record)
        self.restore(record)
