"""Listing, retrying and deleting dead letters."""

from datetime import timedelta

from tests.harness import PATIENCE, until
from timerd_client import RetryPolicy

HOUR = timedelta(hours=1)


def test_dead_letters_and_history(timers):
    timers.schedule("c", after=HOUR, id="k", payload="text")
    timers.run_now("k")
    events = timers.subscribe("c", idle_timeout=PATIENCE)
    event = next(events)
    event.fail("no such user", permanent=True)
    [letter] = timers.list_dead_letters(callback="c")
    assert (letter.event_id, letter.last_error) == (event.id, "no such user")
    assert timers.history("k").entries[0].outcome.name == "DEAD"

    assert timers.delete_dead_letters(callback="c", event_ids=[]) == 0
    assert timers.retry_dead_letters(event_ids=[event.id]) == 1
    next(events).fail(permanent=True)
    assert timers.delete_dead_letters(all=True) == 1


def test_a_failing_webhook_leaves_a_history_and_a_dead_letter(timers, receiver):
    receiver.respond = lambda request: request.answer(500)
    timers.register_callback("c", receiver.url, retry=RetryPolicy(2, 0.01, 0.01))
    timers.schedule("c", after=0, id="cart-1", payload="text")
    [letter] = until(lambda: list(timers.list_dead_letters(id_prefix="cart-")))
    assert (letter.timer_id, letter.payload, letter.attempts) == ("cart-1", b"text", 2)

    receiver.respond = lambda request: request.answer(204)
    assert timers.retry_dead_letters(timer_id="cart-1") == 1
    assert {request.headers["webhook-id"] for request in receiver.take(3)} == {letter.event_id}
    until(lambda: timers.stats().timers == 0)
    assert [
        (entry.outcome.name, entry.attempt, entry.http_status)
        for entry in timers.history(callback="c").entries
    ] == [("DELIVERED", 1, 204), ("DEAD", 2, 500), ("FAILED", 1, 500)]
