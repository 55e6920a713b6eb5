"""The call that reads the history, and what it can say of a timer that is gone."""

from datetime import UTC, datetime, timedelta

from timerd.api import paging
from timerd.api.call import Call
from timerd.api.handlers.filters import with_terms
from timerd.api.replies import REPLY_BYTES
from timerd.api.wire import times, views
from timerd.common.errors import InvalidArgument
from timerd.common.units import KIB, NEVER
from timerd.model.history import HistoryFilter, Outcome
from timerd_client.v1 import timers_pb2 as pb

_PAGE_BYTES = REPLY_BYTES - 64 * KIB
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ENDINGS = {
    Outcome.DELIVERED: "it was delivered",
    Outcome.DEAD: "it became a dead letter",
    Outcome.DROPPED: "it was dropped, as not started within max_lateness,",
    Outcome.CANCELLED: "it was cancelled",
    Outcome.REPLACED: "it was replaced",
}
_LOOKED_AT = 20  # attempts that were in flight can end after their timer


async def history(call: Call, request: pb.HistoryRequest) -> pb.HistoryResponse:
    if request.outcome not in pb.Outcome.values():
        raise InvalidArgument("outcome is not an Outcome")
    outcome = Outcome(request.outcome) if request.outcome else None
    range_us = times.range_us(request, "time_from", "time_before")
    wanted = HistoryFilter(request.id, request.id_prefix, request.callback, outcome, *range_us)
    wanted = with_terms(wanted, request)
    size, run = paging.page_size(request.limit), call.namespace.run_sliced
    below, start_us = paging.read_token(request.page_token, tuple[int, int]) or (NEVER, NEVER)
    response, size_bytes, more = pb.HistoryResponse(), 0, False
    for entry in await run(call.engine.history(wanted, below, size + 1)):
        if more := len(response.entries) == size or size_bytes > _PAGE_BYTES:
            break
        response.entries.append(views.show_history_entry(entry))
        size_bytes, below = size_bytes + response.entries[-1].ByteSize(), entry.number
    if not (request.page_token and more):  # it costs a read, so the pages in between pass it on
        start_us = await run(call.engine.history_start_us())
    if more:
        response.next_page_token = paging.token((below, start_us))
    times.set_us(response.reaches_back_to, start_us)
    if size_bytes > _PAGE_BYTES:  # or without paging, the rest would seem not to exist
        response.reaches_back_to.CopyFrom(response.entries[-1].time)
    return response


async def ending_of(call: Call, timer_id: str) -> str:
    """What became of the last timer with this id, and when. Empty if the history does not say."""
    search = call.engine.history(HistoryFilter(timer_id), NEVER, _LOOKED_AT)
    for _, report, _ in await call.namespace.run_sliced(search):
        if ending := _ENDINGS.get(report.outcome):
            at = _EPOCH + timedelta(microseconds=report.at_us)
            return f"{ending} at {at:%Y-%m-%dT%H:%M:%SZ}"
    return ""
