"""The calls that list, retry and delete dead letters."""

from timerd.api import paging
from timerd.api.call import Call
from timerd.api.wire import views
from timerd.common import limits
from timerd.common.errors import InvalidArgument
from timerd.model.dead_letter import DeadLetter
from timerd.model.filters import DeadLetterFilter
from timerd_client.v1 import timers_pb2 as pb


async def list_all(call: Call, request: pb.ListDeadLettersRequest) -> pb.ListDeadLettersResponse:
    size, cursor = paging.page_size(request.page_size), paging.read_token(call, request.page_token)

    def show(letter: DeadLetter) -> tuple[int, pb.DeadLetter]:
        return letter.died_us, views.show_dead_letter(letter, not request.omit_payloads)

    search = call.engine.list_dead_letters(_read_filter(request.filter), cursor, size + 1)
    page, token = await call.namespace.run_sliced(paging.page(call, search, size, show))
    return pb.ListDeadLettersResponse(dead_letters=page, next_page_token=token)


async def retry(call: Call, request: pb.RetryDeadLettersRequest) -> pb.RetryDeadLettersResponse:
    work = call.engine.retry_dead_letters(_required_filter(request.filter), request.dry_run)
    return pb.RetryDeadLettersResponse(retried=await call.namespace.run_sliced(work))


async def delete(call: Call, request: pb.DeleteDeadLettersRequest) -> pb.DeleteDeadLettersResponse:
    work = call.engine.delete_dead_letters(_required_filter(request.filter), request.dry_run)
    return pb.DeleteDeadLettersResponse(deleted=await call.namespace.run_sliced(work))


def _required_filter(message: pb.DeadLetterFilter) -> DeadLetterFilter:
    wanted = _read_filter(message)
    if wanted == DeadLetterFilter() and not message.all:
        raise InvalidArgument("filter needs event_ids, timer_id, callback, id_prefix or all")
    return wanted


def _read_filter(message: pb.DeadLetterFilter) -> DeadLetterFilter:
    if len(message.event_ids) > limits.BATCH_OPERATIONS:
        raise InvalidArgument(
            f"filter.event_ids has more than the limit of {limits.BATCH_OPERATIONS:,}"
        )
    event_ids = frozenset(message.event_ids)
    return DeadLetterFilter(event_ids, message.timer_id, message.callback, message.id_prefix)
