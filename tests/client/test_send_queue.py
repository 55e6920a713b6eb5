"""The rules of batching and resending, on a clock that the test hands in."""

from timerd_client._pipeline import ThreadWaiter
from timerd_client._rows import schedule_row
from timerd_client._send_queue import SendQueue
from timerd_client.v1 import timers_pb2 as pb

FOREVER = 1e9


def add(queue, now=0, callback="c", payload=None):
    queue.add_call(schedule_row(callback, 1, None, None, payload, {}), ThreadWaiter(), None, now)


def take(queue, now=0):
    return pb.PipelineRequest.FromString(queue.take(now, FOREVER))


def test_calls_share_an_operation_and_their_options():
    queue = SendQueue()
    for callback in "aaabba":
        add(queue, callback=callback)
    [columns] = [operation.schedule_columns for operation in take(queue).operations]
    assert [shared.callback for shared in columns.shared] == ["a", "b"]
    assert columns.shared_indexes == [0, 0, 0, 1, 1, 0]


def test_messages_are_cut_by_rows_and_by_bytes():
    queue = SendQueue()
    for _ in range(1500):
        add(queue)
    for _ in range(40):
        add(queue, payload=bytes(256 * 1024))
    sizes = [(len(batch.rows), len(batch.seal())) for batch in queue.queued]
    assert sum(rows for rows, _ in sizes) == 1540
    assert all(rows <= 1000 and size < 4 * 1024 * 1024 for rows, size in sizes)


def test_only_plain_successes_go_without_a_request_id():
    queue = SendQueue()
    queue.receipts.append("r1")
    assert not take(queue).request_id
    queue.add_ack(pb.AckRequest(receipts=["r2"], hand_back=True), 0)
    assert take(queue).request_id


def test_a_message_is_resent_byte_for_byte_but_not_once_the_daemon_may_have_forgotten_it():
    queue = SendQueue()
    add(queue)
    first = queue.take(100, FOREVER)
    queue.requeue(101)
    assert queue.take(140, FOREVER) == first
    queue.requeue(141)
    assert queue.take(160, FOREVER) is None
    assert len(queue.expire(160, FOREVER)) == 1


def test_successes_get_past_timers_that_a_stopping_daemon_refuses():
    queue = SendQueue()
    queue.receipts.append("r1")
    add(queue)
    mixed = take(queue)
    queue.mark_refused()
    assert queue.needs_new_stream
    queue.requeue(0)
    assert [operation.ack.receipts for operation in take(queue).operations] == [["r1"]]
    assert take(queue) == mixed


def test_keys_and_labels_go_in_columns():
    queue = SendQueue()
    for options in {"key": "a"}, {}, {"key": "b", "labels": {"user": "42"}}:
        queue.add_call(schedule_row("c", 1, None, None, None, options), ThreadWaiter(), None, 0)
    [columns] = [operation.schedule_columns for operation in take(queue).operations]
    assert columns.shared == [pb.ScheduleRequest(callback="c")]
    assert columns.keys == ["a", "", "b"]
    assert columns.labels == [pb.NamedColumn(name="user", values=["", "", "42"])]


def sent_by_namespace(queue):
    messages = map(pb.PipelineRequest.FromString, iter(lambda: queue.take(0, FOREVER), None))
    return [
        (message.namespace, [*operation.schedule_columns.ids, *operation.ack.receipts])
        for message in messages
        for operation in message.operations
    ]


def add_in(queue, *ids):
    for id in ids:
        queue.add_call(schedule_row("c", 1, None, id, None, {}), ThreadWaiter(), None, 0, id[0])


def test_calls_that_alternate_between_namespaces_share_messages():
    queue = SendQueue()
    add_in(queue, *(f"{name}{n}" for n in (1, 2) for name in "abcdef"))
    assert sent_by_namespace(queue) == [(name, [f"{name}1", f"{name}2"]) for name in "abcdef"]


def test_acks_keep_leaving_through_a_sync_of_most_of_a_second_and_then_wait():
    queue = SendQueue()

    def ack_until(first_ms, last_ms):
        for ms in range(first_ms, last_ms):
            queue.receipts.append(f"r{ms}")
            queue.take(ms / 1000, FOREVER)
            yield sum(batch.count for batch in queue.queued)

    assert max(ack_until(0, 800)) < 60
    assert max(ack_until(800, 2000)) > 1000
    assert len(queue.in_flight) == 32


def test_an_ack_is_not_overtaken_and_shares_no_message_with_a_view():
    queue = SendQueue()
    add_in(queue, "a1", "b1")
    queue.receipts.append("r1")
    add_in(queue, "a2")
    assert sent_by_namespace(queue) == [("a", ["a1"]), ("b", ["b1"]), ("", ["r1"]), ("a", ["a2"])]
