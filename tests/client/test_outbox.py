"""The rules of batching and resending, on a clock that the test hands in."""

from timerd_client._outbox import Outbox
from timerd_client._pipeline import Caller
from timerd_client._rows import schedule_row
from timerd_client.v1 import timers_pb2 as pb

FOREVER = 1e9


def add(outbox, now=0, callback="c", payload=None):
    outbox.add_call(schedule_row(callback, 1, None, None, payload, {}), Caller(), None, now)


def take(outbox, now=0):
    return pb.PipelineRequest.FromString(outbox.take(now, FOREVER))


def test_calls_share_an_operation_and_their_options():
    outbox = Outbox()
    for callback in "aaabba":
        add(outbox, callback=callback)
    [columns] = [operation.schedule_columns for operation in take(outbox).operations]
    assert [shared.callback for shared in columns.shared] == ["a", "b"]
    assert columns.shared_indexes == [0, 0, 0, 1, 1, 0]


def test_messages_are_cut_by_rows_and_by_bytes():
    outbox = Outbox()
    for _ in range(1500):
        add(outbox)
    for _ in range(40):
        add(outbox, payload=bytes(256 * 1024))
    sizes = [(len(batch.rows), len(batch.seal())) for batch in outbox.queued]
    assert sum(rows for rows, _ in sizes) == 1540
    assert all(rows <= 1000 and size < 4 * 1024 * 1024 for rows, size in sizes)


def test_only_plain_successes_go_without_a_request_id():
    outbox = Outbox()
    outbox.receipts.append("r1")
    assert not take(outbox).request_id
    outbox.add_ack(pb.AckRequest(receipts=["r2"], hand_back=True), 0)
    assert take(outbox).request_id


def test_a_message_is_resent_byte_for_byte_but_not_once_the_daemon_may_have_forgotten_it():
    outbox = Outbox()
    add(outbox)
    first = outbox.take(100, FOREVER)
    outbox.rewind(101)
    assert outbox.take(140, FOREVER) == first
    outbox.rewind(141)
    assert outbox.take(160, FOREVER) is None
    assert len(outbox.expire(160, FOREVER)) == 1


def test_successes_get_past_timers_that_a_stopping_daemon_refuses():
    outbox = Outbox()
    outbox.receipts.append("r1")
    add(outbox)
    mixed = take(outbox)
    outbox.refuse()
    assert outbox.stalled
    outbox.rewind(0)
    assert [operation.ack.receipts for operation in take(outbox).operations] == [["r1"]]
    assert take(outbox) == mixed
