"""This daemon as one node of a cluster: it joins, finds the owner for each call, and leaves."""

import asyncio
import ipaddress
import socket
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psutil
import structlog

from timerd.api.access import Grant
from timerd.api.routing import Caller, Figure, NotHere
from timerd.api.transport import ports
from timerd.cluster import loans
from timerd.cluster.losses import Losses
from timerd.cluster.membership import Membership
from timerd.cluster.ownership import Ownership
from timerd.cluster.peers import Dialer, Peer
from timerd.cluster.registry import Lease, Registry
from timerd.cluster.tasks import BackgroundTasks
from timerd.common import limits
from timerd.common.errors import ApiError, Code, StartupError
from timerd.delivery.webhooks.addresses import AddressPolicy
from timerd.delivery.wide_streams import WideStream
from timerd.runtime.namespace import Namespace
from timerd.runtime.registry import NamespaceRegistry
from timerd.settings import Address, Settings
from timerd.store.base import Store, StoreError
from timerd.store.postgres.store import PostgresStore
from timerd_client.v1 import timers_pb2 as pb

# A call may reach the old owner just after a hand-over, which then passes it on.
_MOST_HOPS = 2
# A call waits this long for a namespace that is on the move.
_MOVE_S = 2.0
_NO_DATABASE = "this node cannot reach its database just now; try again shortly"
_MOVING = "the namespace is moving to another node, or loading there; try again shortly"

log = structlog.get_logger()


class Node:
    """Tells the API which node serves a call, and acts when its own membership changes."""

    def __init__(
        self,
        settings: Settings,
        store: Store,
        namespaces: NamespaceRegistry,
        policy: AddressPolicy,
        on_readiness: Callable[[], None],
    ) -> None:
        assert isinstance(store, PostgresStore)
        self.address = ""
        self._on_readiness = on_readiness
        self._settings = settings
        self._store = store
        self._namespaces = namespaces
        self._policy = policy
        self._tasks = tasks = BackgroundTasks()
        self._dialer = Dialer(settings)
        self._registry = registry = Registry(store.database)
        self._membership = membership = Membership(registry, settings.lease_s, self)
        self._ownership = Ownership(
            namespaces, store, registry, membership, tasks, settings.grace_s
        )
        self._peers: dict[str, Peer] = {}
        self._losses = Losses()
        self._forbidden: set[str] = set()
        self._being_made: dict[str, str] = {}  # the owners of namespaces that no view has yet
        self._forwarded = 0
        self._leaving = False
        self._draining = asyncio.Event()

    @property
    def ready(self) -> bool:
        return self._membership.leased() and not self._leaving

    async def join(self, grpc: Address, http: Address) -> None:
        """Returns once it has loaded the namespaces that had no owner."""
        advertised = self._settings.advertise or grpc
        self.address = str(advertised)
        endpoints = await asyncio.to_thread(_endpoints, advertised, grpc, http)
        membership, ownership = self._membership, self._ownership
        try:
            await membership.join(self.address, endpoints)
            self._tasks.start(membership.keep_lease())
            await ownership.carry_out_plan()
        except StoreError as error:
            raise StartupError(f"cannot join the cluster of --store: {error}") from None
        for work in (membership.keep_view, ownership.run):
            self._tasks.start(work())
        while ownership.loading:
            await ownership.changed()

    async def watch(self) -> None:
        """Ends only by raising a fault of the node's background work."""
        await self._tasks.watch()

    async def reread(self) -> None:
        if await self._dialer.refresh():
            for peer in self._peers.values():
                peer.redial()

    async def hand_over(self) -> None:
        """Gives its namespaces to the nodes that stay. Returns at once if there are none."""
        membership = self._membership
        self._leaving = True
        self._on_readiness()
        with suppress(StoreError):
            if membership.leased():
                await self._registry.mark_leaving(membership.id)
                await membership.refresh()
                while self._has_successors() and self._owned()[membership.id]:
                    await self._ownership.changed()
                if self._has_successors():  # they forward here until they have seen the change
                    await asyncio.sleep(2 * membership.tick_s)

    async def drain(self) -> None:
        """Lets the subscribers that it forwards finish their events, and takes no new ones."""
        self._draining.set()
        await asyncio.gather(*(peer.drained() for peer in self._peers.values()))

    async def flush(self) -> None:
        while self._ownership.has_receipts and self._membership.leased():
            await self._ownership.changed()

    async def leave(self) -> None:
        """Calls that it has forwarded can still be answered, until `close`."""
        self._namespaces.set_sending(False)
        await self._tasks.cancel()
        for peer in self._peers.values():
            peer.end_streams()
        with suppress(StoreError):
            await self._membership.leave()

    async def close(self) -> None:
        await self._tasks.cancel()
        for peer in list(self._peers.values()):
            await peer.close()

    async def locate(self, caller: Caller) -> Peer | None:
        name = caller.namespace
        if self._ownership.serves(name):
            return None
        if caller.hops or not (peer := self._owner(name)):
            limits.check_namespace(name)
            try:
                with self._using_database():
                    peer = await asyncio.wait_for(self._find(name), _MOVE_S)
            except TimeoutError:
                raise NotHere(_MOVING) from None
        if peer:
            if caller.hops >= _MOST_HOPS:
                raise NotHere(_MOVING)
            self._forwarded += 1
        return peer

    def require_lease(self) -> None:
        if not self._membership.leased():
            raise NotHere(_NO_DATABASE)

    def peer_at(self, address: str) -> Peer | None:
        return next((peer for peer in self._peers.values() if peer.address == address), None)

    async def subscribe_elsewhere(
        self, caller: Caller, request: pb.SubscribeRequest, stream: WideStream
    ) -> None:
        peers, changed = self._peers.values, self._ownership.changed
        await loans.subscribe_at_peers(peers, changed, caller, request, stream)

    def local(self, name: str) -> Namespace:
        self.require_lease()
        if not self._ownership.serves(name):
            raise NotHere(_MOVING)
        return self._namespaces.served[name]

    async def describe(self, grant: Grant) -> pb.GetClusterResponse:
        with self._using_database():
            await self._membership.refresh()
        view = self._membership.view
        response = pb.GetClusterResponse(node_id=self._membership.id)
        for node, member in view.members.items():
            shown = response.nodes.add(id=node, address=member.address, leaving=member.leaving)
            shown.started.FromMicroseconds(member.started_us)
        for name, lease in view.leases.items():
            if grant.covers(name):
                owner = lease.owner if lease.owner in view.members else ""
                response.placements.add(namespace=name, owner=owner, epoch=lease.epoch)
        for loss in self._losses.recent(self._now_us):
            owned = sum(map(grant.covers, loss.namespaces))
            lost = response.lost_nodes.add(id=loss.node, address=loss.address, namespaces=owned)
            lost.lost.FromMicroseconds(loss.at_us)
        return response

    def figures(self) -> Iterator[Figure]:
        membership, ownership, view = self._membership, self._ownership, self._membership.view
        leases = view.leases.values()
        mine = [lease for lease in leases if lease.owner == membership.id]
        unserved = sum(lease.owner not in view.members for lease in leases)
        unserved += len(mine) - len(self._namespaces.served)
        offset_s = membership.clock_offset_s
        yield Figure("nodes", "Nodes in the cluster, as this one sees it.", len(view.members))
        yield Figure("leased", "1 while this node's lease is good.", membership.leased())
        yield Figure("lease_lapses_total", "Times that its lease ran out.", membership.lapses)
        yield Figure("unserved_namespaces", "With no owner, or not yet loaded here.", unserved)
        yield Figure("takeovers_total", "Namespaces taken from another node.", ownership.takeovers)
        yield Figure("forwarded_total", "Calls and streams sent to their owner.", self._forwarded)
        yield Figure(
            "statements_total", "Statements sent to PostgreSQL.", self._store.database.statements
        )
        yield Figure("clock_offset_seconds", "This node's clock less the database's.", offset_s)

    def on_view(self) -> None:
        members = self._membership.view.members
        self._losses.update(self._membership.view, self._now_us)
        for node in self._peers.keys() - members.keys():
            self._tasks.start(self._peers.pop(node).close())
        for node, member in members.items():
            # One with this address is this node, or one that ran here before it.
            if node not in self._peers and member.address != self.address:
                self._peers[node] = Peer(member.address, self._dialer, self._draining)
            for endpoint in set(member.endpoints) - self._forbidden:
                self._forbidden.add(endpoint)
                self._policy.forbid_own(*Address.parse(endpoint))
        self._ownership.apply_view()

    def on_lease_lapsed(self) -> None:
        self._ownership.turn_away()
        self._on_readiness()

    def on_lease_regained(self) -> None:
        self._namespaces.wake()
        self._ownership.apply_view()  # it may have a new id
        self._on_readiness()

    def on_expelled(self) -> None:
        self._ownership.lose_all()

    def held_leases(self) -> dict[str, Lease]:
        me, fences = self._membership.id, self._store.fences
        return {name: Lease(me, fence.epoch, fence.position) for name, fence in fences.items()}

    @property
    def _now_us(self) -> int:
        return self._namespaces.alarm.clock.now.wall_us

    @contextmanager
    def _using_database(self) -> Iterator[None]:
        self.require_lease()
        try:
            yield
        except StoreError:
            raise NotHere(_NO_DATABASE) from None

    def _owner(self, name: str) -> Peer | None:
        lease = self._membership.view.leases.get(name)
        return self._peers.get(lease.owner) if lease else None

    async def _find(self, name: str) -> Peer | None:
        await _uncancelled(self._membership.look_up(name))
        while not self._ownership.serves(name):
            if peer := self._owner(name):
                return peer
            if name in self._ownership.damaged:
                raise NotHere("the namespace's journal is damaged; the daemon's log says more")
            if name in self._membership.view.leases:
                await self._ownership.changed()
            else:
                await _uncancelled(self._make(name))
        return None

    async def _make(self, name: str) -> None:
        """A namespace needs no set-up: naming it makes it, on the node that has the fewest."""
        while len(self._membership.view.leases) + len(self._being_made) >= limits.NAMESPACES:
            if not await self._namespaces.drop_any():
                message = f"a cluster takes {limits.NAMESPACES:,} namespaces that are in use"
                raise ApiError(Code.RESOURCE_EXHAUSTED, message)
        view, me = self._membership.view, self._membership.id
        owned = self._owned() + Counter(self._being_made.values())
        staying = [node for node, member in view.members.items() if not member.leaving]
        lightest = min(staying, key=lambda node: (owned[node], node != me), default=me)
        try:
            await self._registry.create(name, self._being_made.setdefault(name, lightest))
            await self._membership.look_up(name)
        finally:
            self._being_made.pop(name, None)

    def _owned(self) -> Counter[str]:
        return Counter(lease.owner for lease in self._membership.view.leases.values())

    def _has_successors(self) -> bool:
        members, me = self._membership.view.members, self._membership.id
        others = any(not member.leaving for node, member in members.items() if node != me)
        return others and self._membership.leased()


async def _uncancelled(work: Coroutine[Any, Any, None]) -> None:
    """Lets statements run on if the caller leaves, as giving one up costs its connection.

    Their errors are logged already. With `asyncio.shield` they would also seem faults of timerd.
    """
    task = asyncio.create_task(work)
    task.add_done_callback(lambda task: task.cancelled() or task.exception())
    await asyncio.wait([task])
    task.result()


def _endpoints(advertised: Address, grpc: Address, http: Address) -> list[str]:
    """Each IP address and port at which another node could reach this one's ports."""
    interfaces = [
        address.address.partition("%")[0]
        for addresses in psutil.net_if_addrs().values()
        for address in addresses
        if address.family in (socket.AF_INET, socket.AF_INET6)
    ]
    endpoints = set()
    for address in (advertised, advertised._replace(port=http.port), grpc, http):
        try:
            found = ports.resolve(address.host)
        except (OSError, UnicodeError):
            log.warning("address_unresolved", address=str(address))
            continue
        for host in {place[0] for place in found}:
            everywhere = ipaddress.ip_address(host).is_unspecified
            endpoints |= {
                Address(ip, address.port) for ip in (interfaces if everywhere else [host])
            }
    return sorted(map(str, endpoints))
