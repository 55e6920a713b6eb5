"""JobScheduler, on a manual clock wherever time matters."""

import gc
import random
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from queue import SimpleQueue

import pytest

from tests.harness import PATIENCE
from tests.helpers.docs import blocks
from timerd import JobScheduler
from timerd.scheduler import Clock

MS = 1_000_000
HOUR_MS = 3_600_000


class ManualClock(Clock):
    """A clock that moves only when the test moves it."""

    def __init__(self):
        self.ns = 0
        self.condition = None
        self.watched = threading.Event()

    def now_ns(self):
        return self.ns

    def wait(self, condition, until_us):
        self.condition = condition
        if until_us * 1000 > self.ns:
            self.until_us = until_us
            self.watched.set()
            condition.wait()
            self.watched.clear()

    def advance(self, ms):
        """Moves on, and waits until a worker finds nothing more that is due."""
        assert self.watched.wait(PATIENCE)
        with self.condition:
            self.ns += round(ms * MS)
            self.watched.clear()
            self.condition.notify()
        assert self.watched.wait(PATIENCE)


class Blocked:
    """A task whose runs each last until they are released."""

    def __init__(self):
        self.started = threading.Semaphore(0)
        self.release = threading.Semaphore(0)
        self.runs = []
        self.finished = []

    def __call__(self):
        self.runs.append(None)
        self.started.release()
        self.finished.append(self.release.acquire(timeout=PATIENCE))

    def wait(self):
        assert self.started.acquire(timeout=PATIENCE)


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
def scheduler(clock):
    """Has one worker, so all that was due has finished when `advance` returns."""
    with JobScheduler(1, clock=clock) as scheduler:
        yield scheduler


@pytest.fixture
def ran():
    return []


@pytest.fixture
def note_time(clock, ran):
    return lambda: ran.append(clock.ns / MS)


def python(code):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=PATIENCE, check=True
    ).stdout


def test_callbacks_run_in_deadline_order_and_ties_as_scheduled(scheduler, clock, ran):
    rng = random.Random(1)
    jobs = [(rng.choice([5, 3000, rng.randrange(1, 10 * HOUR_MS)]), n) for n in range(2000)]
    for job in jobs:
        scheduler.schedule(partial(ran.append, job), delay_ms=job[0])
    for hours in range(1, 11):
        clock.advance(HOUR_MS)
        assert ran == sorted(job for job in jobs if job[0] <= hours * HOUR_MS)


def test_a_wake_up_before_the_deadline_runs_nothing(scheduler, clock, ran, note_time):
    clock.advance(0.0009)
    scheduler.schedule(note_time, delay_ms=1)
    clock.advance(0.9999)
    assert ran == []
    clock.advance(0.0002)
    assert ran == [1.001]


def test_on_the_real_clock_an_earlier_deadline_cuts_the_wait_short_and_none_is_early():
    waited = SimpleQueue()
    with JobScheduler() as scheduler:
        scheduler.schedule(print, delay_ms=100 * 365 * 24 * HOUR_MS)
        for delay_ms in (0.1, 0.5, 1, 2, 5) * 4:
            start_ns = time.monotonic_ns()
            scheduler.schedule(lambda: waited.put(time.monotonic_ns()), delay_ms)
            assert waited.get(timeout=PATIENCE) - start_ns >= delay_ms * MS


def test_a_negative_delay_runs_now(scheduler):
    done = threading.Event()
    scheduler.schedule(done.set, delay_ms=-5)
    assert done.wait(PATIENCE)


def test_late_wake_ups_do_not_add_up(scheduler, clock, ran, note_time):
    scheduler.submit(note_time, interval_ms=10_000)
    clock.advance(0)
    for _ in range(1000):
        clock.advance(clock.until_us / 1000 + 300 - clock.ns / MS)
    assert ran == [n * 10_000 + 300 for n in range(1, 1001)]


def test_missed_runs_fold_into_one_and_keep_the_phase(scheduler, clock, ran, note_time):
    scheduler.submit(note_time, interval_ms=20, delay_ms=5)
    for step_ms in 5, 207, 12, 1:
        clock.advance(step_ms)
    assert ran == [5, 212, 225]


def test_jitter_stays_in_its_range_and_loses_no_run(scheduler, clock, ran, note_time):
    scheduler.submit(note_time, interval_ms=100, jitter_ms=99)
    clock.advance(0)
    while len(ran) < 200:
        clock.advance(clock.until_us / 1000 - clock.ns / MS)
    put_off = [at_ms - n * 100 for n, at_ms in enumerate(ran, 1)]
    assert 0 <= min(put_off) < 25
    assert 75 < max(put_off) < 100


def test_slow_tasks_delay_no_other_while_a_worker_is_free(clock):
    slow, done = Blocked(), threading.Event()
    with JobScheduler(4, clock=clock) as scheduler:
        for _ in range(3):
            scheduler.schedule(slow, delay_ms=10)
        scheduler.schedule(done.set, delay_ms=20)
        clock.advance(10)
        clock.advance(10)
        assert done.wait(PATIENCE)
        assert slow.finished == []
        slow.release.release(3)


def test_a_run_waits_for_the_one_before(clock):
    task = Blocked()
    with JobScheduler(3, clock=clock) as scheduler:
        scheduler.submit(task, interval_ms=10)
        clock.advance(10)
        task.wait()
        clock.advance(55)
        assert len(task.runs) == 1
        task.release.release()
        task.wait()
        assert len(task.finished) == 1
        task.release.release(5)
        clock.advance(4)
    assert len(task.runs) == 2


def test_runs_overlap_if_allowed(clock):
    task = Blocked()
    with JobScheduler(4, clock=clock) as scheduler:
        scheduler.submit(task, interval_ms=10, overlap=True)
        for _ in range(3):
            clock.advance(10)
            task.wait()
        assert task.finished == []
        task.release.release(3)


@pytest.mark.parametrize("error", [ValueError, SystemExit])
def test_an_exception_is_logged_and_harms_nothing(scheduler, clock, caplog, error):
    def fail():
        raise error("broken")

    job_id = scheduler.submit(fail, interval_ms=10)
    clock.advance(10)
    clock.advance(10)
    logged = [(r.name, r.getMessage(), r.exc_info[0]) for r in caplog.records]
    assert logged == [("timerd.scheduler", f"job {job_id} failed", error)] * 2


def test_cancel_says_whether_it_prevented_a_run(scheduler, clock, ran):
    kept = scheduler.schedule(partial(ran.append, "kept"), delay_ms=10)
    cancelled = scheduler.schedule(partial(ran.append, "cancelled"), delay_ms=10)
    assert [scheduler.cancel(cancelled), scheduler.cancel(cancelled)] == [True, False]
    clock.advance(10)
    assert ran == ["kept"]
    assert not scheduler.cancel(kept)


@pytest.mark.parametrize("overlap", [False, True])
def test_cancel_lets_a_run_finish_and_none_follows(clock, overlap):
    task = Blocked()
    with JobScheduler(2, clock=clock) as scheduler:
        job_id = scheduler.submit(task, interval_ms=10, overlap=overlap)
        clock.advance(10)
        task.wait()
        assert scheduler.cancel(job_id)
        task.release.release(2)
        clock.advance(100)
    assert task.finished == [True]


def test_a_task_can_cancel_itself_and_schedule_another(scheduler, clock, ran, note_time):
    def hand_over():
        ran.append(scheduler.cancel(job_id))
        scheduler.schedule(note_time, delay_ms=50)

    job_id = scheduler.submit(hand_over, interval_ms=10)
    for _ in range(7):
        clock.advance(10)
    assert ran == [True, 60]


@pytest.mark.parametrize("ending", ["run", "cancel", "shutdown"])
def test_a_job_that_has_ended_lets_go_of_its_task(scheduler, clock, ending):
    task = partial(int)
    reference = weakref.ref(task)
    scheduler.schedule(int, delay_ms=5)
    job_id = scheduler.schedule(task, delay_ms=10)
    del task
    assert reference()
    endings = {"run": partial(clock.advance, 10), "cancel": partial(scheduler.cancel, job_id)}
    endings.get(ending, scheduler.shutdown)()
    assert reference() is None


@pytest.mark.parametrize("delay_ms", [1000, HOUR_MS])
def test_cancelled_jobs_leak_no_memory_even_with_every_worker_busy(scheduler, delay_ms):
    busy = Blocked()
    scheduler.schedule(busy, delay_ms=0)
    busy.wait()
    for _ in range(200):
        scheduler.schedule(int, delay_ms=500)
    tracemalloc.start()
    for _ in range(10_000):
        scheduler.cancel(scheduler.schedule(int, delay_ms))
    gc.collect()
    kept_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    busy.release.release()
    assert kept_bytes < 200_000


def test_among_many_threads_each_job_is_either_cancelled_or_run_once():
    ran = SimpleQueue()

    def use(thread):
        names = [(thread, n) for n in range(500)]
        ids = {name: scheduler.schedule(partial(ran.put, name), name[1] % 3) for name in names}
        return [name for name in names if name[1] % 2 or not scheduler.cancel(ids[name])]

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with JobScheduler(4) as scheduler, ThreadPoolExecutor(6) as pool:
            expected = [name for names in pool.map(use, range(6)) for name in names]
            assert sorted(ran.get(timeout=PATIENCE) for _ in expected) == expected
    finally:
        sys.setswitchinterval(interval)
    assert ran.empty()


def test_shutdown_refuses_new_work_drops_what_waits_and_waits_for_what_runs(scheduler, ran):
    task = Blocked()
    scheduler.schedule(task, delay_ms=0)
    scheduler.schedule(partial(ran.append, "waiting"), delay_ms=0)
    task.wait()
    scheduler.shutdown(wait=False)
    for add in scheduler.schedule, scheduler.submit:
        with pytest.raises(RuntimeError, match="shut down"):
            add(int, 10)
    assert task.finished == []
    scheduler._leaving.wait = partial(released_first, task, scheduler._leaving.wait)
    scheduler.shutdown()
    assert (task.finished, ran) == ([True], [])


def released_first(task, wait, timeout):
    task.release.release()
    return wait(timeout)


def test_several_tasks_can_shut_down_at_once_and_no_thread_is_left():
    together, returned, slow = threading.Barrier(4), SimpleQueue(), Blocked()

    def stop():
        together.wait(PATIENCE)
        scheduler.shutdown()
        returned.put(list(slow.finished))

    with JobScheduler(5) as scheduler:
        for task in slow, stop, stop, stop:
            scheduler.schedule(task, delay_ms=0)
        together.wait(PATIENCE)
        slow.release.release()
    assert [returned.get_nowait() for _ in range(3)] == [[True]] * 3
    assert not [thread for thread in threading.enumerate() if "JobScheduler" in thread.name]


def test_a_signal_handler_can_shut_down_in_the_middle_of_a_call():
    class Interrupting(Clock):
        """A clock that raises a signal whenever the main thread reads it."""

        def now_ns(self):
            if threading.current_thread() is threading.main_thread():
                signal.raise_signal(signal.SIGUSR1)
            return 0

    scheduler = JobScheduler(2, clock=Interrupting())
    previous = signal.signal(signal.SIGUSR1, lambda *_: scheduler.shutdown())
    try:
        scheduler.schedule(int, delay_ms=10)
    finally:
        signal.signal(signal.SIGUSR1, previous)
    with pytest.raises(RuntimeError, match="shut down"):
        scheduler.schedule(int, delay_ms=10)


def test_a_forked_child_is_told_that_it_has_no_workers():
    assert "does not survive a fork" in python(
        "import os, timerd\n"
        "with timerd.JobScheduler() as scheduler:\n"
        "    if os.fork():\n"
        "        os.wait()\n"
        "    else:\n"
        "        try: scheduler.schedule(int, 0)\n"
        "        except RuntimeError as error: print(error)\n"
    )


async def coroutine():
    pass


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda s: JobScheduler(0), ValueError, "num_workers"),
        (lambda s: s.schedule(None, 5), TypeError, "callable"),
        (lambda s: s.schedule(coroutine, 5), TypeError, "async"),
        (lambda s: s.schedule(int, "5s"), TypeError, "delay_ms must be a number"),
        (lambda s: s.schedule(int, float("nan")), ValueError, "delay_ms"),
        (lambda s: s.schedule(int, float("inf")), ValueError, "delay_ms .* 100 years"),
        (lambda s: s.submit(int, 9.9), ValueError, "interval_ms must be 10 or more"),
        (lambda s: s.submit(int, 10, jitter_ms=-1), ValueError, "jitter_ms"),
    ],
)
def test_bad_input_is_refused_at_the_call(scheduler, call, error, message):
    with pytest.raises(error, match=message):
        call(scheduler)


def test_the_package_loads_the_scheduler_on_demand_and_never_grpc():
    loaded = "print(sorted({'timerd.scheduler', 'grpc', 'google', 'asyncio'} & set(sys.modules)))"
    output = python(f"import sys, timerd; {loaded}; timerd.JobScheduler(); {loaded}")
    assert output.splitlines() == ["[]", "['timerd.scheduler']"]


def test_the_example_in_the_docs_prints_what_the_docs_say():
    page = "docs/job-scheduler.md"
    assert python(blocks(page, "python")[0]).strip() == blocks(page, "text")[0].strip()
