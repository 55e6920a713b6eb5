"""A `Service` in the test's own event loop, with no sockets."""

import asyncio
from contextlib import asynccontextmanager

from timerd.api.access import Authenticator
from timerd.api.call import ServerState
from timerd.api.rpcs import RPCS
from timerd.api.service import Caller, Service
from timerd.core.engine import SharedResources
from timerd.delivery.webhooks.addresses import AddressPolicy
from timerd.model import records
from timerd.runtime.clock import ManualClock
from timerd.runtime.registry import NamespaceRegistry
from timerd.store.base import MemoryStore

CALLER = Caller("default", None)


class Recorder(MemoryStore):
    """A store that lets the test see each commit."""

    def __init__(self):
        self.entries = []

    async def append(self, entries):
        self.entries += [records.decode_entry(entry.data) for entry in entries]
        return ()


@asynccontextmanager
async def serving():
    namespaces = NamespaceRegistry(SharedResources(str), ManualClock(10**15), Recorder(), None)
    service = Service(
        ServerState(namespaces, AddressPolicy([]), "0", False, None), Authenticator(None, None)
    )
    service.loaded = True
    namespaces.set_sending(True)
    committing = asyncio.create_task(namespaces.committer.run())
    yield service
    committing.cancel()
    namespaces.alarm.close()


def start(service, name, **fields):
    request = RPCS[name].request_type(**fields)
    return asyncio.create_task(service.call(RPCS[name], CALLER, request))
