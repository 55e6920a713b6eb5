"""The calls that read timers and counts, and change nothing."""

from contextlib import suppress
from functools import partial

from timerd.api import paging
from timerd.api.call import Call
from timerd.api.handlers import history
from timerd.api.handlers.filters import with_terms
from timerd.api.handlers.summaries import add_summaries
from timerd.api.wire import options, times, views
from timerd.common.errors import ApiError, Code, InvalidArgument
from timerd.common.event_loop import yield_to_loop
from timerd.common.quantum import Quantum
from timerd.common.units import NEVER, SECOND
from timerd.model.counters import BOUNDS_US
from timerd.model.filters import BY_DEADLINE, BY_ID, TimerFilter
from timerd.model.timer import State, Timer
from timerd.recurrence import cron_syntax
from timerd_client.v1 import timers_pb2 as pb

_NEXT_RUNS = 5


async def get(call: Call, request: pb.GetRequest) -> pb.GetResponse:
    await call.namespace.run_sliced(call.engine.load([request.id]))
    try:
        timer = call.engine.get(request.id)
    except ApiError as error:
        if error.code is Code.NOT_FOUND and (ending := await history.ending_of(call, request.id)):
            raise ApiError(error.code, f"no timer has the id {request.id!r}: {ending}") from None
        raise
    view = views.show_timer(timer, call.engine, call.now_us, True, request.explain)
    response = pb.GetResponse(timer=view)
    for deadline_us in await _next_runs(timer, call.now_us) if request.explain else ():
        times.set_us(response.next_runs.add(), deadline_us)
    return response


async def _next_runs(timer: Timer, now_us: int) -> list[int]:
    series, rule = timer.series, timer.options.recurrence
    if not (series and rule) or series.fault or (next_us := series.next_us) is None:
        return []
    anchor_us, left = series.anchor_us, rule.max_runs - series.runs if rule.max_runs else NEVER
    if rule.gap_us:  # the later ones depend on when this one ends
        return [next_us] if next_us > now_us else []
    deadline_us: int | None = next_us
    if overdue := series.overdue(rule, now_us):
        deadline_us, left = rule.after(overdue.deadline_us, anchor_us), left - 1 - overdue.missed
    runs: list[int] = []
    while deadline_us is not None and len(runs) < min(left, _NEXT_RUNS):
        runs.append(deadline_us)
        await yield_to_loop()
        deadline_us = rule.after(deadline_us, anchor_us)
    return runs


async def list_timers(call: Call, request: pb.ListRequest) -> pb.ListResponse:
    if request.state not in pb.TimerState.values():
        raise InvalidArgument("state is not a TimerState")
    state = State(request.state) if request.state else None
    range_us = times.range_us(request, "deadline_from", "deadline_before")
    wanted = TimerFilter(request.callback, request.id_prefix, state, *range_us, call.now_us)
    wanted = with_terms(wanted, request)
    order = BY_ID if request.id_prefix and not request.soonest_first else BY_DEADLINE
    size = paging.page_size(request.page_size)
    after = paging.read_token(request.page_token, order.key_type)
    show = partial(
        views.show_timer,
        engine=call.engine,
        now_us=call.now_us,
        with_payload=not request.omit_payloads,
        explain=request.explain,
    )
    scan = call.engine.scan_timers(wanted, order, after, size + 1)
    page, token = await call.namespace.run_sliced(paging.page(scan, size, show))
    if request.explain:
        await _name_blockers(call, [view for view in page if view.blocked_by])
    return pb.ListResponse(timers=page, next_page_token=token)


async def _name_blockers(call: Call, blocked: list[pb.Timer]) -> None:
    """A retried run is stored under an id of its own, which would mean nothing to a reader."""
    for blocker in {view.blocked_by for view in blocked}:
        await call.namespace.run_sliced(call.engine.load([blocker]))
        with suppress(ApiError):
            name = call.engine.get(blocker).public_id
            for view in blocked:
                if view.blocked_by == blocker:
                    view.blocked_by = name


async def stats(call: Call, request: pb.StatsRequest) -> pb.StatsResponse:
    counters, gauges = call.engine.counters, call.engine.gauges()
    budget = call.server.namespaces.shared.budget
    counts = zip(*(histogram.counts for histogram in counters.lateness.values()), strict=True)
    response = pb.StatsResponse(
        timers=gauges.timers,
        series=gauges.series,
        in_flight=gauges.in_flight,
        paused=gauges.paused,
        dead_letters=gauges.dead_letters,
        subscribers=gauges.subscribers,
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
        store_bytes=call.server.namespaces.store_bytes,
        disk_room_bytes=call.server.namespaces.disk_room_bytes,
    )
    times.set_us(response.now, call.now_us)
    if request.summaries:
        await add_summaries(call, request, response)
    return response


async def preview(call: Call, request: pb.PreviewRequest) -> pb.PreviewResponse:
    if request.count > paging.LARGEST_PAGE:
        raise InvalidArgument(f"count is {request.count:,}; the limit is {paging.LARGEST_PAGE:,}")
    await yield_to_loop()
    rule = options.read_recurrence(request)
    given = request.HasField("start")
    start_us = options.read_instant(request.start, "start") if given else call.now_us
    cron_syntax.refuse_ambiguous(rule.cron)
    rule.check_anchor(start_us)
    # With a DTSTART, the start only says from when on runs are listed.
    own_us = start_us if given and rule.rrule and not rule.has_start else None
    anchor_us = rule.anchor(start_us, own_us)
    earliest_us = start_us + rule.offset_us if given else start_us
    deadline_us = rule.first(start_us, own_us, earliest_us)
    response = pb.PreviewResponse(description=rule.describe(anchor_us), timezone=rule.timezone)
    quantum = Quantum()
    while deadline_us is not None and len(response.deadlines) < (request.count or 10):
        if quantum.spent:
            await yield_to_loop()
            quantum = Quantum()
        times.set_us(response.deadlines.add(), deadline_us)
        deadline_us = rule.after(deadline_us, anchor_us)
    return response
