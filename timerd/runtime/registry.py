"""The namespaces that this daemon serves: loading them, keeping them in order, letting them go."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog

from timerd.common import limits
from timerd.common.errors import ApiError, Code, StartupError
from timerd.common.event_loop import yield_to_loop
from timerd.common.units import MIB, MINUTE
from timerd.core.context import SharedResources
from timerd.core.sending import Events
from timerd.runtime.alarm import Alarm
from timerd.runtime.namespace import Namespace
from timerd.store import compactor, loader
from timerd.store.base import Damaged, StoreError
from timerd.store.committer import Committer

# Beside a snapshot, the disk must have this much room for acks and cancels.
_RESERVE_BYTES = 16 * MIB
_EMPTY_FOR_US = 10 * MINUTE

log = structlog.get_logger()


class NamespaceRegistry:
    def __init__(
        self,
        shared: SharedResources,
        alarm: Alarm,
        committer: Committer,
        post: Callable[[Namespace, Events], None],
    ) -> None:
        self.shared = shared
        self.alarm = alarm
        self.committer = committer
        self.served: dict[str, Namespace] = {}
        self.sending = False
        self.compactions = 0
        self.erase: Callable[[Namespace], Awaitable[None]] = self._erase
        self._post = post
        self._loading = asyncio.Lock()
        self._empty_since_us: dict[str, tuple[int, int]] = {}  # and how much it had written
        alarm.on_step = committer.on_recovery = self.wake

    async def load_all(self) -> None:
        store = self.committer.store
        name = ""
        try:
            for name in await store.namespaces():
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
                if len(self.served) >= limits.NAMESPACES:
                    message = f"a daemon takes {limits.NAMESPACES:,} namespaces"
                    raise ApiError(Code.RESOURCE_EXHAUSTED, message)
                try:
                    await self._load(name)
                except (StoreError, Damaged) as error:
                    log.error("store_unreadable", namespace=name, error=str(error))
                    raise ApiError(Code.UNAVAILABLE, "the store cannot be read just now") from None
        return self.served[name]

    def new(self, name: str) -> Namespace:
        """An empty one, to load a journal into."""
        namespace = Namespace(name, self.shared, self.alarm, self.committer, self._post)
        namespace.may_send = lambda: False
        return namespace

    def serve(self, namespace: Namespace) -> None:
        """Starts one that is loaded."""
        namespace.may_send = lambda: self.sending
        self.served[namespace.name] = namespace
        engine = namespace.enter()
        engine.start()
        if engine.timers.faulty:
            log.error("series_set_aside", namespace=namespace.name, count=engine.timers.faulty)

    def set_sending(self, sending: bool) -> None:
        self.sending = sending
        self.wake()

    def wake(self) -> None:
        for namespace in self.served.values():
            namespace.wake()

    async def watch_disk(self) -> None:
        """Stops taking new timers while there is still room to deal with those that are stored."""
        try:
            if (free := await self.committer.store.free_bytes()) is not None:
                sizes = (namespace.engine.snapshot_bytes for namespace in self.served.values())
                low = free < max(sizes, default=0) + _RESERVE_BYTES
                if low:
                    log.error("disk_low", free_bytes=free)
                self.shared.budget.disk_low = low
        except StoreError as error:
            log.error("store_unreadable", error=str(error))

    async def maintain(self) -> None:
        """Compacts the journals that have grown, one at a time, and drops empty namespaces."""
        for count, namespace in enumerate(list(self.served.values()), 1):
            if namespace.closed:
                continue
            try:
                if namespace.compactor.wanted:
                    await namespace.compactor.compact(namespace.check_open)
                    self.compactions += 1
                elif self._long_empty(namespace):
                    await self.drop(namespace)
            except (ApiError, StoreError, Damaged) as error:
                log.warning("compaction_abandoned", namespace=namespace.name, error=str(error))
            if count % 256 == 0:
                await yield_to_loop()

    async def drop(self, namespace: Namespace) -> None:
        """Deletes an empty namespace, so that it no longer counts towards the limit."""
        async with self._loading:
            if namespace.engine.empty:
                await self.erase(namespace)

    async def _erase(self, namespace: Namespace) -> None:
        del self.served[namespace.name]
        await namespace.close()
        await compactor.trim(self.committer.store, namespace.name, namespace.journal.position)

    async def _load(self, name: str) -> None:
        namespace = self.new(name)
        try:
            await loader.load(self.committer.store, namespace.journal, namespace.engine)
        except (StoreError, Damaged):
            await namespace.close()
            raise
        self.serve(namespace)

    def _long_empty(self, namespace: Namespace) -> bool:
        """One that was only looked at goes at once; one that was used keeps its counts a while."""
        since = self._empty_since_us.pop(namespace.name, None)
        if not namespace.engine.empty:
            return False
        now_us, written = self.alarm.clock.now.monotonic_us, namespace.journal.records.written
        if since is None or since[1] != written:
            since = now_us, written
        elif now_us - since[0] > (_EMPTY_FOR_US if written else MINUTE):
            return True
        self._empty_since_us[namespace.name] = since
        return False
