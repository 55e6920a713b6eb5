"""Runs handlers on a feed's events until told to stop, then lets those that run finish."""

import asyncio
import contextlib
import contextvars
import inspect
import signal
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypedDict, Unpack

from timerd_client._event import Event
from timerd_client._feed import MAX_HOLD_SECONDS, SIGNAL_SECONDS, Feed, Flag, terms
from timerd_client._pipeline import log
from timerd_client._session import Session, consuming
from timerd_client._subscription import AsyncFeed
from timerd_client.errors import InvalidArgument, TimerdError
from timerd_client.values import Duration

Handlers = Mapping[str, Callable[[Event], object]]

_stopped_by_signal: list[Feed] = []


class ConsumeOptions(TypedDict, total=False):
    max_in_flight: int | None
    ack_timeout: Duration | None
    max_hold: Duration
    stop: Flag | None
    signals: bool


def consume(
    session: Session, handlers: Handlers, concurrency: int, **options: Unpack[ConsumeOptions]
) -> None:
    with _feed(session, handlers, concurrency, **options) as feed:
        if any(map(inspect.iscoroutinefunction, handlers.values())):
            asyncio.run(_dispatch(feed, handlers, concurrency))
        else:
            _run_threads(feed, handlers, concurrency)
    _finish(session, feed)


async def consume_async(
    session: Session, handlers: Handlers, concurrency: int, **options: Unpack[ConsumeOptions]
) -> None:
    with _feed(session, handlers, concurrency, **options) as feed:
        await _dispatch(feed, handlers, concurrency)
    await asyncio.to_thread(_finish, session, feed)


@contextlib.contextmanager
def _feed(
    session: Session,
    handlers: Handlers,
    concurrency: int,
    *,
    max_in_flight: int | None = None,
    ack_timeout: Duration | None = None,
    max_hold: Duration = MAX_HOLD_SECONDS,
    stop: Flag | None = None,
    signals: bool = True,
) -> Iterator[Feed]:
    if not (isinstance(handlers, Mapping) and handlers and all(map(callable, handlers.values()))):
        raise InvalidArgument("handlers must map one or more callback names to functions")
    if type(concurrency) is not int or concurrency < 1:
        raise InvalidArgument("concurrency must be a whole number, at least 1")
    # A few spare events hide the round trip. More would wait here while other workers idle.
    usual = concurrency + (concurrency + 1) // 2
    feed = session.subscribe(terms(list(handlers), (), max_in_flight, ack_timeout, max_hold, usual))
    feed.stop_when = stop
    consumed = feed.consumed = threading.Event()
    outer = consuming.get()
    consuming.set(session)
    try:
        with _stop_on_signals(feed) if signals else contextlib.nullcontext():
            yield feed
    finally:
        feed.stop()
        consumed.set()
        consuming.set(outer)
    if feed.error:
        raise feed.error


def _finish(session: Session, feed: Feed) -> None:
    feed.leave()
    session.pipeline.flush_acks(session.connection.timeout)
    if feed.error:
        raise feed.error


@contextlib.contextmanager
def _stop_on_signals(feed: Feed) -> Iterator[None]:
    """Takes over only signals that the program does not handle itself, and each only once."""
    taken: dict[signal.Signals, Any] = {}

    def give_back() -> None:
        while taken:
            number, handler = taken.popitem()
            if signal.getsignal(number) is stop_all:
                signal.signal(number, handler)

    def stop_all(*_: object) -> None:
        give_back()
        for each in list(_stopped_by_signal):
            each.stop()

    _stopped_by_signal.append(feed)
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                taken[number] = signal.signal(number, stop_all)
    try:
        yield
    finally:
        _stopped_by_signal.remove(feed)
        give_back()


def _wanted(feed: Feed) -> bool:
    if feed.stop_when is not None and feed.stop_when.is_set():
        feed.stop()
    return not feed.stopping


def _run_threads(feed: Feed, handlers: Handlers, concurrency: int) -> None:
    ends: list[Future[None]] = []

    def work(end: Future[None]) -> None:
        try:
            _work(feed, handlers)
        except BaseException as error:  # such as a handler's sys.exit()
            feed.stop()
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
        feed.stop()
        wait(ends)
    for end in ends:
        end.result()


def _work(feed: Feed, handlers: Handlers) -> None:
    while _wanted(feed) and (event := feed.take(None)) is not None:
        try:
            with event:
                result = handlers[event.callback](event)
                if result is not None and inspect.isawaitable(result):
                    asyncio.run(_awaited(result))
        except Exception:
            _log_failure(event)


async def _awaited(result: Awaitable[object]) -> None:
    await result


def _log_failure(event: Event) -> None:
    log.exception("the handler failed on %r", event)


async def _dispatch(feed: Feed, handlers: Handlers, concurrency: int) -> None:
    source = AsyncFeed(feed)
    threads = ThreadPoolExecutor(concurrency, "timerd-handler")
    on_loop = {name for name, handler in handlers.items() if inspect.iscoroutinefunction(handler)}
    turn = asyncio.Lock()  # one idle worker waits for the feed, so that an event wakes only it

    async def work() -> None:
        while _wanted(feed):
            if (event := source.take_nowait()) is None:
                async with turn:
                    with contextlib.suppress(TimerdError):  # the caller raises `feed.error`
                        event = await source.take(None)
                if event is None:
                    return
            try:
                with event:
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
        return source.loop.run_in_executor(threads, run, handlers[name], event)

    workers = [asyncio.create_task(work()) for _ in range(concurrency)]
    try:
        await asyncio.wait(workers, return_when=asyncio.FIRST_EXCEPTION)
    finally:
        # The first cancellation lets the handlers finish. A second one reaches them.
        feed.stop()
        try:
            await asyncio.gather(*workers)
        finally:
            threads.shutdown(wait=False)
