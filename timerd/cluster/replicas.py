"""Copies of namespaces that this node does not serve: it follows them, or is about to own them."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import structlog

from timerd.cluster.registry import Lease
from timerd.cluster.tasks import BackgroundTasks
from timerd.common.event_loop import yield_to_loop
from timerd.runtime.namespace import Namespace
from timerd.store import loader
from timerd.store.base import Damaged, StoreError
from timerd.store.postgres.store import PostgresStore

_BUSY_PAUSE_S = 0.2
_IDLE_PAUSE_S = 1.0
DAMAGED_PAUSE_S = 2.0
_LOADS_AT_ONCE = 4

log = structlog.get_logger()


@dataclass
class _Replica:
    """One copy. `birth` tells it from a later namespace of the same name."""

    namespace: Namespace
    birth: int
    warm: bool = False  # it has caught up at least once
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class Replicas:
    """Keeps each copy up to date with its journal, so that a takeover has little to load."""

    def __init__(
        self,
        new_namespace: Callable[[str], Namespace],
        store: PostgresStore,
        tasks: BackgroundTasks,
        on_warm: Callable[[], None],
    ) -> None:
        self.reloads = 0
        self._new_namespace = new_namespace
        self._on_warm = on_warm
        self._store = store
        self._tasks = tasks
        self._replicas: dict[str, _Replica] = {}
        self._following: set[str] = set()  # those that a task is catching up
        self._loads = asyncio.Semaphore(_LOADS_AT_ONCE)

    def is_warm(self, name: str) -> bool:
        return name in self._replicas and self._replicas[name].warm

    def keep(self, leases: Mapping[str, Lease]) -> None:
        """Has a copy of just these namespaces from now on."""
        for name in [name for name in self._replicas if name not in leases]:
            self._discard(name)
        for name, lease in leases.items():
            if not self._replica(name, lease).warm:
                self._follow(name, lease.position)

    async def take(self, name: str, lease: Lease) -> Namespace:
        """The whole journal, up to the lease's position. Raises `StoreError` or `Damaged`."""
        replica = self._replica(name, lease)
        await self._catch_up(name, replica, lease.position)
        del self._replicas[name]
        return replica.namespace

    async def tail(self) -> None:
        """Polls for journals that have grown, with one statement for all, and follows them."""
        while True:
            positions = {name: r.namespace.journal.position for name, r in self._replicas.items()}
            grown: dict[str, int] = {}
            with suppress(StoreError):
                grown = await self._store.grown(positions) if positions else {}
            for name, position in grown.items():
                self._follow(name, position)
            await asyncio.sleep(_BUSY_PAUSE_S if grown else _IDLE_PAUSE_S)

    async def maintain(self) -> None:
        """The maintenance that an owner's engine does as it fires."""
        while True:
            await asyncio.sleep(_IDLE_PAUSE_S)
            for count, (name, replica) in enumerate(list(self._replicas.items()), 1):
                namespace = replica.namespace
                slices = namespace.engine.maintain()
                while self._has(name, replica) and replica.namespace is namespace:
                    if next(slices, True):
                        break
                    await yield_to_loop()
                if count % 256 == 0:
                    await yield_to_loop()

    def _has(self, name: str, replica: _Replica) -> bool:
        return self._replicas.get(name) is replica

    def _replica(self, name: str, lease: Lease) -> _Replica:
        if name in self._replicas and self._replicas[name].birth != lease.birth:
            self._discard(name)
        if name not in self._replicas:
            self._replicas[name] = _Replica(self._new_namespace(name), lease.birth)
        return self._replicas[name]

    def _discard(self, name: str) -> None:
        self._tasks.start(self._free(self._replicas.pop(name)))

    async def _free(self, replica: _Replica) -> None:
        async with replica.lock:
            await replica.namespace.close()

    def _follow(self, name: str, through: int) -> None:
        if name in self._replicas and name not in self._following:
            self._following.add(name)
            self._tasks.start(self._follow_once(name, self._replicas[name], through))

    async def _follow_once(self, name: str, replica: _Replica, through: int) -> None:
        try:
            async with self._loads:
                await self._catch_up(name, replica, through)
        except Damaged as error:
            log.error("journal_damaged", namespace=name, error=str(error))
            await asyncio.sleep(DAMAGED_PAUSE_S)
        except StoreError:
            pass  # `tail` comes back to it
        finally:
            self._following.remove(name)

    async def _catch_up(self, name: str, replica: _Replica, through: int) -> None:
        async with replica.lock:
            try:
                await self._load(name, replica, through)
            except loader.Gap:
                # The owner has compacted entries that this copy had not read, cancels among them.
                log.info("follower_reloading", namespace=name)
                self.reloads += 1
                stale, replica.namespace = replica.namespace, self._new_namespace(name)
                replica.warm = False
                await stale.close()
                await self._load(name, replica, through)
            if not replica.warm:
                replica.warm = True
                self._on_warm()

    async def _load(self, name: str, replica: _Replica, through: int) -> None:
        def check_wanted() -> None:
            if not self._has(name, replica):
                raise StoreError("the copy is no longer wanted")

        check_wanted()
        namespace = replica.namespace
        namespace.enter()
        await loader.load(self._store, namespace.journal, through)
        check_wanted()
        namespace.enter()
