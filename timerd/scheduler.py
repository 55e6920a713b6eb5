"""`JobScheduler`: timers within one process, with no server or storage, on a monotonic clock.

The workers follow the leader/followers pattern. One idle worker, the leader, waits for the next
deadline. It wakes a follower to take its place and runs the job itself, which saves a hand-off.
"""

import logging
import os
import threading
import time
from collections.abc import Callable
from inspect import iscoroutinefunction
from itertools import count
from math import ceil
from typing import Self

from timerd.common.errors import InvalidArgument
from timerd.common.units import DAY, MILLISECOND, NEVER, SECOND
from timerd.recurrence.rule import MAX_INTERVAL_US, MIN_INTERVAL_US, Recurrence
from timerd.timing.deadline_queue import DeadlineQueue, Entry

Task = Callable[[], object]

_log = logging.getLogger(__name__)
_MAX_MS = MAX_INTERVAL_US // MILLISECOND
_NO_LEADER = -NEVER
_TIMER_SLACK_US = 50  # Linux lets each timed wait run over by this much


class Clock:
    """The monotonic clock. Tests put their own in its place."""

    now_ns: Callable[[], int] = staticmethod(time.monotonic_ns)

    def wait(self, condition: threading.Condition, until_us: int) -> None:
        """Waits on `condition`, which is held, until `until_us`. May return sooner."""
        condition.wait(min(until_us - _TIMER_SLACK_US - self.now_ns() // 1000, DAY) / SECOND)


class _Job(Entry, gc=False):
    """A scheduled task, as an entry of the deadline queue."""

    id: int
    task: Task | None  # None once the job has ended
    rule: Recurrence | None
    deadline_us: int  # due_us before jitter


class JobScheduler:
    """Runs functions later or repeatedly, on a pool of threads, in deadline order and never early.

    Jobs are not stored, and end with the process. Leaving a `with` block calls `shutdown`.
    Every method may be called from any thread, a task included. An exception in a task is logged
    to `timerd.scheduler`, and harms neither its own later runs nor any other job.

    Args:
        num_workers: How many threads to start, and so how many tasks can run at once.
        clock: Replaces the monotonic clock, for tests.

    Raises:
        ValueError: `num_workers` is less than 1.
    """

    def __init__(self, num_workers: int = 4, *, clock: Clock | None = None) -> None:
        if num_workers < 1:
            raise InvalidArgument("num_workers must be 1 or more")
        self._clock = clock or Clock()
        self._pid = os.getpid()
        self._seed = os.urandom(8).hex()  # so that processes started together jitter apart
        self._counter = count(1)
        self._jobs: dict[int, _Job] = {}
        self._deadlines: DeadlineQueue[_Job] = DeadlineQueue()
        self._closed = False

        # Reentrant, so that a signal handler can call shutdown in the middle of another call.
        self._lock = threading.RLock()
        self._leader = threading.Condition(self._lock)
        self._leader_wakes_us = _NO_LEADER
        self._followers = threading.Condition(self._lock)
        self._leaving = threading.Condition(self._lock)

        self._workers = [
            threading.Thread(target=self._work, name=f"JobScheduler-{number}", daemon=True)
            for number in range(num_workers)
        ]
        self._live_workers = set(self._workers)
        self._shutting_down: set[threading.Thread] = set()  # workers whose task called shutdown
        for worker in self._workers:
            worker.start()

    def schedule(self, callback: Task, delay_ms: float) -> int:
        """Calls a function once, after a delay.

        Args:
            callback: Called with no arguments, on a worker thread.
            delay_ms: Milliseconds from now. Zero or less means now.

        Returns:
            The job's id, for `cancel`.

        Raises:
            ValueError: The delay is NaN or over 100 years.
            TypeError: The delay is not a number, or `callback` is async or not callable.
            RuntimeError: The scheduler has been shut down, or was made before a fork.
        """
        return self._start(callback, _to_us("delay_ms", delay_ms), None)

    def submit(
        self,
        task: Task,
        interval_ms: float,
        *,
        delay_ms: float | None = None,
        jitter_ms: float = 0,
        overlap: bool = False,
    ) -> int:
        """Calls a function at a fixed rate, without drift. Missed runs fold into one.

        Args:
            task: Called with no arguments, on a worker thread.
            interval_ms: Milliseconds between the deadlines of runs, 10 or more.
            delay_ms: Milliseconds until the first run. By default, one interval.
            jitter_ms: Each run is delayed by a random time of up to this many milliseconds.
            overlap: Whether a run may start before the previous one has ended.

        Returns:
            The job's id, for `cancel`.

        Raises:
            ValueError: The interval is under 10 ms, the jitter is negative, or a time is NaN or
                over 100 years.
            TypeError: A time is not a number, or `task` is async or not callable.
            RuntimeError: The scheduler has been shut down, or was made before a fork.
        """
        every_us = _to_us("interval_ms", interval_ms)
        if every_us < MIN_INTERVAL_US:
            raise InvalidArgument(f"interval_ms must be {MIN_INTERVAL_US // MILLISECOND} or more")
        if jitter_ms < 0:
            raise InvalidArgument("jitter_ms must not be negative")
        rule = Recurrence(
            every_us=every_us,
            jitter_us=_to_us("jitter_ms", jitter_ms),
            max_concurrent=len(self._workers) if overlap else 1,
        )
        delay_us = every_us if delay_ms is None else _to_us("delay_ms", delay_ms)
        return self._start(task, delay_us, rule)

    def cancel(self, job_id: int) -> bool:
        """Ends a job. A run in progress finishes, and none follows.

        Args:
            job_id: What `schedule` or `submit` returned. An unknown id is no error.

        Returns:
            False if there was no run left to prevent.
        """
        with self._lock:
            job = self._jobs.pop(job_id, None)
            if job is None:
                return False
            # The entry can linger in the heap. Its task is let go after the lock is, since that
            # can run a finalizer.
            task, job.task = job.task, None
            self._deadlines.remove(job)
            if not self._deadlines.maintain_us:
                self._deadlines.maintain(self._clock.now_ns() // 1000)  # all workers may be busy
                self._wake_leader()
        return task is not None

    def shutdown(self, wait: bool = True) -> None:
        """Refuses new jobs and drops the pending ones. Safe to repeat, and in a signal handler.

        Args:
            wait: Whether to wait for running tasks. A task that calls this waits only for the
                tasks that have not called it too.
        """
        if os.getpid() != self._pid:
            return  # a forked child has no workers to wait for
        caller = threading.current_thread()
        with self._lock:
            self._closed = True
            jobs, self._jobs = self._jobs, {}
            deadlines, self._deadlines = self._deadlines, DeadlineQueue()
            if in_task := caller in self._live_workers:
                self._shutting_down.add(caller)
            for condition in self._leader, self._followers, self._leaving:
                condition.notify_all()
        jobs.clear()
        for _ in deadlines.clear():
            pass
        if not wait:
            return
        exempt = self._shutting_down if in_task else set()
        with self._lock:
            self._leaving.wait_for(lambda: self._live_workers <= exempt)
        if not in_task:
            for worker in self._workers:
                worker.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()

    def _start(self, task: Task, delay_us: int, rule: Recurrence | None) -> int:
        if not callable(task) or iscoroutinefunction(task):
            raise TypeError(f"a task must be callable and not async, but got {task!r}")
        if os.getpid() != self._pid:
            raise RuntimeError("a JobScheduler does not survive a fork: make one in this process")
        with self._lock:
            if self._closed:
                raise RuntimeError("this JobScheduler has been shut down")
            now_us = -(-self._clock.now_ns() // 1000)  # rounded up
            job_id = next(self._counter)
            job = self._jobs[job_id] = _Job(0, 0, None, job_id, task, rule, 0)
            self._enqueue(job, now_us + delay_us, now_us)
        return job_id

    def _enqueue(self, job: _Job, deadline_us: int, now_us: int) -> None:
        job.due_us = job.deadline_us = deadline_us
        if job.rule is not None:
            job.due_us += job.rule.jitter(f"{self._seed} {job.id}", deadline_us)
        job.seq = next(self._counter)
        self._deadlines.add(job, now_us)
        self._wake_leader()

    def _enqueue_next(self, job: _Job, rule: Recurrence, now_us: int) -> None:
        if (deadline_us := rule.after(job.deadline_us)) is not None:
            self._enqueue(job, deadline_us, now_us)

    def _wake_leader(self) -> None:
        if self._leader_wakes_us > 0 and self._deadlines.wake_us < self._leader_wakes_us:
            self._leader_wakes_us = 0
            self._leader.notify()

    def _work(self) -> None:
        try:
            while self._run_next():
                pass
        finally:
            with self._lock:
                self._live_workers.remove(threading.current_thread())
                self._leaving.notify_all()

    def _run_next(self) -> bool:
        """Runs one job, or returns False. A separate call, so that an idle worker holds no task."""
        # A thread that blocks on the lock gets it before it gets the GIL, which makes the next
        # one block too. That convoy would make a burst take three times as long.
        while not self._lock.acquire(blocking=False):
            time.sleep(0)
        try:
            job = self._take()
            if job is None or (task := job.task) is None:
                return False
        finally:
            self._lock.release()
        try:
            task()
        except BaseException:  # sys.exit() in a task must not end its worker either
            _log.exception("job %d failed", job.id)
        if job.rule is not None and job.rule.max_concurrent == 1:
            with self._lock:
                if job.id in self._jobs:
                    self._enqueue_next(job, job.rule, self._clock.now_ns() // 1000)
        return True

    def _take(self) -> _Job | None:
        """Waits for the next job that is due. None after shutdown."""
        while not self._closed:
            deadlines = self._deadlines
            now_us = self._clock.now_ns() // 1000
            if deadlines.maintain_us <= now_us:
                deadlines.maintain(now_us)
            if due := deadlines.pop_due(now_us, 1):
                self._begin_run(due[0], now_us)
                if self._leader_wakes_us == _NO_LEADER:
                    self._followers.notify()
                return due[0]
            if self._leader_wakes_us == _NO_LEADER:
                self._leader_wakes_us = deadlines.wake_us
                self._clock.wait(self._leader, self._leader_wakes_us)
                self._leader_wakes_us = _NO_LEADER
            else:
                self._followers.wait()
        return None

    def _begin_run(self, job: _Job, now_us: int) -> None:
        if job.rule is None:
            del self._jobs[job.id]
            return
        late_us = now_us - job.due_us  # jitter is no lateness, and so makes no run a missed one
        job.deadline_us, _ = job.rule.fold(job.deadline_us, job.deadline_us + late_us, NEVER)
        if job.rule.max_concurrent > 1:
            self._enqueue_next(job, job.rule, now_us)


def _to_us(name: str, ms: float) -> int:
    try:
        in_range = ms <= _MAX_MS  # so that NaN is refused too
    except TypeError:
        raise TypeError(f"{name} must be a number of milliseconds, but got {ms!r}") from None
    if not in_range:
        raise InvalidArgument(f"{name} must be a number of milliseconds, at most 100 years")
    return ceil(ms * MILLISECOND) if ms > 0 else 0
