"""The calls that list, retry and delete dead letters."""

from functools import partial

from timerd.api import paging
from timerd.api.call import Call
from timerd.api.handlers.filters import with_terms
from timerd.api.wire import views
from timerd.common import limits
from timerd.common.errors import InvalidArgument
from timerd.model.filters import NEWEST_FIRST, DeadLetterFilter
from timerd_client.v1 import timers_pb2 as pb


async def list_all(call: Call, request: pb.ListDeadLettersRequest) -> pb.ListDeadLettersResponse:
    size = paging.page_size(request.page_size)
    after = paging.read_token(request.page_token, NEWEST_FIRST.key_type)
    show = partial(views.show_dead_letter, with_payload=not request.omit_payloads)
    scan = call.engine.scan_dead_letters(
        _read_filter(request.filter), NEWEST_FIRST, after, size + 1
    )
    page, token = await call.namespace.run_sliced(paging.page(scan, size, show))
    return pb.ListDeadLettersResponse(dead_letters=page, next_page_token=token)


async def retry(call: Call, request: pb.RetryDeadLettersRequest) -> pb.RetryDeadLettersResponse:
    work = call.engine.retry_dead_letters(_required_filter(request.filter), request.dry_run)
    return pb.RetryDeadLettersResponse(retried=await call.namespace.run_change(work))


async def delete(call: Call, request: pb.DeleteDeadLettersRequest) -> pb.DeleteDeadLettersResponse:
    work = call.engine.delete_dead_letters(_required_filter(request.filter), request.dry_run)
    return pb.DeleteDeadLettersResponse(deleted=await call.namespace.run_change(work))


def _required_filter(message: pb.DeadLetterFilter) -> DeadLetterFilter:
    wanted = _read_filter(message)
    if wanted == DeadLetterFilter() and not message.all:
        raise InvalidArgument(
            "filter needs event_ids, timer_id, callback, id_prefix, labels, key or all"
        )
    return wanted


def _read_filter(message: pb.DeadLetterFilter) -> DeadLetterFilter:
    if len(message.event_ids) > limits.BATCH_OPERATIONS:
        raise InvalidArgument(
            f"filter.event_ids has more than the limit of {limits.BATCH_OPERATIONS:,}"
        )
    event_ids = frozenset(message.event_ids)
    wanted = DeadLetterFilter(event_ids, message.timer_id, message.callback, message.id_prefix)
    return with_terms(wanted, message)
