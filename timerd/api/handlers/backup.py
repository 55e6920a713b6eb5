"""Export and Import."""

from collections.abc import Awaitable, Callable, Generator, Iterator
from operator import attrgetter

from timerd.api.call import Call
from timerd.api.handlers.operations import write_error
from timerd.api.replies import REPLY_BYTES, shorten
from timerd.api.wire import definitions, items
from timerd.common import limits
from timerd.common.errors import ApiError, InvalidArgument
from timerd.common.event_loop import yield_to_loop
from timerd.common.units import KIB, MIB
from timerd.core import queries
from timerd.core.importer import Importer, Item
from timerd.core.journal.records import Callback, DeadLetter, Secret
from timerd.model.timer import Timer
from timerd.timing.deadline_queue import SLICE
from timerd_client.v1 import timers_pb2 as pb

_MESSAGE_WEIGHT = MIB // 4
# For the errors of one series' runs. With them its item fits any message, also to import it.
_RUN_ERRORS_BYTES = 128 * KIB


async def export(
    call: Call, request: pb.ExportRequest, write: Callable[[bytes], Awaitable[None]]
) -> None:
    """Not one moment's picture, but all that is stored from its start to its end is in it."""
    engine = call.engine
    response = pb.ExportResponse(estimated_items=engine.timers.count + engine.dead_letters.count)
    size_bytes = 0
    refusals: list[ApiError] = []
    call.interrupt = refusals.append
    with engine.dead_letters.watch_retried() as retried:
        for thing in _walk(call, retried):
            if thing is not None:
                size_bytes += _write_item(call, response.items.add(), thing)
                if size_bytes <= _MESSAGE_WEIGHT:
                    continue
                await write(response.SerializeToString())
                response, size_bytes = pb.ExportResponse(), 0
            await yield_to_loop()
            if refusals:
                raise refusals[0]
            call.namespace.enter()
    await write(response.SerializeToString())


async def import_items(call: Call, request: pb.ImportRequest) -> pb.ImportResponse:
    call.server.require_running()
    if len(request.items) > limits.BATCH_OPERATIONS:
        raise InvalidArgument(f"items has more than the limit of {limits.BATCH_OPERATIONS:,}")
    importer = Importer(call.engine, validate_only=request.validate_only)
    response = pb.ImportResponse()
    room = REPLY_BYTES // max(len(request.items), 1)

    def work() -> Generator[None, None, None]:
        imported = 0
        for place, item in enumerate(request.items):
            try:
                imported += importer.take(_read_item(call, item))
            except ApiError as refusal:
                write_error(response.errors[place], refusal, room)
            if place % SLICE == SLICE - 1:
                importer.flush()
                yield
        importer.flush()
        response.imported = imported
        response.kept = len(request.items) - imported - len(response.errors)

    await call.namespace.finish(work())
    return response


def _walk(
    call: Call, retried: list[tuple[str, str]]
) -> Iterator[Secret | Callback | Timer | DeadLetter | None]:
    """None stands for a slice of other work.

    Timers come before dead letters, which they can turn into meanwhile. They are in the order that
    they would fire in, because that of an import settles ties.
    """
    engine = call.engine
    if engine.callbacks.secret:
        yield engine.callbacks.secret
    yield from engine.callbacks.walk()
    table, order = engine.timers.table, attrgetter("due_us", "seq")
    for timers in queries.matches_in_order(table, list, order, SLICE):
        if not timers:
            yield None
        yield from filter(None, (table.get(timer.id) for timer in timers))
    yield from engine.dead_letters.table.walk()
    while retried:
        timer_id, event_id = retried.pop()
        if thing := engine.dead_letters.table.get(event_id) or engine.timers.get(timer_id):
            yield thing


def _write_item(call: Call, item: pb.Item, thing: Secret | Callback | Timer | DeadLetter) -> int:
    """Returns about how large it is."""
    if isinstance(thing, Timer):
        run = None if thing.options.recurrence else call.engine.timers.run_of(thing)
        items.write_timer(item.timer, thing, run)
        if run:
            return thing.size_bytes
        for stored in (runs := item.timer.runs):
            stored.last_error = shorten(stored.last_error, max(_RUN_ERRORS_BYTES // len(runs), 16))
        return item.ByteSize() + KIB
    if isinstance(thing, DeadLetter):
        items.write_dead_letter(item.dead_letter, thing)
    elif isinstance(thing, Callback):
        items.write_callback(item.callback, thing, call.now_us)
    else:
        definitions.write_secret(item.secret, thing, call.now_us)
    return item.ByteSize() + KIB


def _read_item(call: Call, item: pb.Item) -> Item:
    policy, namespace = call.server.policy, call.namespace.name
    match item.WhichOneof("kind"):
        case "timer":
            return items.read_timer(item.timer, policy, namespace, call.now_us)
        case "dead_letter":
            return items.read_dead_letter(item.dead_letter, policy, namespace, call.now_us)
        case "callback":
            return items.read_callback(item.callback, policy, namespace)
        case "secret":
            return items.read_secret(item.secret)
    raise InvalidArgument("an item needs a kind")
