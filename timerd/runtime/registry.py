"""The namespaces that this daemon serves: loads, compacts and drops them."""

import asyncio

import structlog

from timerd.common import limits
from timerd.common.errors import ApiError, Code, StartupError
from timerd.common.event_loop import yield_to_loop
from timerd.common.units import MIB, MINUTE
from timerd.core.engine import SharedResources
from timerd.runtime.alarm import Alarm
from timerd.runtime.clock import Clock
from timerd.runtime.namespace import Namespace, Owner, SendWebhooks
from timerd.store import compactor, loader
from timerd.store.base import Damaged, Store, StoreError
from timerd.store.committer import Committer

# Beside a snapshot, the disk must have this much room for acks and cancels.
_RESERVE_BYTES = 16 * MIB
_EMPTY_FOR_US = 10 * MINUTE

log = structlog.get_logger()


class NamespaceRegistry:
    """Namespaces by name, and the alarm and committer that they share.

    On a standalone daemon it is also their `Owner`.
    """

    def __init__(
        self, shared: SharedResources, clock: Clock, store: Store, send_webhooks: SendWebhooks
    ) -> None:
        self.shared = shared
        self.served: dict[str, Namespace] = {}
        self.alarm = Alarm(clock, on_step=self.wake)
        self.committer = Committer(store, on_recovery=self.wake)
        self.sending = False
        self.compactions = 0
        self._send_webhooks = send_webhooks
        self._loading = asyncio.Lock()
        self._empty_since_us: dict[str, tuple[int, int]] = {}  # and `records_written` then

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

    def new(self, name: str, owner: Owner) -> Namespace:
        """Makes an empty namespace to load a journal into. It is not served yet."""
        return Namespace(name, owner, self.shared, self.alarm, self.committer, self._send_webhooks)

    def serve(self, namespace: Namespace) -> None:
        """Adds a loaded namespace to `served`, and starts its engine."""
        self.served[namespace.name] = namespace
        namespace.enter().start()
        if faulty := namespace.engine.gauges().faulty_series:
            log.error("series_set_aside", namespace=namespace.name, count=faulty)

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
                sizes = (namespace.engine.snapshot_bytes() for namespace in self.served.values())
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
                await namespace.owner.erase(namespace)

    def may_send(self, namespace: Namespace) -> bool:
        return self.sending and self.served.get(namespace.name) is namespace

    def lose(self, namespace: Namespace) -> None:
        """Does nothing: no other daemon shares the store of a standalone one."""

    def pass_on_ack(self, namespace: Namespace, receipt: str) -> None:
        """Does nothing: a standalone daemon closes only empty namespaces."""

    async def erase(self, namespace: Namespace) -> None:
        del self.served[namespace.name]
        await namespace.close()
        await compactor.trim(self.committer.store, namespace.name, namespace.journal.position)

    async def _load(self, name: str) -> None:
        namespace = self.new(name, self)
        try:
            await loader.load(self.committer.store, namespace.journal)
        except (StoreError, Damaged):
            await namespace.close()
            raise
        self.serve(namespace)

    def _long_empty(self, namespace: Namespace) -> bool:
        """Whether it has stayed empty for a minute, or longer if it has counts to lose."""
        since = self._empty_since_us.pop(namespace.name, None)
        if not namespace.engine.empty:
            return False
        now_us, written = self.alarm.clock.now.monotonic_us, namespace.engine.records_written
        if since is None or since[1] != written:
            since = now_us, written
        elif now_us - since[0] > (_EMPTY_FOR_US if written else MINUTE):
            return True
        self._empty_since_us[namespace.name] = since
        return False
