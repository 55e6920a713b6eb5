"""Webhook timers that fail for good become dead letters."""

from tests.helpers.grpc_calls import assert_refused
from tests.helpers.webhook_receiver import Request
from timerd_client.v1 import timers_pb2 as pb


def failing(status=500, body=b"", **headers):
    return lambda request: request.answer(status, body, headers)


def test_gone_makes_a_dead_letter_at_once_which_can_be_retried(timers, start_receiver):
    receiver = start_receiver(failing(410))
    timers.schedule_to(receiver.url + "/due", "k", payload=b"kept", headers={"x-key": "1"})
    timers.wait_for(dead=1)
    (letter,) = timers.ListDeadLetters().dead_letters
    assert (letter.timer_id, letter.payload, letter.attempts) == ("k", b"kept", 1)
    assert "410" in letter.last_error
    assert timers.advance(7200) == 1

    receiver.respond = Request.answer
    assert timers.RetryDeadLetters(filter={"event_ids": [letter.event_id]}).retried == 1
    again = receiver.take(2)[1]
    assert (again.headers["webhook-id"], again.attempt) == (letter.event_id, 1)
    assert (again.target, again.body, again.headers["x-key"]) == ("/due", b"kept", "1")
    assert not timers.ListDeadLetters().dead_letters


def test_dead_letters_are_paged_retried_and_deleted_in_bulk(timers, start_receiver):
    receiver = start_receiver(failing())
    for prefix in "ab":
        timers.schedule_many_to(receiver.url, 5, prefix, retry={"max_attempts": 1})
    timers.wait_for(dead=10)
    first = timers.ListDeadLetters(page_size=6)
    rest = timers.ListDeadLetters(page_size=6, page_token=first.next_page_token)
    assert len({letter.timer_id for letter in [*first.dead_letters, *rest.dead_letters]}) == 10
    assert_refused("INVALID_ARGUMENT", timers.DeleteDeadLetters)

    receiver.respond = Request.answer
    assert timers.RetryDeadLetters(filter={"id_prefix": "a"}).retried == 5
    assert timers.DeleteDeadLetters(filter={"all": True}).deleted == 5
    timers.wait_for(delivered=5)
    assert sorted(r.timer_id for r in receiver.requests[10:]) == [f"a{n}" for n in range(5)]


def test_a_dead_letter_frees_its_id_and_stays(timers, start_receiver):
    receiver = start_receiver(failing(410))
    timers.schedule_to(receiver.url, "k")
    timers.wait_for(dead=1)
    assert timers.schedule_to(receiver.url, "k", delay=60).outcome == pb.SCHEDULE_OUTCOME_CREATED
    assert [letter.timer_id for letter in timers.ListDeadLetters().dead_letters] == ["k"]
