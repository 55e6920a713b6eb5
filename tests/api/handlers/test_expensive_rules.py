"""However many expensive calendar rules come at once, a turn of the loop works out about one."""

import asyncio
from itertools import count

import pytest

from tests.helpers.service import CALLER, start
from timerd.api.rpcs import RPCS
from timerd.recurrence import rrule, rrule_years
from timerd_client.v1 import timers_pb2 as pb

ROWS = 12
YEARS = 102  # that one rule lists: its COUNT starts a century before the clock
INTERVALS = count(301)


def expensive_rows():
    texts = [
        f"DTSTART:19000101T000000Z RRULE:FREQ=HOURLY;INTERVAL={next(INTERVALS)};COUNT=9999"
        for _ in range(ROWS)
    ]
    return [{"id": f"s{n}", "callback": "jobs", "rrule": text} for n, text in enumerate(texts)]


async def most_years_in_a_turn(work):
    """Returns that, and the result of the work, which must have been that of many turns."""
    first = seen = rrule_years._year.cache_info().misses
    task, most = asyncio.ensure_future(work), 0
    while not task.done():
        await asyncio.sleep(0)
        listed = rrule_years._year.cache_info().misses
        seen, most = listed, max(most, listed - seen)
    assert seen - first > 8 * YEARS
    return most, task.result()


def as_columns(rows):
    shared = [row | {"id": ""} for row in rows]
    columns = {"ids": [row["id"] for row in rows], "shared": shared, "shared_indexes": range(ROWS)}
    return [("Batch", {"operations": [{"schedule_columns": columns}]})]


FORMS = {
    "rows": lambda rows: [("Batch", {"operations": [{"schedule": row} for row in rows]})],
    "columns": as_columns,
    "unary": lambda rows: [("Schedule", row) for row in rows],
    "apply": lambda rows: [("Apply", {"owner": "shop", "timers": rows})],
    "import": lambda rows: [("Import", {"items": [{"timer": {"definition": r}} for r in rows]})],
}


@pytest.mark.parametrize("form", FORMS)
async def test_storing_them_takes_turns(service, form):
    calls = [start(service, name, **fields) for name, fields in FORMS[form](expensive_rows())]
    most, _ = await most_years_in_a_turn(asyncio.gather(*calls))
    assert most <= 2 * YEARS
    assert pb.StatsResponse.FromString(await start(service, "Stats")).series == ROWS


async def test_a_row_that_fails_keeps_its_place_among_the_slices(service):
    rows = expensive_rows()
    rows[0]["id"] = rows[7]["id"] = "x" * 2000
    [(name, fields)] = as_columns(rows)
    result = pb.BatchResponse.FromString(await start(service, name, **fields)).results[0].columns
    assert sorted(result.errors) == [0, 7]
    assert [*map(bool, result.outcomes)] == [n not in (0, 7) for n in range(ROWS)]


async def test_firing_them_with_nothing_cached_takes_turns_in_deadline_order(service):
    await start(service, "Apply", owner="shop", timers=expensive_rows())
    for cached in rrule.runs, rrule_years._year, rrule_years._list_year, rrule_years._in_years:
        cached.cache_clear()
    service.server.namespaces.alarm.clock.advance(30 * 86_400 * 10**6)
    due = pb.ListResponse.FromString(await start(service, "List")).timers
    messages = asyncio.Queue()

    async def receive():
        request, ids = pb.SubscribeRequest(callbacks=["jobs"]), []
        stream = service.stream(RPCS["Subscribe"], CALLER, request, messages.put)
        task = asyncio.create_task(stream)
        while len(ids) < ROWS:
            ids += [
                e.timer_id for e in pb.SubscribeResponse.FromString(await messages.get()).events
            ]
        task.cancel()
        return ids

    most, ids = await most_years_in_a_turn(receive())
    assert most <= 2 * YEARS
    assert ids == [timer.id for timer in due]


async def test_a_long_preview_of_a_rare_rule_takes_turns(service):
    preview = start(service, "Preview", rrule="FREQ=DAILY;INTERVAL=997", count=1000)
    most, reply = await most_years_in_a_turn(preview)
    assert most <= 2 * YEARS
    assert len(pb.PreviewResponse.FromString(reply).deadlines) == 1000
