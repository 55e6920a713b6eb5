"""Carries a SendQueue over a Pipeline stream, for callers in threads and on event loops alike.

gRPC's own thread runs `_requests` and writes. One thread of ours connects and reads, but for a
lone synchronous caller, who saves a hand-off by reading the reply itself. Nothing here depends
on the caller's thread or loop, so a slow handler holds back no ack.
"""

import contextlib
import logging
import sys
import threading
import time
from asyncio import AbstractEventLoop, Future, get_running_loop
from collections.abc import Callable, Iterator, Sequence
from queue import Empty, SimpleQueue
from typing import Any, Final, Literal, Self, TypeVar

import grpc

from timerd_client._batch import Batch, Waiter
from timerd_client._connection import Connection, backoffs
from timerd_client._rows import Row
from timerd_client._send_queue import SendQueue
from timerd_client._threads import fault, prepare_green_threads, spawn
from timerd_client.errors import (
    ClientClosed,
    PermissionDenied,
    TimerdError,
    Unavailable,
    from_status,
)
from timerd_client.v1 import timers_pb2 as pb

T = TypeVar("T")
log = logging.getLogger("timerd_client")

_METHOD = "/timerd.v1.TimerService/Pipeline"
_LINGER_SECONDS = 0.004  # under load, acks gather this long unless a window runs low
_IMMEDIATE_SENDS = 32
_FLUSH_ACKS_SECONDS = 2.0
_NO_LIMIT = sys.maxsize
_WAKE: Final = "wake"  # has the sender look into the queue. Not b"", which is a message


class ThreadWaiter(SimpleQueue[Any]):
    """Where a blocking call waits for its result."""

    abandoned = False

    def cancelled(self) -> bool:
        return self.abandoned


class _PipelineStream:
    """One Pipeline call, and the queues that drive its sending and reading threads."""

    def __init__(
        self, connection: Connection, address: str, requests: Callable[[Self], Iterator[bytes]]
    ) -> None:
        def start(channel: grpc.Channel) -> object:
            method: Any = channel.stream_stream(_METHOD)
            return method(self.call.fork_safe(requests(self)), metadata=connection.metadata())

        self.address = address
        self.to_send: SimpleQueue[bytes | Literal["wake"] | None] = SimpleQueue()
        self.to_read: SimpleQueue[bool] = SimpleQueue()
        self.reading = threading.Lock()
        self.last_error = "the connection was lost"
        self.served = False  # it has carried a call
        self.call = connection.stream(address, start)


class Pipeline:
    """Sends schedules, cancels and acks in batches, reconnects, and gives callers their results."""

    def __init__(
        self,
        connection: Connection,
        on_start: Callable[[], None],
        on_fault: Callable[[TimerdError], None],
    ) -> None:
        self._connection = connection
        self._on_start = on_start
        self._on_fault = on_fault
        self._ack_batch_size = _NO_LIMIT
        self.reset()

    def reset(self) -> None:
        """Starts again with no thread and nothing queued."""
        self._lock = threading.Lock()
        self._finished = threading.Condition(self._lock)
        self._flush_waiters = 0
        self._queue = SendQueue()
        self._receipts = self._queue.receipts
        self._wake_at = 0  # the number of plain acks at which the sender must be told
        self._stream: _PipelineStream | None = None
        self._opening: _PipelineStream | None = None
        self._stream_requests: SimpleQueue[None] = SimpleQueue()
        self._unstarted = [True]
        self._closed = False

    def call(self, row: Row, namespace: str) -> Any:
        """Queues a row, waits for its result, and returns or raises that."""
        prepare_green_threads()  # this thread may be about to wait inside gRPC
        waiter = ThreadWaiter()
        queue = self._queue
        data = None
        try:
            with self._lock:
                if self._closed:
                    self._check_open()
                stream, alone, now = self._stream, queue.empty, time.monotonic()
                wake_sender = queue.add_call(row, waiter, None, now, namespace)
                if alone and stream is not None and stream.reading.acquire(blocking=False):
                    data = queue.take(now, self._connection.timeout)
                    if data is None:  # the stream has no room left
                        stream.reading.release()
                    else:
                        stream.to_send.put(data)
            if data is not None and stream is not None:
                self._read(stream)
            elif wake_sender:
                self.wake()
            result = waiter.get()
        except BaseException:  # such as Ctrl-C
            waiter.abandoned = True
            if data is not None and stream is not None:
                stream.call.cancel()  # a read may be half done
            raise
        if isinstance(result, TimerdError):
            raise result
        return result

    def submit(self, row: Row, namespace: str) -> Future[T]:
        """Queues a row from an event loop."""
        loop = get_running_loop()
        future = loop.create_future()
        with self._lock:
            if self._closed:
                self._check_open()
            wake_sender = self._queue.add_call(row, future, loop, time.monotonic(), namespace)
        if wake_sender:
            self.wake()
        return future

    def submit_batch(self, batch: Batch, waiter: Waiter, loop: AbstractEventLoop | None) -> None:
        """Queues a whole batch. The waiter is given it back, with its response or error."""
        batch.seal()
        with self._lock:
            self._check_open()
            self._queue.add_batch(batch, waiter, loop, time.monotonic())
        self.wake()

    def ack(self, receipt: str) -> None:
        """Queues a plain ack, without taking the lock."""
        receipts = self._receipts
        receipts.append(receipt)
        if len(receipts) >= self._wake_at:
            self._check_open()
            self._wake_at = _NO_LIMIT
            self.wake()

    def answer(self, request: pb.AckRequest) -> None:
        """Queues any other answer to events."""
        with self._lock:
            self._check_open()
            self._queue.add_ack(request, time.monotonic())
        self.wake()

    def limit_ack_batch(self, size: int) -> None:
        """Has acks sent without lingering once `size` of them are queued."""
        self._ack_batch_size = min(self._ack_batch_size, size)

    def wake(self) -> None:
        """Wakes the sender, or has a stream opened if there is none."""
        if (stream := self._stream) is not None:
            stream.to_send.put(_WAKE)
            return
        self._stream_requests.put(None)
        with contextlib.suppress(IndexError):
            self._unstarted.pop()  # succeeds for one thread only
            spawn("pipeline", self._run, self._on_thread_failure)

    def flush(self, timeout: float) -> None:
        """Waits until all that is queued has been answered or given up."""
        if not self._queue.empty:
            self._wait(lambda: self._queue.empty, timeout)

    def flush_acks(self, timeout: float = _FLUSH_ACKS_SECONDS) -> None:
        """Waits for the answers to events that were queued so far, so that a call sees them."""
        if self._queue.empty:
            return
        with self._lock:
            last = self._queue.last_with_acks(time.monotonic())
        if last is not None:
            self._wait(lambda: last.response is not None or last.error is not None, timeout)

    def tick(self, now: float) -> None:
        """Ends the calls whose time has run out."""
        timeout = self._connection.timeout
        with self._lock:
            stream = self._stream
            if stream is not None and self._queue.overdue(now, timeout):
                stream.last_error = f"no reply within {timeout:g} s"
                stream.call.cancel()
            expired = self._queue.expire(now, timeout)
            waiting = bool(self._queue.queued)
        if expired and (opening := self._opening) is not None:
            opening.call.cancel()
        for batch in expired:
            self._finish(batch, self._connection.unavailable(sent=batch.first_sent is not None))
        if waiting:
            self.wake()

    def close(self) -> None:
        with self._lock:
            self._closed = True
        self._stream_requests.put(None)
        self.fail_all(ClientClosed("the client was closed before the daemon answered"))

    def fail_all(self, error: TimerdError) -> None:
        """Ends the stream, and every call that waits. A later call opens a new stream."""
        with self._lock:
            stream, self._stream = self._stream, None
            self._wake_at = 0
            now = time.monotonic()
            self._queue.requeue(now)
            batches = self._queue.expire(now, timeout=0)
        for batch in batches:
            self._finish(batch, error)
        if stream is not None:
            stream.to_read.put(False)
            stream.call.cancel()

    def _on_thread_failure(self, error: TimerdError) -> None:
        self._unstarted.append(True)  # the next call starts another thread
        self._on_fault(error)

    def _wait(self, done: Callable[[], bool], timeout: float) -> None:
        self.wake()
        with self._lock:
            self._flush_waiters += 1
            self._finished.wait_for(done, timeout)
            self._flush_waiters -= 1

    def _check_open(self) -> None:
        if self._closed:
            raise ClientClosed("the client is closed")

    def _run(self) -> None:
        self._on_start()
        waits = backoffs()
        while not self._closed:
            while not self._stream_requests.empty():
                self._stream_requests.get()
            address, stream = self._connection.address, None
            try:
                stream = _PipelineStream(self._connection, address, self._requests)
                if not self._open(stream):
                    continue
                while stream.to_read.get():
                    stream.reading.acquire()
                    self._read(stream)
                with self._lock:
                    if self._queue.at_byte_limit and not self._queue.in_flight:
                        continue
                self._connection.record_failure(address, stream.last_error)
            except Unavailable as error:
                self._connection.record_failure(address, str(error))
                if self._connection.should_fail_fast:
                    self.fail_all(self._connection.unavailable())
            except TimerdError as error:
                self.fail_all(error)
            finally:
                self._end(stream)
            if stream is not None and stream.served:
                waits = backoffs()
            if not self._queue.empty:
                time.sleep(next(waits))
            elif not self._closed:
                self._stream_requests.get()

    def _open(self, stream: _PipelineStream) -> bool:
        """Opens a stream with an empty message, so that no call is risked on a dead one."""
        self._opening = stream
        try:
            if next(stream.call.responses, None) is None:
                raise Unavailable(stream.last_error)
        finally:
            self._opening = None
        self._connection.record_success()
        if self._connection.follow_owner(stream.address, stream.call):
            return False
        stream.call.when_ended(lambda: stream.to_read.put(False))
        with self._lock:
            self._check_open()
            self._stream = stream
        stream.to_send.put(_WAKE)
        return True

    def _end(self, stream: _PipelineStream | None) -> None:
        with self._lock:
            self._stream = None
            self._wake_at = 0
            self._queue.requeue(time.monotonic())
        if stream is not None:
            stream.to_send.put(None)
            stream.call.cancel()

    def _requests(self, stream: _PipelineStream) -> Iterator[bytes]:
        yield b""
        try:
            yield from self._messages(stream)
        except Exception as error:  # gRPC's thread would only log it
            self._on_fault(fault(error))

    def _messages(self, stream: _PipelineStream) -> Iterator[bytes]:
        linger = None
        immediate = 0  # sends that are still to go without lingering
        while True:
            try:
                data = stream.to_send.get(timeout=linger)
            except Empty:
                data = _WAKE
                if len(self._receipts) == 1:  # the next event may be waiting for this very ack
                    immediate = _IMMEDIATE_SENDS
            if data is None:
                return
            if isinstance(data, bytes):
                yield data
                continue
            with self._lock:
                if self._stream is not stream:
                    return
                immediate = max(0, immediate - 1)
                linger = _LINGER_SECONDS if self._receipts and not immediate else None
                self._wake_at = self._ack_batch_size if linger else 0
                data = self._queue.take(time.monotonic(), self._connection.timeout)
                if data is not None:
                    stream.to_send.put(data)  # behind a lone caller's, which was taken first
                    stream.to_read.put(True)
                    if self._queue.queued:
                        stream.to_send.put(_WAKE)
                elif self._queue.needs_new_stream:
                    stream.to_read.put(False)

    def _read(self, stream: _PipelineStream) -> None:
        """Reads one reply and completes its batch. Releases the caller's `stream.reading`."""
        queue = self._queue
        try:
            response: pb.PipelineResponse | None = None
            error: TimerdError | None = None
            try:
                response = pb.PipelineResponse.FromString(next(stream.call.responses))
                if response.HasField("error"):
                    error = from_status(response.error.code, response.error.message)
            except PermissionDenied as denial:
                # The token has lost the oldest message's namespace since the stream opened.
                error = denial.with_traceback(None)
            with self._lock:
                if self._stream is not stream:
                    return
                batch = None
                if isinstance(error, Unavailable):
                    stream.last_error = str(error)
                    queue.mark_refused()
                else:
                    batch = queue.in_flight.popleft()
                    batch.response = response
                    stream.served = stream.served or bool(batch.rows)
                    if batch.rows and isinstance(error, PermissionDenied):
                        queue.rescue_acks(batch, time.monotonic())
                        stream.to_send.put(_WAKE)
                if response is None or queue.needs_new_stream:
                    stream.to_read.put(False)
                elif queue.queued:
                    stream.to_send.put(_WAKE)
        except (TimerdError, StopIteration):
            stream.to_read.put(False)  # the next stream's opening tells a refusal from a loss
            return
        except Exception as cause:
            self._on_fault(fault(cause))
            return
        finally:
            stream.reading.release()
        if batch is not None:
            self._finish(batch, error)

    def _finish(self, batch: Batch, error: TimerdError | None) -> None:
        batch.error = error
        if batch.waiters:
            results: Sequence[object]
            try:
                results = [batch] if batch.bulk else batch.results()
            except Exception as cause:  # the batch has left the queue, so no one else ends it
                results = [fault(cause) for _ in batch.waiters]
            if batch.loop is None:
                for waiter, result in zip(batch.waiters, results, strict=True):
                    waiter.put(result)
            else:
                with contextlib.suppress(RuntimeError):  # the loop has closed
                    batch.loop.call_soon_threadsafe(_resolve, batch.waiters, results)
        if batch.receipts or batch.acks:
            for reason in [error] if error else batch.ack_errors():
                log.warning("an answer to events was lost, so they may come again: %s", reason)
        if self._flush_waiters:
            with self._lock:
                self._finished.notify_all()


def _resolve(futures: Sequence[Future[Any]], results: Sequence[object]) -> None:
    for future, result in zip(futures, results, strict=True):
        if future.cancelled():
            continue
        if isinstance(result, TimerdError):
            future.set_exception(result)
        else:
            future.set_result(result)
