"""Calls that only look."""

import base64
import binascii
from collections.abc import Generator
from heapq import nsmallest
from typing import TypeVar

import msgspec

from timerd.api.call import Call
from timerd.api.wire import options, times, views
from timerd.core import limits, listing
from timerd.core.errors import Code, Invalid, Refusal
from timerd.core.history import BOUNDS_US
from timerd.core.listing import Cursor
from timerd.core.records import DeadLetter
from timerd.core.timer import State, Timer
from timerd.core.units import MIB, NEVER, SECOND
from timerd_client.v1 import timers_pb2 as pb

_DEFAULT_PAGE, _LARGEST_PAGE = 100, 1_000
_PAGE_WEIGHT = MIB  # text can take three times its weight, and a message at most 4 MiB
_SHOWN_IN_A_SLICE = 125

Shown = TypeVar("Shown", Timer, DeadLetter)


def get(call: Call, request: pb.GetRequest) -> pb.GetResponse:
    response = pb.GetResponse()
    timer = call.engine.scheduling.find(limits.check_id(request.id))
    views.show_timer(response.timer, timer, call.now_us)
    return response


async def list_timers(call: Call, request: pb.ListRequest) -> pb.ListResponse:
    if request.state not in pb.TimerState.values():
        raise Invalid("state is not a TimerState")
    timers = call.engine.timers
    wanted = listing.TimerFilter(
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
            found = yield from listing.soonest(timers.table, wanted, cursor, size + 1)
        else:
            found = yield from listing.page(timers.table, wanted.select, _id, cursor, size + 1)
        if len(found) > _SHOWN_IN_A_SLICE:
            yield
        page, response.next_page_token = _cut(call, found, size, with_payload)
        # The search took turns with other work, so each is looked up again.
        current = wanted.select([timer for old in page if (timer := timers.get(old.id))])
        current.sort(key=lambda timer: (timer.deadline_us, timer.id))
        for count, old in enumerate(current, 1):
            if timer := timers.get(old.id):
                views.show_timer(
                    response.timers.add(), timer, call.now_us, with_payload=with_payload
                )
            if count % _SHOWN_IN_A_SLICE == 0:
                yield

    await call.namespace.finish(work())
    return response


async def list_dead_letters(
    call: Call, request: pb.ListDeadLettersRequest
) -> pb.ListDeadLettersResponse:
    size, cursor = _size(request.page_size), _read_token(call, request.page_token)
    table, wanted = call.engine.dead_letters.table, letter_filter(request.filter)
    search = listing.page(
        table, wanted.select, lambda letter: letter.run.event_id, cursor, size + 1
    )
    with_payload = not request.omit_payloads
    page, token = _cut(call, await call.namespace.finish(search), size, with_payload)
    response = pb.ListDeadLettersResponse(next_page_token=token)
    for letter in sorted(page, key=lambda letter: letter.died_us):
        views.show_dead_letter(response.dead_letters.add(), letter, with_payload=with_payload)
    return response


async def list_callbacks(call: Call, request: pb.ListCallbacksRequest) -> pb.ListCallbacksResponse:
    size, lanes = _size(request.page_size), call.engine.lanes.by_name
    names = nsmallest(size + 1, filter(request.page_token.__lt__, lanes))
    response = pb.ListCallbacksResponse()

    def work() -> Generator[None, None, None]:
        weight = 0
        for count, name in enumerate(names[:size], 1):
            if (lane := lanes.get(name)) and not lane.unused:
                view = response.callbacks.add()
                views.show_lane(view, lane, call.now_us)
                weight += view.ByteSize()
                if view.HasField("oldest_due"):
                    for due in lane.queue.count_due(call.now_us):
                        view.due += due
                        yield
            if count < len(names) and (count == size or weight > _PAGE_WEIGHT):
                response.next_page_token = name
                return
            if count % _SHOWN_IN_A_SLICE == 0:
                yield

    await call.namespace.finish(work())
    return response


def stats(call: Call, request: pb.StatsRequest) -> pb.StatsResponse:
    engine = call.engine
    tally, budget = engine.context.tally, engine.context.commons.budget
    counts = zip(*(histogram.counts for histogram in tally.lateness.values()), strict=True)
    response = pb.StatsResponse(
        timers=engine.timers.count,
        series=engine.timers.series,
        in_flight=len(engine.attempts),
        paused=engine.timers.paused,
        dead_letters=engine.dead_letters.count,
        subscribers=len(engine.subscribers),
        scheduled=tally.scheduled,
        sent=sum(tally.attempts.values()),
        outcomes={outcome.name.lower(): min(n, NEVER) for outcome, n in tally.outcomes.items()},
        lateness_bounds_seconds=[bound_us / SECOND for bound_us in BOUNDS_US],
        lateness_counts=[sum(kinds) for kinds in counts],
        memory_used_bytes=budget.used,
        memory_limit_bytes=budget.limit,
        version=call.site.version,
        daemon_paused=call.site.paused,
    )
    times.set_us(response.now, call.now_us)
    return response


async def history(call: Call, request: pb.HistoryRequest) -> pb.HistoryResponse:
    context = call.engine.context
    kept, limit = context.commons.history, _size(request.limit)
    response = pb.HistoryResponse()
    times.set_us(response.reaches_back_to, kept.reaches_back_us(context.started_us, call.now_us))
    search = listing.recent_notes(kept, context.namespace, request.id, request.callback, limit)
    weight = 0
    for note in await call.namespace.finish(search):
        views.show_note(response.entries.add(), note)
        weight += len(note.timer_id) + len(note.report.error) + len(note.report.excerpt)
        if weight > _PAGE_WEIGHT // 2:
            break
    return response


def preview(call: Call, request: pb.PreviewRequest) -> pb.PreviewResponse:
    if request.count > _LARGEST_PAGE:
        raise Invalid(f"count is {request.count:,}; the limit is {_LARGEST_PAGE:,}")
    rule = options.read_recurrence(request)
    given = request.HasField("start")
    start_us = options.read_instant(request.start, "start") if given else call.now_us
    response = pb.PreviewResponse(description=rule.describe(), timezone=rule.timezone)
    rule.check_anchor(start_us)
    deadline_us = rule.first(start_us, None)
    while deadline_us is not None and len(response.deadlines) < (request.count or 10):
        times.set_us(response.deadlines.add(), deadline_us)
        deadline_us = rule.after(deadline_us, start_us)
    return response


def letter_filter(message: pb.DeadLetterFilter) -> listing.LetterFilter:
    if len(message.event_ids) > limits.BATCH_OPERATIONS:
        raise Invalid(f"filter.event_ids has more than the limit of {limits.BATCH_OPERATIONS:,}")
    event_ids = frozenset(message.event_ids)
    return listing.LetterFilter(event_ids, message.timer_id, message.callback, message.id_prefix)


def _id(timer: Timer) -> str:
    return timer.id


def _size(asked: int) -> int:
    return min(asked or _DEFAULT_PAGE, _LARGEST_PAGE)


def _cut(
    call: Call, found: list[tuple[Cursor, Shown]], size: int, with_payload: bool
) -> tuple[list[Shown], str]:
    """As many as fit on a page, and the token for the rest."""
    page: list[Shown] = []
    weight = 0
    for pair in found[:size]:
        cursor: Cursor = pair[0]
        shown = pair[1]
        page.append(shown)
        weight += shown.weight - (0 if with_payload else len(shown.payload))
        if len(page) < len(found) and (len(page) == size or weight > _PAGE_WEIGHT):
            token = msgspec.msgpack.encode((call.engine.context.startup, *cursor))
            return page, base64.urlsafe_b64encode(token).decode()
    return page, ""


def _read_token(call: Call, token: str) -> Cursor:
    if not token:
        return listing.START
    try:
        data = base64.urlsafe_b64decode(token.encode())
        startup, number, key = msgspec.msgpack.decode(data, type=tuple[str, int, str])
    except (binascii.Error, ValueError):
        raise Invalid("page_token is not one that timerd gave") from None
    if startup != call.engine.context.startup:
        raise Refusal(Code.ABORTED, "page_token is from before a restart; list from the start")
    return number, key
