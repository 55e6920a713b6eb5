"""Takes namespaces on and gives them up, until this node's part matches the plan.

There is one way to become an owner: a view shows this node's id on a lease, under an epoch that
it has not held before. A new namespace, a hand-over and a takeover all just write that lease.
"""

import asyncio
from collections import defaultdict
from contextlib import suppress

import structlog

from timerd.cluster import placement
from timerd.cluster.membership import Membership
from timerd.cluster.registry import Lease, Registry, Transfer, View
from timerd.cluster.tasks import BackgroundTasks
from timerd.common.errors import ApiError, Code
from timerd.common.units import MIB, SECOND
from timerd.runtime.namespace import Namespace
from timerd.runtime.registry import NamespaceRegistry
from timerd.store.base import Damaged, StoreError, note_error
from timerd.store.committer import unconfirmed
from timerd.store.postgres.fences import Fence
from timerd.store.postgres.store import PostgresStore

# A hand-over waits this long for the attempts in flight. The rest can end at the new owner.
_QUIET_S = 0.2
_DAMAGED_PAUSE_S = 2.0
_LOADS_AT_ONCE = 4
# Calls wait while the next owner replays the tail, so a longer one is checkpointed first.
_LONG_TAIL_BYTES = MIB

log = structlog.get_logger()


class Ownership:
    """Opens, hands over and closes the namespaces of one node, as their leases come and go."""

    def __init__(
        self,
        namespaces: NamespaceRegistry,
        store: PostgresStore,
        registry: Registry,
        membership: Membership,
        tasks: BackgroundTasks,
        grace_s: float,
    ) -> None:
        self.takeovers = 0
        self.damaged: set[str] = set()
        self._namespaces = namespaces
        self._store = store
        self._fences = store.fences
        self._fences.on_lost = self._on_fenced
        self._registry = registry
        self._membership = membership
        self._tasks = tasks
        self._grace_us = round(grace_s * SECOND)
        self._sending: set[Namespace] = set()
        self._withheld: set[Namespace] = set()  # from sending, until their receipts are applied
        self._adopting: set[str] = set()
        self._loads = asyncio.Semaphore(_LOADS_AT_ONCE)
        self._handing_over: set[str] = set()
        self._closing: set[str] = set()  # of those, the ones that take no more calls
        # Epochs that it has let go of. A transfer may be on its way, so they are never held again.
        self._spent: dict[str, int] = {}
        self._receipts: list[tuple[str, str]] = []
        self._planned: tuple[View, dict[str, str]] = View(), {}
        self._work = asyncio.Event()
        self._change = asyncio.Event()

    @property
    def loading(self) -> bool:
        return bool(self._adopting - self.damaged)

    @property
    def has_receipts(self) -> bool:
        return bool(self._receipts)

    def serves(self, name: str) -> bool:
        return name in self._namespaces.served and name not in self._closing

    async def changed(self) -> None:
        """Waits for the next change of the view, or of what is served here."""
        await self._change.wait()

    def announce(self) -> None:
        self._work.set()
        self._wake_waiters()

    def apply_view(self) -> None:
        """Drops the namespaces that the view gives to others, and adopts its new ones."""
        leases, me = self._membership.view.leases, self._membership.id
        for name, namespace in list(self._namespaces.served.items()):
            if name not in leases or leases[name].epoch != self._fences[name].epoch:
                self.lose(namespace)
        self._spent = {
            name: epoch
            for name, epoch in self._spent.items()
            if name in leases and leases[name].epoch == epoch
        }
        self.damaged = {
            name for name in self.damaged if name in leases and leases[name].owner == me
        }
        for name, lease in leases.items():
            if self._is_to_adopt(name, lease) and name not in self._adopting:
                self._adopting.add(name)
                self._tasks.start(self._adopt(name))
        self.announce()

    def lose_all(self) -> None:
        for namespace in list(self._namespaces.served.values()):
            self.lose(namespace)

    def turn_away(self) -> None:
        """With no lease, callers are better off at another node than waiting here."""
        error = ApiError(Code.UNAVAILABLE, "this node has lost its database; subscribe again")
        for namespace in self._namespaces.served.values():
            namespace.journal.fail_waiters(unconfirmed())
            namespace.end_streams(error)
        self._namespaces.end_wide_streams(error)
        self.announce()

    def may_send(self, namespace: Namespace) -> bool:
        is_free = namespace in self._sending and namespace not in self._withheld
        return is_free and self._namespaces.sending and self._membership.leased()

    def pass_on_ack(self, namespace: Namespace, receipt: str) -> None:
        self._receipts.append((namespace.name, receipt))
        self._work.set()

    async def run(self) -> None:
        while True:
            await self._work.wait()
            self._work.clear()
            try:
                await self.carry_out_plan()
            except StoreError:
                self._work.set()
                await asyncio.sleep(self._membership.tick_s)
            self._wake_waiters()
            # A pass visits every namespace, so with many it lets more changes gather.
            share = min(1, 0.1 + len(self._membership.view.leases) / 500)
            await asyncio.sleep(share * self._membership.tick_s)

    async def carry_out_plan(self) -> None:
        view, me = self._membership.view, self._membership.id
        is_patched = view is self._membership.patched
        if view is not self._planned[0]:
            self._planned = view, await asyncio.to_thread(placement.plan, view)
        if me != self._membership.id or me not in view.members:
            return
        owners, served = self._planned[1], self._namespaces.served
        mine = (name for name, lease in view.leases.items() if lease.owner == me)
        if is_patched and any(owners.get(name, me) != me for name in mine):
            # It may lack the other nodes' new namespaces, and only seem out of balance.
            await self._membership.refresh()
            if self._membership.view is not view:
                await self.carry_out_plan()
                return
        transfers = []
        for name, lease in view.leases.items():
            owner = owners.get(name, lease.owner)
            if name in self._handing_over:
                continue
            if name in served:
                if owner != me and self._fences[name].epoch == lease.epoch:
                    self._handing_over.add(name)
                    self._tasks.start(self._hand_over(served[name]))
            elif lease.owner == me:
                if owner != me and self._is_to_adopt(name, lease):  # it need not load it first
                    self._spent[name] = lease.epoch
                if self._spent.get(name) == lease.epoch:
                    transfers.append(Transfer(name, lease.epoch, owner))
            elif owner == me and lease.owner not in view.members:
                transfers.append(Transfer(name, lease.epoch, me))
        if transfers:
            await self._registry.transfer(transfers)
            self._work.set()  # some may have been locked
        if await self._exchange_receipts(view) or transfers:
            await self._membership.refresh()

    async def _exchange_receipts(self, view: View) -> bool:
        """Returns whether there were any."""
        if leaving := self._receipts[:]:
            await self._registry.add_receipts(leaving)
            del self._receipts[: len(leaving)]
        served, withheld = self._namespaces.served, set(self._withheld)
        names = {name for name in view.with_receipts if name in served}
        if names := names | {namespace.name for namespace in withheld}:
            receipts = defaultdict(list)
            for name, receipt in await self._registry.receipts(list(names)):
                receipts[name].append(receipt)
            used = []
            for name, some in receipts.items():
                if name in served and await self._ack(served[name], some):
                    used += [(name, receipt) for receipt in some]
            self._withheld -= withheld
            for namespace in withheld:
                namespace.wake()
            await self._registry.delete_receipts(used)
        return bool(leaving or names)

    async def _ack(self, namespace: Namespace, receipts: list[str]) -> bool:
        """Returns whether that is committed, so that the receipts can be deleted."""
        engine, step = namespace.engine, namespace.engine.lookup_rows
        try:
            for start in range(0, len(receipts), step):
                await namespace.run_sliced(engine.load((), receipts[start : start + step]))
                engine.ack(receipts[start : start + step])
            await namespace.confirm()
        except ApiError:
            self._work.set()
            return False
        return True

    def _wake_waiters(self) -> None:
        self._change.set()
        self._change = asyncio.Event()

    def _is_to_adopt(self, name: str, lease: Lease) -> bool:
        """Whether the lease is this node's, is current, and has not been served yet."""
        current = self._membership.view.leases.get(name)
        return (
            lease.owner == self._membership.id
            and current is not None
            and current.epoch == lease.epoch
            and lease.epoch != self._spent.get(name)
            and not (name in self._namespaces.served and lease.epoch == self._fences[name].epoch)
        )

    async def _adopt(self, name: str) -> None:
        """One load at a time for each name, so that none writes under another's epoch."""
        while (lease := self._membership.view.leases.get(name)) and self._is_to_adopt(name, lease):
            try:
                async with self._loads:
                    if self._is_to_adopt(name, lease):
                        await self._load_and_serve(name, lease)
            except Damaged as error:
                if self._is_to_adopt(name, lease):  # or its next owner may have trimmed it
                    self.damaged.add(name)
                    log.error("journal_damaged", namespace=name, **note_error(self._store, error))
                    self.announce()
                    await asyncio.sleep(_DAMAGED_PAUSE_S)
            except StoreError:
                # Under a new epoch, no checkpoint that it gave up can land beneath the next load.
                self._spent[name] = lease.epoch
        self._adopting.remove(name)
        self.announce()

    async def _load_and_serve(self, name: str, lease: Lease) -> None:
        """Nobody else can append under this epoch, so the lease's position is the last."""
        namespace = self._namespaces.new(name, self)
        self._fences[name] = Fence(lease.epoch, lease.position)
        try:
            await self._namespaces.load(namespace)
            if self._is_to_adopt(name, lease):
                self._serve(namespace, lease)
        finally:
            if namespace not in self._sending:
                del self._fences[name]
                await namespace.close()

    def _serve(self, namespace: Namespace, lease: Lease) -> None:
        if namespace.name in self._membership.view.with_receipts:
            self._withheld.add(namespace)
        self.damaged.discard(namespace.name)
        self._sending.add(namespace)
        self._namespaces.serve(namespace)
        if lease.position:
            self.takeovers += 1
            count = namespace.engine.gauges().timers
            log.info("namespace_taken", namespace=namespace.name, epoch=lease.epoch, timers=count)

    async def _hand_over(self, namespace: Namespace) -> None:
        """Stores what the next owner should know, and lets go. `carry_out_plan` transfers it."""
        name, served = namespace.name, self._namespaces.served
        if namespace.journal.size > _LONG_TAIL_BYTES and self._namespaces.checkpointer:
            with suppress(ApiError, StoreError, Damaged):  # the next owner can do without
                await self._namespaces.checkpointer.checkpoint([namespace])
        self._sending.discard(namespace)
        with suppress(TimeoutError):
            await asyncio.wait_for(namespace.until_none_in_flight(), _QUIET_S)
        with suppress(ApiError):
            await namespace.run_sliced(namespace.engine.abandon_attempts(self._grace_us))
            if served.get(name) is namespace:
                self._closing.add(name)  # calls wait, so that the commits come to an end
                while not (namespace.closed or namespace.engine.all_committed()):
                    await namespace.confirm()
        if self._release(namespace):
            log.info("namespace_handed_over", namespace=name)
        self._closing.discard(name)
        self._handing_over.remove(name)

    def lose(self, namespace: Namespace) -> None:
        if self._release(namespace):
            log.warning("namespace_lost", namespace=namespace.name)
            self._membership.report_loss()

    def _on_fenced(self, name: str) -> None:
        if namespace := self._namespaces.served.get(name):
            self.lose(namespace)

    def _release(self, namespace: Namespace) -> bool:
        """Stops serving a namespace. Returns False if it had stopped already."""
        name = namespace.name
        self.announce()
        if self._namespaces.served.get(name) is not namespace:
            return False
        del self._namespaces.served[name]
        self._sending.discard(namespace)
        self._withheld.discard(namespace)
        self._spent[name] = self._fences.pop(name).epoch
        namespace.closed = True  # at once: `close` starts only on the loop's next turn
        self._tasks.start(namespace.close())
        return True

    async def erase(self, namespace: Namespace) -> None:
        """Deletes its lease. The tables keep the rest, for whichever node is next asked for it."""
        name = namespace.name
        if name not in self._handing_over and self._release(namespace):
            self._handing_over.add(name)  # or the plan would take it up again
            try:
                await self._registry.delete(name, self._spent[name])
                await self._membership.refresh()
            finally:
                self._handing_over.remove(name)
                self.announce()
