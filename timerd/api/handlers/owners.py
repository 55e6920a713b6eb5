"""Apply: a program declares all its series at once."""

from timerd.api.call import Call
from timerd.api.wire import times
from timerd.api.wire.options import take_schedule_options
from timerd.common import limits
from timerd.common.errors import ApiError, InvalidArgument
from timerd.common.slicing import Sliced, map_in_slices
from timerd.core.engine import SLICE_ROWS, Applied, Declared, in_row
from timerd.model.options import IfExists
from timerd_client.v1 import timers_pb2 as pb


async def apply(call: Call, request: pb.ApplyRequest) -> pb.ApplyResponse:
    call.server.require_running()
    limits.check_callback(request.owner, "owner")
    if len(request.timers) > limits.BATCH_OPERATIONS:
        raise InvalidArgument(f"timers has more than the limit of {limits.BATCH_OPERATIONS:,}")
    if not (request.timers or request.allow_empty):
        raise InvalidArgument("timers is empty: set allow_empty to remove all that the owner has")
    async with call.namespace.applying:
        applied = await call.namespace.run_sliced(_apply(call, request))
    return pb.ApplyResponse(**applied._asdict())


def _apply(call: Call, request: pb.ApplyRequest) -> Sliced[Applied]:
    numbers: dict[str, int] = {}

    def read(number: int) -> Declared:
        timer_id = request.timers[number].id
        try:
            row = _read(call, request.owner, request.timers[number])
            if (first := numbers.setdefault(timer_id, number)) != number:
                raise InvalidArgument(f"timers[{first}] has the same id")
        except ApiError as error:
            raise in_row(number, timer_id, error) from None
        return row

    rows = yield from map_in_slices(read, range(len(request.timers)), SLICE_ROWS)
    yield None
    return (yield from call.engine.apply(request.owner, request.version, rows, request.dry_run))


def _read(call: Call, owner: str, message: pb.ScheduleRequest) -> Declared:
    if message.HasField("dedupe_for"):
        raise InvalidArgument("dedupe_for is not for Apply, which is safe to repeat")
    timer_id, payload = limits.check_id(message.id), message.payload
    limits.check_size("payload", len(payload), limits.PAYLOAD_BYTES)
    start_us, by_delay = times.deadline_us(message, call.now_us), message.HasField("delay")
    if start_us is not None:
        limits.check_deadline(start_us, call.now_us, "delay or deadline")
    asked = take_schedule_options(message, call.server.policy, call.namespace.name)
    if asked.if_exists is IfExists.KEEP:
        raise InvalidArgument("if_exists cannot be KEEP: the list says what each series is")
    return Declared(timer_id, payload, asked.timer.owned_by(owner), start_us, by_delay)
