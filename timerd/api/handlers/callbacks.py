"""The calls that register, list and remove callbacks, and show and rotate secrets."""

from heapq import nsmallest

from timerd.api import paging
from timerd.api.call import Call
from timerd.api.wire import options, times, views
from timerd.common import limits
from timerd.common.slicing import Sliced
from timerd.delivery.webhooks.signatures import check_secret
from timerd.model.callback import DEFAULT_OVERLAP_US
from timerd_client.v1 import timers_pb2 as pb


def register(call: Call, request: pb.RegisterCallbackRequest) -> pb.RegisterCallbackResponse:
    callback = options.read_callback(request, call.server.policy, call.namespace.name)
    call.engine.register_callback(callback)
    stats = call.engine.queue_stats(callback.name)
    return pb.RegisterCallbackResponse(callback=views.show_queue(stats) if stats else None)


async def list_all(call: Call, request: pb.ListCallbacksRequest) -> pb.ListCallbacksResponse:
    engine, size = call.engine, paging.page_size(request.page_size)
    names, prefix = engine.queue_names(), request.name_prefix
    if prefix:
        names = [name for name in names if name.startswith(prefix)]
    names = nsmallest(size + 1, filter(request.page_token.__lt__, names))
    response = pb.ListCallbacksResponse()

    def work() -> Sliced[None]:
        size_bytes = 0
        for count, name in enumerate(names[:size], 1):
            if stats := engine.queue_stats(name):
                view = views.show_queue(stats)
                if stats.oldest_due_us is not None and request.quick:
                    view.due, view.more_due = yield from engine.count_due_quickly(name)
                elif stats.oldest_due_us is not None:
                    view.due = yield from engine.count_due(name)
                response.callbacks.append(view)
                size_bytes += view.ByteSize()
            if count < len(names) and (count == size or size_bytes > paging.PAGE_BYTES):
                response.next_page_token = name
                return
            if count % paging.SHOWN_IN_A_SLICE == 0:
                yield None

    await call.namespace.run_sliced(work())
    return response


def remove(call: Call, request: pb.RemoveCallbackRequest) -> pb.RemoveCallbackResponse:
    call.engine.remove_callback(limits.check_callback(request.name, "name"))
    return pb.RemoveCallbackResponse()


def get_secret(call: Call, request: pb.GetSecretRequest) -> pb.GetSecretResponse:
    response = pb.GetSecretResponse()
    secret = call.engine.secret(request.callback and limits.check_callback(request.callback))
    options.write_secret(response.secret, secret, call.now_us)
    return response


def rotate_secret(call: Call, request: pb.RotateSecretRequest) -> pb.RotateSecretResponse:
    if request.secret:
        check_secret(request.secret)
    given = request.HasField("overlap")
    overlap_us = times.duration_us(request, "overlap") if given else DEFAULT_OVERLAP_US
    name = request.callback and limits.check_callback(request.callback)
    secret = call.engine.rotate_secret(name, request.secret, overlap_us)
    response = pb.RotateSecretResponse()
    options.write_secret(response.secret, secret, call.now_us)
    return response
