"""`consume`: runs handlers on events, in threads or tasks, and shuts down gracefully."""

import asyncio
import contextlib
import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypedDict, Unpack

from timerd_client import _tracing
from timerd_client._event import Event
from timerd_client._pipeline import log
from timerd_client._session import Session, consuming
from timerd_client._signals import on_stop_signal
from timerd_client._subscriber import (
    MAX_HOLD_SECONDS,
    SIGNAL_SECONDS,
    Flag,
    Namespaces,
    Subscriber,
    View,
    subscribe_options,
)
from timerd_client._subscription import AsyncReader
from timerd_client.errors import InvalidArgument, TimerdError
from timerd_client.values import Duration

Handlers = Mapping[str, Callable[[Event], object]]


class ConsumeOptions(TypedDict, total=False):
    """The keyword options of `Client.consume`."""

    namespaces: Namespaces | None
    max_in_flight: int | None
    ack_timeout: Duration | None
    max_hold: Duration
    stop: Flag | None
    signals: bool


def consume(
    session: Session,
    view: View | None,
    handlers: Handlers,
    concurrency: int,
    **options: Unpack[ConsumeOptions],
) -> None:
    with _subscribed(session, view, handlers, concurrency, **options) as subscriber:
        if any(map(inspect.iscoroutinefunction, handlers.values())):
            asyncio.run(_dispatch(subscriber, handlers, concurrency))
        else:
            _run_threads(subscriber, handlers, concurrency)
    _finish(session, subscriber)


async def consume_async(
    session: Session,
    view: View | None,
    handlers: Handlers,
    concurrency: int,
    **options: Unpack[ConsumeOptions],
) -> None:
    with _subscribed(session, view, handlers, concurrency, **options) as subscriber:
        await _dispatch(subscriber, handlers, concurrency)
    await asyncio.to_thread(_finish, session, subscriber)


@contextlib.contextmanager
def _subscribed(
    session: Session,
    view: View | None,
    handlers: Handlers,
    concurrency: int,
    *,
    namespaces: Namespaces | None = None,
    max_in_flight: int | None = None,
    ack_timeout: Duration | None = None,
    max_hold: Duration = MAX_HOLD_SECONDS,
    stop: Flag | None = None,
    signals: bool = True,
) -> Iterator[Subscriber]:
    check_handlers(handlers)
    if type(concurrency) is not int or concurrency < 1:
        raise InvalidArgument("concurrency must be a whole number, at least 1")
    # A few spare events hide the round trip. More would wait here while other workers idle.
    initial = concurrency + (concurrency + 1) // 2
    options = subscribe_options(
        view, list(handlers), (), namespaces, max_in_flight, ack_timeout, max_hold, initial
    )
    handlers_done = threading.Event()
    subscriber = session.subscribe(options._replace(stop_flag=stop, handlers_done=handlers_done))
    outer = consuming.get()
    consuming.set(session)
    try:
        with on_stop_signal(subscriber.stop) if signals else contextlib.nullcontext():
            yield subscriber
    finally:
        subscriber.stop()
        handlers_done.set()
        consuming.set(outer)
    if subscriber.error:
        raise subscriber.error


def check_handlers(handlers: Handlers) -> None:
    if not (isinstance(handlers, Mapping) and handlers and all(map(callable, handlers.values()))):
        raise InvalidArgument("handlers must map one or more callback names to functions")


def _finish(session: Session, subscriber: Subscriber) -> None:
    subscriber.drain()
    session.pipeline.flush_acks(session.connection.timeout)
    if subscriber.error:
        raise subscriber.error


def _run_threads(subscriber: Subscriber, handlers: Handlers, concurrency: int) -> None:
    ends: list[Future[None]] = []

    def work(end: Future[None]) -> None:
        try:
            _work(subscriber, handlers)
        except BaseException as error:  # such as a handler's sys.exit()
            subscriber.stop()
            end.set_exception(error)
        else:
            end.set_result(None)

    try:
        for _ in range(concurrency):
            # Not a pool's threads: the interpreter waits for those at exit, and would for ever.
            run, end = contextvars.copy_context().run, Future[None]()
            threading.Thread(
                target=run, args=(work, end), name="timerd-handler", daemon=True
            ).start()
            ends.append(end)
        while wait(ends, SIGNAL_SECONDS).not_done:
            pass
    finally:
        subscriber.stop()
        wait(ends)
    for end in ends:
        end.result()


def _work(subscriber: Subscriber, handlers: Handlers) -> None:
    traced = _tracing.is_set_up()
    while subscriber.should_continue() and (event := subscriber.take(None)) is not None:
        try:
            with event.traced() if traced else event:
                result = handlers[event.callback](event)
                if result is not None and inspect.isawaitable(result):
                    asyncio.run(awaited(result))
        except Exception:
            _log_failure(event)


async def awaited(result: Awaitable[object]) -> None:
    await result


def _log_failure(event: Event) -> None:
    log.exception("the handler failed on %r", event)


async def _dispatch(subscriber: Subscriber, handlers: Handlers, concurrency: int) -> None:
    """Runs the handlers from tasks: coroutine functions on the loop, and the others in threads."""
    reader, loop = AsyncReader(subscriber), asyncio.get_running_loop()
    threads = ThreadPoolExecutor(concurrency, "timerd-handler")
    on_loop = {name for name, handler in handlers.items() if inspect.iscoroutinefunction(handler)}
    waiting = asyncio.Lock()  # one idle worker waits for an event, so that it wakes only one
    traced = _tracing.is_set_up()

    async def work() -> None:
        while subscriber.should_continue():
            if (event := reader.take_nowait()) is None:
                async with waiting:
                    try:
                        event = await reader.take(None)
                    except TimerdError:  # the caller raises `subscriber.error`
                        return
                if event is None:
                    return
            try:
                with event.traced() if traced else event:
                    result = await call(event)
                    if result is not None and inspect.isawaitable(result):
                        await result
            except (Exception, asyncio.CancelledError):
                if (task := asyncio.current_task()) and task.cancelling():
                    raise
                _log_failure(event)

    def call(event: Event) -> Any:
        name = event.callback
        if name in on_loop:
            return handlers[name](event)
        run = contextvars.copy_context().run
        return loop.run_in_executor(threads, run, handlers[name], event)

    workers = [asyncio.create_task(work()) for _ in range(concurrency)]
    try:
        await asyncio.wait(workers, return_when=asyncio.FIRST_EXCEPTION)
    finally:
        # The first cancellation lets the handlers finish. A second one reaches them.
        subscriber.stop()
        try:
            await asyncio.gather(*workers)
        finally:
            threads.shutdown(wait=False)
