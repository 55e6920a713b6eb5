"""Finds the timers and request ids that a request is about, and loads them before it is applied."""

from collections.abc import Iterable
from typing import Any

from timerd.api.call import Call
from timerd.api.idempotency import LASTING
from timerd.api.wire.tags import untagged
from timerd.common.slicing import Sliced
from timerd_client.v1 import timers_pb2 as pb


def load(call: Call, requests: list[Any], request_ids: list[str]) -> Sliced[None]:
    """Takes their `lasting_ids`. Apply them within the same slice."""
    if request_ids:
        call.stored_replies = yield from call.engine.lasting_replies.find(request_ids)
    if call.engine.on_disk:
        yield from call.load(*named(requests))


def lasting_ids(requests: list[Any]) -> list[str]:
    """The request ids that come with `dedupe_for`, in requests of one type that are no batches."""
    if type(requests[0]) not in LASTING:
        return []
    return [request.request_id for request in requests if request.HasField("dedupe_for")]


def named(requests: Iterable[Any]) -> tuple[list[str], list[str]]:
    """The timer ids in these requests, and the receipts with which they finish events."""
    ids: list[str] = []
    receipts: list[str] = []
    for request in requests:
        match request:
            case pb.Columns():
                ids += request.ids
            case pb.AckRequest():
                if request.WhichOneof("action") in (None, "again"):
                    receipts += map(untagged, request.receipts)
            case pb.BatchRequest() | pb.PipelineRequest():
                kinds = [(each, each.WhichOneof("kind")) for each in request.operations]
                more = named(getattr(operation, kind) for operation, kind in kinds if kind)
                ids += more[0]
                receipts += more[1]
            case _:
                ids.append(getattr(request, "id", ""))
    return ids, receipts
