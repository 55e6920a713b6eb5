"""Export and Import."""

import asyncio
from collections.abc import Iterable

from timerd.api.call import Call
from timerd.api.replies import REPLY_BYTES, shorten, write_error
from timerd.api.routing import Write
from timerd.api.wire import items, options
from timerd.common import limits
from timerd.common.errors import ApiError, InvalidArgument
from timerd.common.quantum import Quantum
from timerd.common.slicing import Sliced
from timerd.common.units import KIB, MIB
from timerd.model.backup import Item, TimerCopy
from timerd.model.callback import Callback
from timerd.model.dead_letter import DeadLetter
from timerd.model.lasting_reply import LastingReply
from timerd.model.owner import Owner
from timerd.timing.deadline_queue import SLICE
from timerd_client.v1 import timers_pb2 as pb

_MESSAGE_BYTES = MIB // 4
# For the errors of one series' runs. With them its item fits any message, also to import it.
_RUN_ERRORS_BYTES = 128 * KIB


async def export(
    call: Call, request: pb.ExportRequest, write: Write, revoked: asyncio.Future[ApiError]
) -> None:
    """Not one moment's picture, but all that is stored from its start to its end is in it."""
    gauges = call.engine.gauges()
    response = pb.ExportResponse(estimated_items=gauges.timers + gauges.dead_letters)
    size_bytes = 0
    messages: list[bytes] = []

    def emit(items: Iterable[Item]) -> None:
        nonlocal response, size_bytes
        for item in items:
            size_bytes += _write_item(call, response.items.add(), item)
            if size_bytes > _MESSAGE_BYTES:
                messages.append(response.SerializeToString())
                response, size_bytes = pb.ExportResponse(), 0

    async def flush() -> None:
        while messages:
            await write(messages.pop(0))
        if revoked.done():
            raise revoked.result()

    await call.namespace.run_sliced(call.engine.export(emit), flush)
    messages.append(response.SerializeToString())
    await flush()


async def import_items(call: Call, request: pb.ImportRequest) -> pb.ImportResponse:
    call.server.require_running()
    if len(request.items) > limits.BATCH_OPERATIONS:
        raise InvalidArgument(f"items has more than the limit of {limits.BATCH_OPERATIONS:,}")
    response = pb.ImportResponse()
    room = REPLY_BYTES // max(len(request.items), 1)

    def work() -> Sliced[None]:
        most, end = min(SLICE, call.engine.lookup_rows), 0
        read: dict[int, Item] = {}  # and not yet imported
        while read or end < len(request.items):
            for message in () if read else Quantum().take(request.items[end : end + most]):
                try:
                    read[end] = _read_item(call, message)
                except ApiError as error:
                    write_error(response.errors[end], error, room)
                end += 1
            results = yield from call.engine.import_items([*read.values()], request.validate_only)
            for place, result in zip([*read], results, strict=False):
                del read[place]
                if isinstance(result, ApiError):
                    write_error(response.errors[place], result, room)
            response.imported += results.count(True)
            response.kept += results.count(False)
            yield None

    await call.namespace.run_change(work())
    return response


def _write_item(call: Call, message: pb.Item, item: Item) -> int:
    """Returns about how large it is."""
    if isinstance(item, TimerCopy):
        items.write_timer(message.timer, item)
        if not item.series:
            texts = len(item.id) + len(item.payload) + len(item.runs[0].last_error)
            return item.options.size_bytes + texts
        for stored in (runs := message.timer.runs):
            stored.last_error = shorten(stored.last_error, max(_RUN_ERRORS_BYTES // len(runs), 16))
    elif isinstance(item, LastingReply):
        items.write_request(message.request, item)
        return message.ByteSize()
    elif isinstance(item, DeadLetter):
        items.write_dead_letter(message.dead_letter, item)
    elif isinstance(item, Owner):
        message.owner.name, message.owner.version = item.name, item.version or 0
    elif isinstance(item, Callback):
        items.write_callback(message.callback, item, call.now_us)
    else:
        options.write_secret(message.secret, item, call.now_us)
    return message.ByteSize() + KIB


def _read_item(call: Call, item: pb.Item) -> Item:
    policy, namespace = call.server.policy, call.namespace.name
    match item.WhichOneof("kind"):
        case "timer":
            return items.read_timer(item.timer, policy, namespace, call.now_us)
        case "dead_letter":
            return items.read_dead_letter(item.dead_letter, policy, namespace, call.now_us)
        case "callback":
            return items.read_callback(item.callback, policy, namespace)
        case "owner":
            return Owner(limits.check_callback(item.owner.name, "owner.name"), item.owner.version)
        case "request":
            return items.read_request(item.request, call.now_us)
        case "secret":
            return items.read_secret(item.secret)
    raise InvalidArgument("an item needs a kind")
