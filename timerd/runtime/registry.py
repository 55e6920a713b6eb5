"""The namespaces that this daemon serves: loads them, and drops those that are idle."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple, Protocol

import structlog

from timerd.common import limits
from timerd.common.errors import ApiError, Code, StartupError
from timerd.common.event_loop import yield_to_loop
from timerd.common.units import MIB, MINUTE, NEVER
from timerd.core.engine import SharedResources
from timerd.runtime.alarm import Alarm
from timerd.runtime.checkpointer import TAIL_BYTES, Checkpointer
from timerd.runtime.clock import Clock
from timerd.runtime.loader import Loader
from timerd.runtime.namespace import Namespace, Owner, SendWebhooks, unreadable
from timerd.store.base import Damaged, Store, StoreError, note_error
from timerd.store.committer import Committer
from timerd.store.tables import reader

# The disk must have this much room for acks and cancels, beside that for a checkpoint.
_RESERVE_BYTES = 16 * MIB
_TAIL_GROWTH = 16  # in the tables and their WAL, a journal can take this many times its size
_IDLE_FOR_US = 10 * MINUTE
# A checkpoint can free memory with no step, so a quiet namespace is looked at once in this many.
_QUIET_PASSES = 30

log = structlog.get_logger()


class WideStream(Protocol):
    """A subscription over many namespaces."""

    closed: asyncio.Event

    def cover(self, namespace: Namespace) -> None: ...

    def drain(self, error: ApiError | None) -> None: ...

    def end(self, error: ApiError | None) -> None: ...


class _Seen(NamedTuple):
    """What a namespace was like when it last changed."""

    since_us: int
    records_written: int
    size_bytes: int
    faulty_series: int


class NamespaceRegistry:
    """Namespaces by name, and the alarm, committer and checkpointer that they share.

    On a standalone daemon it is also their `Owner`.
    """

    def __init__(
        self,
        shared: SharedResources,
        clock: Clock,
        store: Store,
        send_webhooks: SendWebhooks,
        on_failing: Callable[[], None] = lambda: None,
    ) -> None:
        self.shared = shared
        self.served: dict[str, Namespace] = {}
        self.wide_streams: dict[str, WideStream] = {}  # by subscription id
        self.alarm = Alarm(clock, on_step=self.wake)
        self.committer = Committer(store, self._on_commits_failing)
        self.checkpointer = self._loader = None
        if store.tables:
            self.checkpointer = Checkpointer(
                store.tables, self.committer, shared, clock.now, self.served.values, on_failing
            )
            self._loader = Loader(self.committer, self.checkpointer, shared.budget)
        self.sending = False
        self.store_bytes = 0
        self.disk_room_bytes: int | None = None  # until new timers are refused, if that is known
        self._on_failing = on_failing
        self._send_webhooks = send_webhooks
        self._loading = asyncio.Lock()
        self._seen: dict[Namespace, _Seen] = {}
        self._passes = 0

    @property
    def failing(self) -> bool:
        """Whether the store cannot be written."""
        return self.committer.failing or bool(self.checkpointer and self.checkpointer.failing)

    @property
    def behind(self) -> bool:
        """Whether a change must await `throttle`."""
        return self.checkpointer is not None and self.checkpointer.pressure > 0.5

    async def throttle(self, bulk: bool) -> None:
        """Raises if the memory is full and the store cannot take any of it."""
        if self.checkpointer and self.behind and not await self.checkpointer.throttle(bulk=bulk):
            message = "the store cannot be written just now, and the memory is full"
            raise ApiError(Code.UNAVAILABLE, message)

    def held_before_us(self) -> int:
        return self.checkpointer.held_before_us() if self.checkpointer else -NEVER

    async def in_tables(self, *, idle_too: bool) -> list[str]:
        tables = self.committer.store.tables
        return await reader.namespaces(tables, idle_too=idle_too) if tables else []

    async def load_all(self) -> None:
        """Loads those that have something to do. The others wait until they are named."""
        store = self.committer.store
        name = ""
        try:
            for name in sorted({*await store.namespaces(), *await self.in_tables(idle_too=False)}):
                await self._load(name)
        except Damaged as error:
            where = f" in namespace {name!r}" if name else ""
            raise StartupError(f"the store is damaged{where}: {error}. {store.remedy()}") from None
        except StoreError as error:
            raise StartupError(f"the store cannot be read: {error}") from None

    async def get(self, name: str) -> Namespace:
        """A namespace needs no set-up: naming it makes it."""
        limits.check_namespace(name)
        async with self._loading:
            if name not in self.served:
                try:
                    if len(self.served) >= limits.NAMESPACES and not await self.drop_any():
                        message = f"a daemon takes {limits.NAMESPACES:,} namespaces that are in use"
                        raise ApiError(Code.RESOURCE_EXHAUSTED, message)
                    await self._load(name)
                except (StoreError, Damaged) as error:
                    raise unreadable(self.committer.store, name, error) from None
        return self.served[name]

    def new(self, name: str, owner: Owner) -> Namespace:
        """Makes an empty namespace to `load`. It is not served yet."""
        parts = self.shared, self.alarm, self.committer
        return Namespace(name, owner, *parts, self._send_webhooks, self)

    async def load(self, namespace: Namespace) -> None:
        """Raises `StoreError` or `Damaged`."""
        if self._loader:
            await self._loader.load(namespace)

    def serve(self, namespace: Namespace) -> None:
        """Adds a loaded namespace to `served`, and starts its engine."""
        self.served[namespace.name] = namespace
        namespace.enter().start()
        self._look_at(namespace)
        for stream in self.wide_streams.values():
            stream.cover(namespace)

    def end_wide_streams(self, error: ApiError) -> None:
        for stream in self.wide_streams.values():
            stream.end(error)

    def set_sending(self, sending: bool) -> None:
        self.sending = sending
        self.wake()

    def wake(self) -> None:
        for namespace in self.served.values():
            namespace.wake()

    async def watch_disk(self) -> None:
        """Stops taking new timers while there is still room to deal with those that are stored."""
        store = self.committer.store
        tail_limit = min(TAIL_BYTES, store.tail_limit)
        try:
            if (free := await store.free_bytes()) is not None:
                self.disk_room_bytes = max(free - _RESERVE_BYTES, 0)
                self.shared.budget.disk_low = free < _RESERVE_BYTES
                if free < _RESERVE_BYTES:
                    log.error("disk_low", free_bytes=max(free, 0))
                tail_limit = min(tail_limit, max(free, _RESERVE_BYTES) // _TAIL_GROWTH)
            if self.checkpointer:
                self.checkpointer.tail_limit = tail_limit
            self.store_bytes = await store.size_bytes()
        except StoreError as error:
            log.error("store_unreadable", error=str(error))

    async def maintain(self) -> None:
        """Frees the memory that namespaces no longer need, and drops those that are long idle."""
        if len(self._seen) > len(self.served):
            self._seen = {it: seen for it, seen in self._seen.items() if not it.closed}
        long_idle = []
        self._passes += 1
        served = list(self.served.values())
        sampled = served[self._passes % _QUIET_PASSES :: _QUIET_PASSES]
        for count, namespace in enumerate({*sampled, *[it for it in served if not it.quiet]}, 1):
            before, seen = self._seen.get(namespace), self._look_at(namespace)
            if seen is not before:
                for _ in namespace.engine.shrink():
                    await yield_to_loop()
            elif self._is_idle(namespace):
                # Longer if it has counts to lose.
                idle_us = self.alarm.clock.now.monotonic_us - seen.since_us
                if idle_us > (_IDLE_FOR_US if seen.records_written else MINUTE):
                    long_idle.append(namespace)
            else:
                namespace.quiet = True
            if count % 256 == 0:
                await yield_to_loop()
        try:
            await self._checkpoint(long_idle)
            for namespace in long_idle:
                async with self._loading:
                    await self._drop(namespace)
        except (ApiError, StoreError, Damaged) as error:
            log.warning("namespace_not_dropped", **note_error(self.committer.store, error))

    def may_send(self, namespace: Namespace) -> bool:
        return self.sending and self.served.get(namespace.name) is namespace

    def lose(self, namespace: Namespace) -> None:
        """Does nothing: no other daemon shares the store of a standalone one."""

    def pass_on_ack(self, namespace: Namespace, receipt: str) -> None:
        """Does nothing: a standalone daemon closes only idle namespaces."""

    async def erase(self, namespace: Namespace) -> None:
        del self.served[namespace.name]
        await namespace.close()

    async def _load(self, name: str) -> None:
        namespace = self.new(name, self)
        try:
            await self.load(namespace)
        except BaseException:  # also if its caller has left
            await namespace.close()
            raise
        self.serve(namespace)

    def _on_commits_failing(self) -> None:
        self.wake()
        self._on_failing()

    def _look_at(self, namespace: Namespace) -> _Seen:
        engine, seen = namespace.engine, self._seen.get(namespace)
        state = engine.journal.records_written, engine.size_bytes, engine.faulty_series
        if seen is None or seen[1:] != state:
            if engine.faulty_series > (seen.faulty_series if seen else 0):
                log.error("series_set_aside", namespace=namespace.name, count=engine.faulty_series)
            seen = self._seen[namespace] = _Seen(self.alarm.clock.now.monotonic_us, *state)
        return seen

    def _is_idle(self, namespace: Namespace) -> bool:
        engine = namespace.engine
        return not namespace.closed and (engine.idle if self.checkpointer else engine.disposable)

    async def _checkpoint(self, namespaces: list[Namespace]) -> None:
        behind = [it for it in namespaces if it.journal.tail or not it.engine.all_committed()]
        if self.checkpointer and behind:
            await self.checkpointer.checkpoint(behind)

    async def _drop(self, namespace: Namespace) -> bool:
        """Stops serving an idle namespace, so that it costs nothing until it is named again."""
        stored = namespace.engine.all_committed() and not namespace.journal.tail
        if stored and self._is_idle(namespace):
            await namespace.owner.erase(namespace)
        return namespace.closed  # its owner keeps one that it is handing over

    async def drop_any(self) -> bool:
        """Makes room for another namespace, if one is idle."""
        for namespace in list(self.served.values()):
            if self._is_idle(namespace):
                await self._checkpoint([namespace])
                if await self._drop(namespace):
                    return True
        return False
