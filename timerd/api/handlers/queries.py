"""The calls that read timers, history and counts, and change nothing."""

from timerd.api import paging
from timerd.api.call import Call
from timerd.api.replies import REPLY_BYTES
from timerd.api.wire import options, times, views
from timerd.common.errors import InvalidArgument
from timerd.common.units import KIB, NEVER, SECOND
from timerd.model.counters import BOUNDS_US
from timerd.model.filters import TimerFilter
from timerd.model.timer import State, Timer
from timerd.recurrence import cron_syntax
from timerd_client.v1 import timers_pb2 as pb

_HISTORY_BYTES = REPLY_BYTES - 64 * KIB  # more than a page, as it has no next one


def get(call: Call, request: pb.GetRequest) -> pb.GetResponse:
    return pb.GetResponse(timer=views.show_timer(call.engine.get(request.id), call.now_us, True))


async def list_timers(call: Call, request: pb.ListRequest) -> pb.ListResponse:
    if request.state not in pb.TimerState.values():
        raise InvalidArgument("state is not a TimerState")
    wanted = TimerFilter(
        request.callback,
        request.id_prefix,
        State(request.state) if request.state else None,
        times.to_us(request.deadline_from) if request.HasField("deadline_from") else -NEVER,
        times.to_us(request.deadline_before) if request.HasField("deadline_before") else NEVER,
        call.now_us,
    )
    size, cursor = paging.page_size(request.page_size), paging.read_token(call, request.page_token)

    def show(found: Timer) -> tuple[tuple[int, str], pb.Timer] | None:
        # The search took turns with other work, so each is looked up again.
        for timer in wanted.select(list(filter(None, call.engine.get_many([found.id])))):
            view = views.show_timer(timer, call.now_us, not request.omit_payloads)
            return (timer.deadline_us, timer.id), view
        return None

    search = call.engine.list_timers(wanted, cursor, size + 1, request.soonest_first)
    page, token = await call.namespace.run_sliced(paging.page(call, search, size, show))
    return pb.ListResponse(timers=page, next_page_token=token)


def stats(call: Call, request: pb.StatsRequest) -> pb.StatsResponse:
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
    )
    times.set_us(response.now, call.now_us)
    return response


async def history(call: Call, request: pb.HistoryRequest) -> pb.HistoryResponse:
    response = pb.HistoryResponse()
    times.set_us(response.reaches_back_to, call.engine.history_start_us())
    search = call.engine.history(request.id, request.callback, paging.page_size(request.limit))
    total = 0
    for found in await call.namespace.run_sliced(search):
        entry = views.show_history_entry(found)
        response.entries.append(entry)
        total += entry.ByteSize()
        if total > _HISTORY_BYTES:
            response.reaches_back_to.CopyFrom(entry.time)  # or the rest would seem not to exist
            break
    return response


def preview(call: Call, request: pb.PreviewRequest) -> pb.PreviewResponse:
    if request.count > paging.LARGEST_PAGE:
        raise InvalidArgument(f"count is {request.count:,}; the limit is {paging.LARGEST_PAGE:,}")
    rule = options.read_recurrence(request)
    given = request.HasField("start")
    start_us = options.read_instant(request.start, "start") if given else call.now_us
    response = pb.PreviewResponse(description=rule.describe(), timezone=rule.timezone)
    cron_syntax.refuse_ambiguous(rule.cron)
    rule.check_anchor(start_us)
    deadline_us = rule.first(start_us, None)
    while deadline_us is not None and len(response.deadlines) < (request.count or 10):
        times.set_us(response.deadlines.add(), deadline_us)
        deadline_us = rule.after(deadline_us, start_us)
    return response
