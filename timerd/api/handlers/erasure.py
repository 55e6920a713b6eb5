"""Purge and DeleteNamespace: the calls that leave no trace of what they remove."""

from contextlib import suppress

from timerd.api.call import Call
from timerd.common import limits
from timerd.common.errors import ApiError, InvalidArgument
from timerd.model.history import HistoryFilter
from timerd.store.base import Damaged, StoreError
from timerd.store.committer import unconfirmed
from timerd_client.v1 import timers_pb2 as pb

_DROP_TRIES = 3


async def purge(call: Call, request: pb.PurgeRequest) -> pb.PurgeResponse:
    if not (request.labels or request.id):
        raise InvalidArgument("labels or id is required")
    timer_id = request.id and limits.check_id(request.id)
    wanted = HistoryFilter(timer_id, labels=limits.check_labels(request.labels))
    purged = await call.namespace.run_change(call.engine.purge(wanted, request.dry_run))
    return pb.PurgeResponse(**purged._asdict())


async def delete_namespace(
    call: Call, request: pb.DeleteNamespaceRequest
) -> pb.DeleteNamespaceResponse:
    namespace = call.namespace
    if request.name != namespace.name:
        raise InvalidArgument(
            f"name must be that of the call's own namespace, which is {namespace.name!r}: "
            "send the one to delete in both name and timerd-namespace"
        )
    purged = await namespace.run_change(call.engine.purge_all())
    await _checkpoint(call)
    return pb.DeleteNamespaceResponse(**purged._asdict())


async def drop(call: Call) -> None:
    """Frees the place of a deleted namespace once the reply is stored, unless it is used again.

    If that fails, it is dropped later like any that is idle.
    """
    namespace, engine = call.namespace, call.engine
    with suppress(ApiError):
        for _ in range(_DROP_TRIES):
            await _checkpoint(call)
            if namespace.closed or not engine.purged:
                return
            if engine.all_committed() and not namespace.journal.tail:
                await namespace.owner.erase(namespace)
                return


async def _checkpoint(call: Call) -> None:
    await call.namespace.confirm()
    if checkpointer := call.server.namespaces.checkpointer:
        try:
            await checkpointer.checkpoint([call.namespace])
        except (StoreError, Damaged):
            raise unconfirmed() from None
