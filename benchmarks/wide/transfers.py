"""Listing, export and import, through each interface that has them."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import uvloop
from google.protobuf.json_format import MessageToDict

from benchmarks.wide.context import Case, Context, expect, timed
from timerd.bench.subject import CALLBACK
from timerd_client import AsyncClient
from timerd_client.v1 import timers_pb2 as pb

TIMERS = 20_000
PAGE = 1000


def _awaiting(context: Context, work: Callable[[AsyncClient], Awaitable[Any]]) -> Any:
    async def run() -> Any:
        async with AsyncClient(**context.options) as client:
            return await work(client)

    return uvloop.run(run())


def _list_unary(context: Context) -> int:
    stub, request, count = context.stub(), pb.ListRequest(page_size=PAGE), 0
    while True:
        page = stub.List(request, metadata=context.metadata)
        count, request.page_token = count + len(page.timers), page.next_page_token
        if not request.page_token:
            return count


def _list_http(context: Context) -> int:
    post, token, count = context.poster(), "", 0
    while True:
        page = post("List", {"page_size": PAGE, "page_token": token})
        count, token = count + len(page.get("timers", ())), page.get("nextPageToken")
        if not token:
            return count


async def _list_async(client: AsyncClient) -> int:
    return len([None async for _ in client.list()])


def _export_stream(context: Context) -> int:
    responses = context.stub().Export(pb.ExportRequest(), metadata=context.metadata)
    return sum(item.HasField("timer") for response in responses for item in response.items)


async def _export_async(client: AsyncClient) -> int:
    return sum([item.HasField("timer") async for item in client.export()])


READERS: dict[str, Callable[[Context], int]] = {
    "list/unary": _list_unary,
    "list/sync": lambda context: sum(1 for _ in context.client.list()),
    "list/async": lambda context: _awaiting(context, _list_async),
    "list/http": _list_http,
    "list/cli": lambda context: context.command("list", "--json").count("\n"),
    "export/unary": _export_stream,
    "export/sync": lambda context: sum(item.HasField("timer") for item in context.client.export()),
    "export/async": lambda context: _awaiting(context, _export_async),
    "export/cli": lambda context: context.command("export").count(f'"{CALLBACK}"'),
}


def read(count_all: Callable[[Context], int], context: Context) -> float:
    timers = context.timers(TIMERS)
    context.store(timers)
    count, seconds = timed(lambda: count_all(context))
    expect("timers read", count, len(timers))
    return count / seconds


def _importer(interface: str, context: Context) -> Callable[[], object]:
    """Saves what is stored in the form that the interface takes, and gives the way to load it."""
    file = context.timerd.folder / context.namespace
    if interface == "cli":
        context.command("export", file)
        return lambda: context.command("import", file)
    items = [item for item in context.client.export() if item.HasField("timer")]
    requests = [pb.ImportRequest(items=items[n : n + PAGE]) for n in range(0, len(items), PAGE)]
    if interface == "unary":
        stub = context.stub()
        return lambda: [stub.Import(request, metadata=context.metadata) for request in requests]
    if interface == "http":
        post, bodies = context.poster(), list(map(MessageToDict, requests))
        return lambda: [post("Import", body) for body in bodies]
    if interface == "async":
        return lambda: _awaiting(context, lambda client: client.import_items(items))
    return lambda: context.client.import_items(items)


def restore(interface: str, context: Context) -> float:
    timers = context.timers(TIMERS)
    context.store(timers)
    load_all = _importer(interface, context)
    expect("cancelled", context.client.cancel_many(callback=CALLBACK).cancelled, len(timers))
    _, seconds = timed(load_all)
    expect("timers imported", context.client.stats().timers, len(timers))
    return len(timers) / seconds


def import_csv(context: Context) -> float:
    timers, file = context.timers(TIMERS), context.timerd.folder / "timers.csv"
    rows = (f"{id},{CALLBACK},1h,{payload.decode()}\n" for id, _, payload in timers)
    file.write_text("id,callback,in,payload\n" + "".join(rows))
    _, seconds = timed(lambda: context.command("import", file))
    expect("timers imported", context.client.stats().timers, len(timers))
    return len(timers) / seconds


CASES: dict[str, Case] = {
    **{name: partial(read, reader) for name, reader in READERS.items()},
    **{f"import/{it}": partial(restore, it) for it in ("unary", "sync", "async", "http", "cli")},
    "import-csv/cli": import_csv,
}
