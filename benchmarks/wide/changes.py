"""The calls that change timers, through each interface."""

import asyncio
import base64
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

import uvloop
from google.protobuf.json_format import ParseDict

from benchmarks.wide.context import Case, Context, expect, timed
from timerd.bench.load import HOUR_S, Timer
from timerd.bench.subject import CALLBACK
from timerd.bench.workloads import IN_FLIGHT
from timerd_client import AsyncClient, Client, Webhook
from timerd_client.v1 import timers_pb2 as pb

LATER_S = 2 * HOUR_S  # the timers that a case starts with are due in one hour
CRON = "0 9 * * MON-FRI"
ZONE = "Europe/Berlin"
BATCH = 1000


class Feature(NamedTuple):
    """One call, as each interface spells it."""

    rpc: str
    fields: dict[str, str]
    keywords: dict[str, Any]
    flags: list[str]
    needs_timers: bool = False
    webhook: bool = False

    def json(self, context: Context, timer: Timer) -> dict[str, Any]:
        body: dict[str, Any] = {"id": timer[0], **self.fields}
        if self.rpc == "Schedule":
            body |= (
                {"webhook": {"url": context.webhook_url}}
                if self.webhook
                else {"callback": CALLBACK}
            )
            body["payload"] = base64.b64encode(timer[2]).decode()
        return body

    def requests(self, context: Context, timers: list[Timer]) -> list[Any]:
        kind = getattr(pb, f"{self.rpc}Request")
        return [ParseDict(self.json(context, timer), kind()) for timer in timers]

    def method(self, context: Context, client: Client | AsyncClient) -> Callable[[Timer], Any]:
        call = partial(getattr(client, self.rpc.lower()), **self.keywords)
        if self.rpc != "Schedule":
            return lambda timer: call(timer[0])
        target = Webhook(context.webhook_url) if self.webhook else CALLBACK
        return lambda timer: call(target, id=timer[0], payload=timer[2])

    def words(self, context: Context, timer: Timer) -> list[str]:
        if self.rpc != "Schedule":
            return [self.rpc.lower(), timer[0], *self.flags]
        target = context.webhook_url if self.webhook else CALLBACK
        return ["schedule", target, "--id", timer[0], "--payload", timer[2].decode(), *self.flags]


_SCHEDULE = Feature("Schedule", {"delay": f"{LATER_S}s"}, {"after": LATER_S}, ["--in", "2h"])
FEATURES = {
    "schedule": _SCHEDULE,
    "cancel": Feature("Cancel", {}, {}, [], needs_timers=True),
    "reschedule": _SCHEDULE._replace(rpc="Reschedule", needs_timers=True),
    "debounce": Feature(
        "Schedule",
        {**_SCHEDULE.fields, "if_exists": "IF_EXISTS_REPLACE", "max_wait": f"{2 * LATER_S}s"},
        {**_SCHEDULE.keywords, "if_exists": "replace", "max_wait": 2 * LATER_S},
        [*_SCHEDULE.flags, "--if-exists", "replace", "--max-wait", "4h"],
        needs_timers=True,
    ),
    "series": Feature("Schedule", {"every": f"{LATER_S}s"}, {"every": LATER_S}, ["--every", "2h"]),
    "cron": Feature(
        "Schedule",
        {"cron": CRON, "timezone": ZONE},
        {"cron": CRON, "timezone": ZONE},
        ["--cron", CRON, "--timezone", ZONE],
    ),
    "webhook": _SCHEDULE._replace(webhook=True),
}

# Each interface returns how many calls it made, and in how many seconds.
Done = tuple[int, float]


def _while_time_lasts(context: Context, items: Iterable[Any]) -> Callable[[], Iterator[Any]]:
    """Gives iterators that share `items`, each for one thread or task."""
    left, end = iter(items), time.perf_counter() + context.size.seconds(0.5)

    def some() -> Iterator[Any]:
        for item in left:
            yield item
            if time.perf_counter() > end:
                return

    return some


def _in_turn(
    context: Context, call: Callable[[Any], object], items: list[Any], threads: int = 1
) -> Done:
    some = _while_time_lasts(context, items)
    with ThreadPoolExecutor(threads) as pool:
        return timed(lambda: sum(pool.map(lambda _: len(list(map(call, some()))), range(threads))))


def unary(context: Context, feature: Feature, timers: list[Timer]) -> Done:
    call = partial(getattr(context.stub(), feature.rpc), metadata=context.metadata)
    return _in_turn(context, call, feature.requests(context, timers))


def batch(context: Context, feature: Feature, timers: list[Timer]) -> Done:
    operations = [
        pb.Operation(**{feature.rpc.lower(): it}) for it in feature.requests(context, timers)
    ]
    messages = [
        pb.BatchRequest(operations=operations[first : first + BATCH])
        for first in range(0, len(operations), BATCH)
    ]
    sent, seconds = _in_turn(
        context, partial(context.stub().Batch, metadata=context.metadata), messages
    )
    return min(sent * BATCH, len(timers)), seconds


def threaded(threads: int, context: Context, feature: Feature, timers: list[Timer]) -> Done:
    return _in_turn(context, feature.method(context, context.client), timers, threads)


def awaited(context: Context, feature: Feature, timers: list[Timer]) -> Done:
    async def run() -> Done:
        async with AsyncClient(**context.options) as client:
            await client.cancel("none")
            call, some = feature.method(context, client), _while_time_lasts(context, timers)

            async def work() -> int:
                return len([await call(timer) for timer in some()])

            began = time.perf_counter()
            done = sum(await asyncio.gather(*(work() for _ in range(IN_FLIGHT))))
            return done, time.perf_counter() - began

    return uvloop.run(run())


def posted(context: Context, feature: Feature, timers: list[Timer]) -> Done:
    bodies = [feature.json(context, timer) for timer in timers]
    return _in_turn(context, partial(context.poster(), feature.rpc), bodies)


def commanded(context: Context, feature: Feature, timers: list[Timer]) -> Done:
    return _in_turn(context, lambda timer: context.command(*feature.words(context, timer)), timers)


# With the most calls that each is given.
INTERFACES = {
    "unary": (unary, 2_000),
    "batch": (batch, 10_000),
    "sync": (partial(threaded, 1), 2_000),
    "sync-32": (partial(threaded, 32), 15_000),
    "async": (awaited, 20_000),
    "http": (posted, 2_000),
    "cli": (commanded, 10),
}


def change(feature_name: str, interface: str, context: Context) -> float:
    feature, (drive, most) = FEATURES[feature_name], INTERFACES[interface]
    timers = context.timers(most)
    if feature.needs_timers:
        context.store(timers)
    done, seconds = drive(context, feature, timers)
    stats = context.client.stats()
    if feature.rpc == "Cancel":
        expect("timers left", stats.timers, len(timers) - done)
    elif feature.needs_timers:
        between = datetime.now(UTC) + timedelta(seconds=(HOUR_S + LATER_S) / 2)
        moved = context.client.list(deadline_from=between, omit_payloads=True)
        expect("timers moved", sum(1 for _ in moved), done)
    else:
        expect("timers", stats.timers, done)
        expect("series", stats.series, done if feature_name in ("series", "cron") else 0)
    return done / seconds


CASES: dict[str, Case] = {
    f"{feature}/{interface}": partial(change, feature, interface)
    for feature in FEATURES
    for interface in INTERFACES
}
