"""Calls that only look."""

import base64
import binascii
from collections.abc import Generator
from heapq import nsmallest
from operator import itemgetter

import msgspec

from timerd.api.call import Call
from timerd.api.replies import REPLY_BYTES
from timerd.api.wire import definitions, times, views
from timerd.common import limits
from timerd.common.errors import ApiError, Code, InvalidArgument
from timerd.common.units import KIB, MIB, NEVER, SECOND
from timerd.core import queries
from timerd.core.queries import Cursor
from timerd.model.history import BOUNDS_US
from timerd.model.timer import State, Timer
from timerd.recurrence import cron_syntax
from timerd_client.v1 import timers_pb2 as pb

_DEFAULT_PAGE, _LARGEST_PAGE = 100, 1_000
_PAGE_BYTES = MIB  # a page ends with the item that passes this
_HISTORY_BYTES = REPLY_BYTES - 64 * KIB  # more, as it has no next page
_SHOWN_IN_A_SLICE = 125


def get(call: Call, request: pb.GetRequest) -> pb.GetResponse:
    response = pb.GetResponse()
    timer = call.engine.scheduling.find(limits.check_id(request.id))
    views.show_timer(response.timer, timer, call.now_us)
    return response


async def list_timers(call: Call, request: pb.ListRequest) -> pb.ListResponse:
    if request.state not in pb.TimerState.values():
        raise InvalidArgument("state is not a TimerState")
    timers = call.engine.timers
    wanted = queries.TimerFilter(
        request.callback,
        request.id_prefix,
        State(request.state) if request.state else None,
        times.to_us(request.deadline_from) if request.HasField("deadline_from") else -NEVER,
        times.to_us(request.deadline_before) if request.HasField("deadline_before") else NEVER,
        call.now_us,
    )
    size, cursor = _size(request.page_size), _read_token(call, request.page_token)
    with_payload = not request.omit_payloads
    response = pb.ListResponse()

    def work() -> Generator[None, None, None]:
        if request.soonest_first:
            found = yield from queries.soonest(timers.table, wanted, cursor, size + 1)
        else:
            found = yield from queries.page(timers.table, wanted.select, _id, cursor, size + 1)
        page: list[tuple[tuple[int, str], pb.Timer]] = []
        total = 0
        for count, (place, old) in enumerate(found[:size], 1):
            if count % _SHOWN_IN_A_SLICE == 1 and len(found) > _SHOWN_IN_A_SLICE:
                yield
            # The search took turns with other work, so each is looked up again.
            if (timer := timers.get(old.id)) and wanted.select([timer]):
                view = pb.Timer()
                views.show_timer(view, timer, call.now_us, with_payload=with_payload)
                page.append(((timer.deadline_us, timer.id), view))
                total += view.ByteSize()
            if count < len(found) and (count == size or total > _PAGE_BYTES):
                response.next_page_token = _token(call, place)
                break
        response.timers.extend(view for _, view in sorted(page, key=itemgetter(0)))

    await call.namespace.finish(work())
    return response


async def list_dead_letters(
    call: Call, request: pb.ListDeadLettersRequest
) -> pb.ListDeadLettersResponse:
    size, cursor = _size(request.page_size), _read_token(call, request.page_token)
    table, wanted = call.engine.dead_letters.table, letter_filter(request.filter)
    search = queries.page(
        table, wanted.select, lambda letter: letter.run.event_id, cursor, size + 1
    )
    found = await call.namespace.finish(search)
    response = pb.ListDeadLettersResponse()
    page: list[tuple[int, pb.DeadLetter]] = []
    total = 0
    for count, (place, letter) in enumerate(found[:size], 1):
        view = pb.DeadLetter()
        views.show_dead_letter(view, letter, with_payload=not request.omit_payloads)
        page.append((letter.died_us, view))
        total += view.ByteSize()
        if count < len(found) and (count == size or total > _PAGE_BYTES):
            response.next_page_token = _token(call, place)
            break
    response.dead_letters.extend(view for _, view in sorted(page, key=itemgetter(0)))
    return response


async def list_callbacks(call: Call, request: pb.ListCallbacksRequest) -> pb.ListCallbacksResponse:
    size, queues = _size(request.page_size), call.engine.queues.by_name
    names = nsmallest(size + 1, filter(request.page_token.__lt__, queues))
    response = pb.ListCallbacksResponse()

    def work() -> Generator[None, None, None]:
        size_bytes = 0
        for count, name in enumerate(names[:size], 1):
            if (queue := queues.get(name)) and not queue.unused:
                view = response.callbacks.add()
                views.show_queue(view, queue, call.now_us)
                size_bytes += view.ByteSize()
                if view.HasField("oldest_due"):
                    for due in queue.timers.count_due(call.now_us):
                        view.due += due
                        yield
            if count < len(names) and (count == size or size_bytes > _PAGE_BYTES):
                response.next_page_token = name
                return
            if count % _SHOWN_IN_A_SLICE == 0:
                yield

    await call.namespace.finish(work())
    return response


def stats(call: Call, request: pb.StatsRequest) -> pb.StatsResponse:
    engine = call.engine
    counters, budget = engine.context.counters, engine.context.shared.budget
    counts = zip(*(histogram.counts for histogram in counters.lateness.values()), strict=True)
    response = pb.StatsResponse(
        timers=engine.timers.count,
        series=engine.timers.series,
        in_flight=len(engine.attempts),
        paused=engine.timers.paused,
        dead_letters=engine.dead_letters.count,
        subscribers=len(engine.subscribers),
        scheduled=counters.scheduled,
        sent=sum(counters.attempts.values()),
        outcomes={outcome.name.lower(): min(n, NEVER) for outcome, n in counters.outcomes.items()},
        lateness_bounds_seconds=[bound_us / SECOND for bound_us in BOUNDS_US],
        lateness_counts=[sum(kinds) for kinds in counts],
        memory_used_bytes=budget.used,
        memory_limit_bytes=budget.limit,
        version=call.server.version,
        daemon_paused=call.server.paused,
        clock_held=call.server.namespaces.alarm.clock.held,
    )
    times.set_us(response.now, call.now_us)
    return response


async def history(call: Call, request: pb.HistoryRequest) -> pb.HistoryResponse:
    context = call.engine.context
    kept, limit = context.shared.history, _size(request.limit)
    response = pb.HistoryResponse()
    times.set_us(response.reaches_back_to, kept.reaches_back_us(context.started_us, call.now_us))
    search = queries.recent_notes(kept, context.namespace, request.id, request.callback, limit)
    total = 0
    for note in await call.namespace.finish(search):
        entry = response.entries.add()
        views.show_note(entry, note)
        total += entry.ByteSize()
        if total > _HISTORY_BYTES:
            response.reaches_back_to.CopyFrom(entry.time)  # or the rest would seem not to exist
            break
    return response


def preview(call: Call, request: pb.PreviewRequest) -> pb.PreviewResponse:
    if request.count > _LARGEST_PAGE:
        raise InvalidArgument(f"count is {request.count:,}; the limit is {_LARGEST_PAGE:,}")
    rule = definitions.read_recurrence(request)
    given = request.HasField("start")
    start_us = definitions.read_instant(request.start, "start") if given else call.now_us
    response = pb.PreviewResponse(description=rule.describe(), timezone=rule.timezone)
    cron_syntax.refuse_ambiguous(rule.cron)
    rule.check_anchor(start_us)
    deadline_us = rule.first(start_us, None)
    while deadline_us is not None and len(response.deadlines) < (request.count or 10):
        times.set_us(response.deadlines.add(), deadline_us)
        deadline_us = rule.after(deadline_us, start_us)
    return response


def letter_filter(message: pb.DeadLetterFilter) -> queries.LetterFilter:
    if len(message.event_ids) > limits.BATCH_OPERATIONS:
        raise InvalidArgument(
            f"filter.event_ids has more than the limit of {limits.BATCH_OPERATIONS:,}"
        )
    event_ids = frozenset(message.event_ids)
    return queries.LetterFilter(event_ids, message.timer_id, message.callback, message.id_prefix)


def _id(timer: Timer) -> str:
    return timer.id


def _size(asked: int) -> int:
    return min(asked or _DEFAULT_PAGE, _LARGEST_PAGE)


def _token(call: Call, cursor: Cursor) -> str:
    token = msgspec.msgpack.encode((call.engine.context.startup, *cursor))
    return base64.urlsafe_b64encode(token).decode()


def _read_token(call: Call, token: str) -> Cursor:
    if not token:
        return queries.START
    try:
        data = base64.urlsafe_b64decode(token.encode())
        startup, number, key = msgspec.msgpack.decode(data, type=tuple[str, int, str])
    except (binascii.Error, ValueError):
        raise InvalidArgument("page_token is not one that timerd gave") from None
    if startup != call.engine.context.startup:
        raise ApiError(Code.ABORTED, "page_token is from before a restart; list from the start")
    return number, key
