"""Calls that steer timers, callbacks, dead letters, secrets and the manual clock."""

from collections import Counter
from collections.abc import Callable, Generator

from timerd.api.call import Call
from timerd.api.handlers.looking import letter_filter
from timerd.api.wire import definitions, times, views
from timerd.common import limits
from timerd.common.errors import ApiError, Code, InvalidArgument
from timerd.core import queries
from timerd.core.callbacks import DEFAULT_OVERLAP_US
from timerd.core.commands import Cancelled
from timerd.core.journal.records import DeadLetter
from timerd.delivery.signatures import check_secret
from timerd.runtime.clock import ManualClock
from timerd.timing.deadline_queue import SLICE
from timerd_client.v1 import timers_pb2 as pb


def pause(call: Call, request: pb.PauseRequest) -> pb.PauseResponse:
    _set_paused(call, request, True)
    return pb.PauseResponse()


def resume(call: Call, request: pb.ResumeRequest) -> pb.ResumeResponse:
    _set_paused(call, request, False)
    return pb.ResumeResponse()


def run_now(call: Call, request: pb.RunNowRequest) -> pb.RunNowResponse:
    call.engine.scheduling.run_now(request.id)
    return pb.RunNowResponse()


def drain(call: Call, request: pb.DrainRequest) -> pb.DrainResponse:
    subscriber = call.engine.drain(request.subscription_id)
    call.namespace.end_when_idle(subscriber, None)
    return pb.DrainResponse(in_flight=subscriber.in_flight)


async def cancel_many(call: Call, request: pb.CancelManyRequest) -> pb.CancelManyResponse:
    if not (request.callback or request.id_prefix):
        raise InvalidArgument("callback or id_prefix is required")
    engine = call.engine
    wanted = queries.TimerFilter(request.callback, request.id_prefix)
    outcomes: Counter[int] = Counter()

    def work() -> Generator[None, None, None]:
        for timers in queries.matches(engine.timers.table, wanted.select, 4 * SLICE):
            outcomes.update(map(engine.scheduling.cancel_outcome, timers))
            if not request.dry_run:
                engine.scheduling.cancel([timer.id for timer in timers], with_displaced=False)
            yield

    await call.namespace.finish(work())
    return pb.CancelManyResponse(
        cancelled=outcomes[Cancelled.CANCELLED], too_late=outcomes[Cancelled.TOO_LATE]
    )


def register_callback(
    call: Call, request: pb.RegisterCallbackRequest
) -> pb.RegisterCallbackResponse:
    callback = definitions.read_callback(request, call.server.policy, call.namespace.name)
    call.engine.callbacks.register(callback)
    response = pb.RegisterCallbackResponse()
    views.show_queue(response.callback, call.engine.queues.get(callback.name), call.now_us)
    return response


def remove_callback(call: Call, request: pb.RemoveCallbackRequest) -> pb.RemoveCallbackResponse:
    call.engine.callbacks.remove(limits.check_callback(request.name, "name"))
    return pb.RemoveCallbackResponse()


async def retry_dead_letters(
    call: Call, request: pb.RetryDeadLettersRequest
) -> pb.RetryDeadLettersResponse:
    count = await _each_dead_letter(call, request, call.engine.dead_letters.retry)
    return pb.RetryDeadLettersResponse(retried=count)


async def delete_dead_letters(
    call: Call, request: pb.DeleteDeadLettersRequest
) -> pb.DeleteDeadLettersResponse:
    count = await _each_dead_letter(call, request, call.engine.dead_letters.delete)
    return pb.DeleteDeadLettersResponse(deleted=count)


def get_secret(call: Call, request: pb.GetSecretRequest) -> pb.GetSecretResponse:
    if request.callback:
        call.engine.callbacks.registered(limits.check_callback(request.callback))
    response = pb.GetSecretResponse()
    secret = call.engine.callbacks.secret_for(request.callback)
    definitions.write_secret(response.secret, secret, call.now_us)
    return response


def rotate_secret(call: Call, request: pb.RotateSecretRequest) -> pb.RotateSecretResponse:
    if request.secret:
        check_secret(request.secret)
    given = request.HasField("overlap")
    overlap_us = times.duration_us(request, "overlap") if given else DEFAULT_OVERLAP_US
    name = request.callback and limits.check_callback(request.callback)
    secret = call.engine.callbacks.rotate(name, request.secret, overlap_us)
    response = pb.RotateSecretResponse()
    definitions.write_secret(response.secret, secret, call.now_us)
    return response


async def advance_clock(call: Call, request: pb.AdvanceClockRequest) -> pb.AdvanceClockResponse:
    namespaces = call.server.namespaces
    clock = namespaces.alarm.clock
    if not isinstance(clock, ManualClock):
        message = "this daemon runs on the real clock; start one with --manual-clock"
        raise ApiError(Code.FAILED_PRECONDITION, message)
    if not call.grant.everywhere:
        raise ApiError(Code.PERMISSION_DENIED, "the clock needs a token for all namespaces")
    by_us = times.duration_us(request, "by")
    if clock.now.wall_us + by_us + 2 * limits.HORIZON_US > limits.LATEST_US:
        raise InvalidArgument("by would take the clock too near the year 9999")
    clock.advance(by_us)
    for namespace in list(namespaces.served.values()):
        await namespace.settle()
    response = pb.AdvanceClockResponse()
    times.set_us(response.now, clock.now.wall_us)
    return response


def _set_paused(call: Call, request: pb.PauseRequest | pb.ResumeRequest, paused: bool) -> None:
    if bool(request.id) == bool(request.callback):
        raise InvalidArgument("give exactly one of id and callback")
    if request.id:
        call.engine.scheduling.set_paused(request.id, paused)
    else:
        call.engine.callbacks.set_paused(limits.check_callback(request.callback), paused)


async def _each_dead_letter(
    call: Call,
    request: pb.RetryDeadLettersRequest | pb.DeleteDeadLettersRequest,
    act: Callable[[DeadLetter], None],
) -> int:
    wanted = letter_filter(request.filter)
    if wanted == queries.LetterFilter() and not request.filter.all:
        raise InvalidArgument("filter needs event_ids, timer_id, callback, id_prefix or all")

    def work() -> Generator[None, None, int]:
        count, table = 0, call.engine.dead_letters.table
        for found in queries.matches_in_order(table, wanted.select, queries.letter_order, SLICE):
            letters = [letter for letter in found if table.get(letter.run.event_id) is letter]
            for letter in () if request.dry_run else letters:
                act(letter)
            count += len(letters)
            yield
        return count

    return await call.namespace.finish(work())
