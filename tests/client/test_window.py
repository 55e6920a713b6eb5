"""The limit on events in flight follows the speed of the handler."""

from tests.harness import until
from timerd_client import Client, NewTimer
from timerd_client._event import EventBatch
from timerd_client._window import Window
from timerd_client.v1 import timers_pb2 as pb


def sizes(window, rate, start, seconds):
    """A handler gets through `rate` events a second, in messages of 64."""
    seen = []
    for message in range(round(rate * seconds / 64)):
        window.received(64, start + message * 64 / rate)
        seen.append(window.size)
    return seen


def test_the_window_stays_as_usual_for_an_ordinary_handler():
    assert set(sizes(Window(256, 0), 10_000, 0, 2)) == {256}


def test_the_window_grows_for_a_quick_handler_and_shrinks_when_it_slows():
    window = Window(256, 0)
    assert sizes(window, 300_000, 0, 1)[-1] == 4096
    assert sizes(window, 1_000, 1, 1)[-1] == 256


def test_events_that_were_never_acked_do_not_grow_the_window():
    window = Window(256, 0)
    assert not any(window.received(64, 0) for _ in range(4))


def test_a_changed_window_reaches_the_daemon(daemon, namespace, monkeypatch):
    monkeypatch.setattr("timerd_client._window._WORK_SECONDS", 1e6)
    with Client(daemon.address, namespace=namespace) as timers:
        timers.schedule_many(NewTimer("jobs", after=0) for _ in range(2_000))
        events = timers.subscribe("jobs")
        for _ in range(800):
            next(events).ack()
        assert len([next(events) for _ in range(512)]) == 512


def test_what_a_stalled_handler_took_ahead_goes_to_other_workers(daemon, namespace, monkeypatch):
    monkeypatch.setattr("timerd_client._window._WORK_SECONDS", 1e6)
    with Client(daemon.address, namespace=namespace) as timers:
        timers.schedule_many(NewTimer("jobs", after=0, id=str(n)) for n in range(1_300))
        stalled = timers.subscribe("jobs")
        for _ in range(788):
            next(stalled).ack()
        until(lambda: timers.stats().in_flight >= 512)
        monkeypatch.setattr("timerd_client._window._WORK_SECONDS", 1e-6)
        other = timers.subscribe("jobs", max_in_flight=1_000)
        taken_over = [int(next(other).timer_id) for _ in range(256)]
        kept = [int(next(stalled).timer_id) for _ in range(256)]
    assert kept + taken_over == list(range(788, 1_300))


def test_a_running_event_is_never_surplus_in_whatever_order_threads_start_them():
    batch = EventBatch(pb.EventColumns(receipts=map(str, range(30))), None, 0, 60)
    assert all(batch.start(place) for place in [*range(1, 20), 0])
    surplus = []
    batch.keep_unstarted(6, surplus)
    assert surplus == ["26", "27", "28", "29"]
