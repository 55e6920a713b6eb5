"""Attempts as the messages of a Subscribe stream."""

from collections.abc import Awaitable, Callable, Iterator

from timerd.api.wire.tags import tag
from timerd.api.wire.times import set_us
from timerd.common.columns import distinct, is_uniform
from timerd.common.units import MIB
from timerd.model.attempt import Attempt
from timerd_client.v1 import timers_pb2 as pb

# Receivers refuse messages over 4 MiB, and text can take three times its size.
_MESSAGE_BYTES = MIB


async def send(
    write: Callable[[bytes], Awaitable[None]],
    parts: list[tuple[str, list[Attempt]]],
    *,
    by_column: bool,
) -> None:
    """Writes the attempts of these namespaces, in as few messages as will hold them."""
    attempts: list[Attempt] = []
    names: list[str] = []
    for namespace, some in parts:
        attempts += some
        names += [namespace] * len(some)
    for rows in _split(attempts):
        response = pb.SubscribeResponse()
        (_write_columns if by_column else _write_rows)(response, attempts[rows], names[rows])
        await write(response.SerializeToString())


def _split(attempts: list[Attempt]) -> Iterator[slice]:
    sizes = [attempt.options.size_bytes + len(attempt.payload) for attempt in attempts]
    start = total = 0
    for index, size in enumerate(sizes) if sum(sizes) > _MESSAGE_BYTES else ():
        if total + size > _MESSAGE_BYTES:
            yield slice(start, index)
            start, total = index, 0
        total += size
    yield slice(start, None)


def _write_rows(response: pb.SubscribeResponse, attempts: list[Attempt], names: list[str]) -> None:
    for attempt, namespace in zip(attempts, names, strict=True):
        event = response.events.add()
        event.id, event.timer_id = attempt.event_id, attempt.timer_id
        event.receipt, event.payload = tag(namespace) + attempt.receipt, attempt.payload
        set_us(event.deadline, attempt.deadline_us)
        if key := attempt.options.key:
            event.key = key
        _write_shared(event, namespace, attempt)


def _write_columns(
    response: pb.SubscribeResponse, attempts: list[Attempt], names: list[str]
) -> None:
    columns = response.columns
    mixed = names.count(names[0]) < len(names)
    if mixed:
        tags = {name: tag(name) for name in set(names)}
        receipts = [tags[name] + it.receipt for name, it in zip(names, attempts, strict=True)]
    else:
        own = tag(names[0])
        receipts = [own + attempt.receipt for attempt in attempts]
    columns.ids.extend([attempt.event_id for attempt in attempts])
    columns.timer_ids.extend([attempt.timer_id for attempt in attempts])
    columns.receipts.extend(receipts)
    columns.payloads.extend([attempt.payload for attempt in attempts])
    columns.deadlines_us.extend([attempt.deadline_us for attempt in attempts])
    options = [attempt.options for attempt in attempts]
    uniform = is_uniform(options)
    if any(keys := [each.key for each in (options[:1] if uniform else options)]):
        columns.keys.extend(keys * len(options) if uniform else keys)
    samples = [0]
    if mixed or not uniform or [attempt for attempt in attempts if attempt.run]:
        kinds: list[object] = list(map(_shared, attempts))
        if mixed:
            kinds = list(zip(names, kinds, strict=True))
        if indexes := distinct(kinds)[1]:
            columns.shared_indexes.extend(indexes)
            samples = list(dict(zip(indexes, range(len(kinds)), strict=True)).values())
    for row in samples:
        _write_shared(columns.shared.add(), names[row], attempts[row])


def _shared(attempt: Attempt) -> tuple[object, ...]:
    options = attempt.options
    rule = options.recurrence
    headers, zone = (options.event_headers, rule.timezone) if rule else (options.headers, "")
    return options.queue, headers, options.labels, attempt.number, attempt.missed, zone


def _write_shared(event: pb.Event, namespace: str, attempt: Attempt) -> None:
    """The fields of `_shared`."""
    options = attempt.options
    event.namespace, event.callback = namespace, options.queue
    event.attempt, event.missed = attempt.number, attempt.missed
    if options.recurrence:
        event.timezone = options.recurrence.timezone
    for name, value in options.event_headers:
        event.headers[name] = value
    for name, value in options.labels:
        event.labels[name] = value
